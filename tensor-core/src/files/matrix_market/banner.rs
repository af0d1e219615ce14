//! The first line of a Matrix Market file.

use crate::{
    Result,
    files::source::{quoted, refusal},
};

pub struct Banner {
    pub is_array: bool,
    pub field: Field,
    pub symmetry: Symmetry,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Real,
    Integer,
    Complex,
    Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Banner {
    /// Errors are the rest of a sentence that starts with the file's name.
    pub fn parse(line: &str) -> Result<Self> {
        if line.starts_with('%') && line.contains('\r') {
            return Err(refusal(
                "ends its lines with CR alone; convert them to LF or CRLF",
            ));
        }
        let lower = line.to_ascii_lowercase();
        let words: Vec<_> = lower.split_whitespace().collect();
        let damaged = || {
            let example = "`%%MatrixMarket matrix coordinate real general`";
            refusal(format!(
                "starts with {}, not with a line such as {example}",
                quoted(line)
            ))
        };
        let [
            "%%matrixmarket" | "%matrixmarket",
            "matrix",
            layout,
            field,
            symmetry,
        ] = words[..]
        else {
            return Err(damaged());
        };
        let field = match field {
            "real" | "double" => Field::Real,
            "integer" | "unsigned-integer" => Field::Integer,
            "pattern" => Field::Pattern,
            "complex" => Field::Complex,
            _ => return Err(damaged()),
        };
        let is_array = match layout {
            "coordinate" => false,
            "array" if field != Field::Pattern => true,
            _ => return Err(damaged()),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" => Symmetry::Symmetric,
            "hermitian" => Symmetry::Hermitian,
            "skew-symmetric" => Symmetry::Skew,
            _ => return Err(damaged()),
        };
        Ok(Self {
            is_array,
            field,
            symmetry,
        })
    }
}
