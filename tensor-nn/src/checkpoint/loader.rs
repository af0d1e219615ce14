//! Loading a file that differs from the model.

use super::{LoadReport, OPTIMIZER, reader::Reader, tensors};
use crate::{names, prelude::*};
use std::{fmt, path::Path};

type Rename<'a> = dyn Fn(&str) -> String + 'a;

/// [`load`](crate::load) with allowances, and a report of how they were used. A new one allows nothing more.
///
/// A *part* of a name lies between dots or ends: `blocks.1` is a part of `blocks.1.bias`, but not of
/// `blocks.10.bias`.
#[derive(Default)]
#[must_use]
pub struct Loader<'a> {
    pub(super) allows_missing: bool,
    pub(super) allows_unexpected: bool,
    pub(super) converts_types: bool,
    skipped: Vec<String>,
    renames: Vec<Box<Rename<'a>>>,
}

impl<'a> Loader<'a> {
    /// A loader that wants the file to match the model.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tensors that the file lacks keep their values. One that is tied to a loaded field takes the values of that.
    pub fn allow_missing(mut self) -> Self {
        self.allows_missing = true;
        self
    }

    /// Tensors that the model lacks are not read.
    pub fn allow_unexpected(mut self) -> Self {
        self.allows_unexpected = true;
        self
    }

    /// Converts between any element types, as `cast` does. Without it, only floats are converted, to other floats.
    pub fn convert_types(mut self) -> Self {
        self.converts_types = true;
        self
    }

    /// Leaves out the tensors that have this part in their name, in the model and in the file after renaming. It
    /// serves for a head with another number of classes.
    pub fn skip(mut self, part: impl Into<String>) -> Self {
        self.skipped.push(part.into());
        self
    }

    /// Replaces the first part `old` in each of the file's names. An empty `new` removes it, and an empty `old` puts
    /// `new` in front. Each renaming takes the result of the one before.
    pub fn rename(self, old: impl Into<String>, new: impl Into<String>) -> Self {
        let [old, new] = [old.into(), new.into()];
        self.rename_with(move |name| names::replace_part(name, &old, &new))
    }

    /// Turns each of the file's names into the model's.
    pub fn rename_with(mut self, rename: impl Fn(&str) -> String + 'a) -> Self {
        self.renames.push(Box::new(rename));
        self
    }

    /// Loads the model. An optimizer's state in the file is passed over.
    ///
    /// # Errors
    /// As [`load`](crate::load) has, less what is allowed, and if two of the file's names become one. The model is
    /// then unchanged.
    pub fn load(&self, model: &mut impl Module, path: impl AsRef<Path>) -> Result<LoadReport> {
        let mut reader = Reader::open(path.as_ref(), self)?;
        let weights = reader.weights(&tensors::fields(model));
        reader.pass_over(OPTIMIZER);
        let report = reader.finish()?;
        tensors::overwrite(model, weights);
        Ok(report)
    }

    pub(super) fn skips(&self, name: &str) -> bool {
        self.skipped.iter().any(|part| names::has_part(name, part))
    }

    pub(super) fn renamed(&self, name: &str) -> String {
        let renames = self.renames.iter().filter(|_| !name.starts_with(OPTIMIZER));
        renames.fold(name.into(), |name, rename| rename(&name))
    }
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("allows_missing", &self.allows_missing)
            .field("allows_unexpected", &self.allows_unexpected)
            .field("converts_types", &self.converts_types)
            .field("skipped", &self.skipped)
            .finish_non_exhaustive()
    }
}
