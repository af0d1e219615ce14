//! What a load did.

use crate::prelude::*;
use std::fmt;

/// What a [`Loader`](crate::Loader) did. It prints as a count and a line for each departure from the file.
///
/// Names are the model's, unless a field says otherwise.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    /// The tensors that were read from the file.
    pub loaded: Vec<String>,
    /// Those that the file lacks, and that keep their values.
    pub missing: Vec<String>,
    /// Those that were missing or skipped, but took the values of a loaded field with the same leaf.
    pub tied: Vec<String>,
    /// Those that [`skip`](crate::Loader::skip) left as they were.
    pub skipped: Vec<String>,
    /// The file's tensors that the model lacks, by their names in the file.
    pub unexpected: Vec<String>,
    /// The name in the file and in the model, where they differ.
    pub renamed: Vec<(String, String)>,
    /// The name, and the element type in the file and in the model, where they differ.
    pub converted: Vec<(String, DType, DType)>,
}

impl fmt::Display for LoadReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tensors loaded: {}", self.loaded.len())?;
        let lists = [
            ("missing", &self.missing),
            ("tied", &self.tied),
            ("skipped", &self.skipped),
            ("unexpected", &self.unexpected),
        ];
        for (label, names) in lists {
            for name in names {
                write!(f, "\n{label}: `{name}`")?;
            }
        }
        for (old, new) in &self.renamed {
            write!(f, "\nrenamed: `{old}` to `{new}`")?;
        }
        for (name, old, new) in &self.converted {
            write!(f, "\nconverted: `{name}` from {old} to {new}")?;
        }
        Ok(())
    }
}
