//! Writes Matrix Market files.

use crate::{
    Arithmetic, DType, Result, files::atomic, ops::view::transpose, raw::RawTensor, sparse::Entries,
};
use indicial_ir::Scalar;
use std::{
    io::{self, Write},
    path::Path,
};

pub fn sparse<E: Arithmetic>(path: &Path, entries: &Entries) -> Result<()> {
    let ([height, width], values) = (entries.sizes(), entries.values.to_vec::<E>()?);
    atomic::write(path, |out| {
        banner(out, "coordinate", E::DTYPE)?;
        writeln!(out, "{height} {width} {}", values.len())?;
        entries
            .pattern
            .positions()
            .zip(values)
            .try_for_each(|([row, column], value)| {
                write!(out, "{} {} ", row + 1, column + 1)?;
                last_number(out, value)
            })
    })
}

pub fn dense<E: Arithmetic>(path: &Path, matrix: &RawTensor) -> Result<()> {
    let by_columns = transpose(&matrix.detached(), 0, 1)?.to_vec::<E>()?;
    atomic::write(path, |out| {
        banner(out, "array", E::DTYPE)?;
        writeln!(out, "{} {}", matrix.sizes()[0], matrix.sizes()[1])?;
        by_columns
            .into_iter()
            .try_for_each(|value| last_number(out, value))
    })
}

fn banner(out: &mut impl Write, layout: &str, dtype: DType) -> io::Result<()> {
    let field = match dtype {
        _ if dtype.is_float() => "real",
        _ if dtype.is_complex() => "complex",
        DType::U64 => "unsigned-integer",
        _ => "integer",
    };
    writeln!(out, "%%MatrixMarket matrix {layout} {field} general")
}

/// Other programs read doubles, so a narrower float gets the digits of the double that equals it.
fn last_number<E: Arithmetic>(out: &mut impl Write, value: E) -> io::Result<()> {
    match value.scalar() {
        Scalar::Float(value) => writeln!(out, "{value:?}"),
        Scalar::Complex(re, im) => writeln!(out, "{re:?} {im:?}"),
        _ => writeln!(out, "{value}"),
    }
}
