//! Takes tensors out of a file, and collects what is wrong.

use super::{
    LoadReport, Loader, VERSION_KEY, VERSIONS,
    tensors::{Field, Values},
};
use crate::prelude::*;
use indicial_core::private::error;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
};

/// Older files of PyTorch's lack this buffer of a batch norm.
const BATCH_COUNTER: &str = "num_batches_tracked";

pub struct Reader<'a> {
    path: &'a Path,
    file: Safetensors,
    loader: &'a Loader<'a>,
    /// The name in the file for each name after renaming.
    sources: BTreeMap<String, String>,
    /// By their names in the file.
    unread: BTreeSet<String>,
    faults: Vec<String>,
    report: LoadReport,
}

impl<'a> Reader<'a> {
    pub fn open(path: &'a Path, loader: &'a Loader) -> Result<Self> {
        let mut reader = Self {
            path,
            file: Safetensors::open(path)?,
            loader,
            sources: BTreeMap::new(),
            unread: BTreeSet::new(),
            faults: Vec::new(),
            report: LoadReport::default(),
        };
        let version = reader.metadata(VERSION_KEY);
        if let Some(other) = version.filter(|version| !VERSIONS.contains(version)) {
            let [.., latest] = VERSIONS;
            let what =
                format!("has checkpoint format {other}, but this release reads up to {latest}");
            return Err(reader.refusal(&what));
        }
        for source in reader.file.names() {
            let name = loader.renamed(&source);
            if loader.skips(&name) {
                continue;
            }
            if let Some(other) = reader.sources.get(&name) {
                let fault = format!("`{other}` and `{source}` are both renamed to `{name}`");
                reader.faults.push(fault);
                continue;
            }
            reader.unread.insert(source.clone());
            reader.sources.insert(name, source);
        }
        Ok(reader)
    }

    pub fn refusal(&self, what: &str) -> Error {
        error(ErrorKind::Format, format!("{} {what}", self.path.display()))
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.file.metadata(key)
    }

    pub fn number(&self, key: &str) -> Result<u64> {
        self.metadata(key)
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| self.refusal(&format!("has no number in `{key}`")))
    }

    pub fn has(&self, name: &str) -> bool {
        self.sources.contains_key(name)
    }

    /// Nothing that starts so counts as unexpected.
    pub fn pass_over(&mut self, prefix: &str) {
        self.unread.retain(|name| !name.starts_with(prefix));
    }

    /// Gives `None` only after noting a fault.
    pub fn take(&mut self, name: &str, sizes: &[usize], dtype: DType) -> Option<AnyTensor> {
        let found = self.read(name, sizes, dtype);
        found.map_err(|fault| self.faults.push(fault)).ok()
    }

    fn read(&mut self, name: &str, sizes: &[usize], dtype: DType) -> Result<AnyTensor, String> {
        let source = self.sources.get(name);
        let source = source.ok_or_else(|| format!("`{name}` is missing"))?;
        self.unread.remove(source);
        let found = self
            .file
            .get_any(source)
            .map_err(|error| error.to_string())?;
        let stored = found.dtype();
        if found.sizes() != sizes {
            let found = found.sizes();
            return Err(format!(
                "`{source}` has shape {found:?}, expected {sizes:?}"
            ));
        }
        if stored != dtype {
            if !(self.loader.converts_types || (stored.is_float() && dtype.is_float())) {
                return Err(format!("`{source}` holds {stored}, expected {dtype}"));
            }
            self.report.converted.push((name.into(), stored, dtype));
        }
        if source != name {
            self.report.renamed.push((source.clone(), name.into()));
        }
        self.report.loaded.push(name.into());
        Ok(found.cast(dtype))
    }

    /// The new values of those fields that get any.
    pub fn weights(&mut self, fields: &[Field]) -> Values {
        let mut weights = Values::new();
        let mut by_leaf = HashMap::new();
        let mut absent = Vec::new();
        for field @ Field { name, values, leaf } in fields {
            let may_lack =
                self.loader.allows_missing || name.rsplit('.').next() == Some(BATCH_COUNTER);
            if self.loader.skips(name) || (may_lack && !self.has(name)) {
                absent.push(field);
            } else if let Some(found) = self.take(name, values.sizes(), values.dtype()) {
                by_leaf.extend(leaf.as_ref().map(|leaf| (leaf, found.clone())));
                weights.insert(name.clone(), found);
            }
        }
        // Fields with one leaf take the same steps, so they must start from the same values.
        for Field { name, leaf, .. } in absent {
            let list = match leaf.as_ref().and_then(|leaf| by_leaf.get(leaf)) {
                Some(twin) => {
                    weights.insert(name.clone(), twin.clone());
                    &mut self.report.tied
                }
                None if self.loader.skips(name) => &mut self.report.skipped,
                None => &mut self.report.missing,
            };
            list.push(name.clone());
        }
        weights
    }

    pub fn finish(mut self) -> Result<LoadReport> {
        let unexpected = std::mem::take(&mut self.unread).into_iter();
        if self.loader.allows_unexpected {
            self.report.unexpected = unexpected.collect();
        } else {
            let faults = unexpected.map(|name| format!("`{name}` is unexpected"));
            self.faults.extend(faults);
        }
        if self.faults.is_empty() {
            return Ok(self.report);
        }
        let faults = self.faults.join("\n  ");
        Err(self.refusal(&format!("does not match the model:\n  {faults}")))
    }
}
