//! Safetensors files, single or sharded.

mod float8;
mod index;
mod shard;

use super::source::{self, refusal};
use crate::files::source::Blame;
use crate::{AnyTensor, Element, Error, ErrorKind, Result, Tensor, raw::RawTensor};
use indicial_shapes::Shape;
use shard::Shard;
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::{Path, PathBuf},
};

/// An open safetensors file, or all shards of a model. Each tensor is read when it is asked for.
pub struct Safetensors {
    path: PathBuf,
    shards: Vec<Shard>,
    /// The shard of each tensor.
    homes: BTreeMap<String, usize>,
}

impl Safetensors {
    /// Opens the file and validates its header. A path that ends in `.json` is the index of a sharded model,
    /// such as `model.safetensors.index.json`, and all its shards are opened.
    ///
    /// # Errors
    /// If a file cannot be read, is cut short, or is not of its format, or a shard lacks a tensor that the
    /// index puts there.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !index::is_index(path) {
            let shard = Shard::open(path)?;
            let homes = shard
                .header
                .offset_keys()
                .into_iter()
                .map(|name| (name, 0))
                .collect();
            return Ok(Self {
                path: path.into(),
                shards: vec![shard],
                homes,
            });
        }
        let listed = index::read(path)?;
        let files = Vec::from_iter(listed.values().collect::<BTreeSet<_>>());
        let of_index =
            |error: Error| Error::new(error.kind(), format!("{}: {error}", path.display()));
        let shards = files
            .iter()
            .map(|file| Shard::open(&path.with_file_name(file)).map_err(of_index));
        let shards = shards.collect::<Result<Vec<_>>>()?;
        let home = |(name, file): (&String, &String)| {
            let home = files.partition_point(|&other| other < file);
            match shards[home].header.info(name) {
                Some(_) => Ok((name.clone(), home)),
                None => Err(
                    refusal(format!("is listed in {file}, which does not have it"))
                        .of_tensor(path, name),
                ),
            }
        };
        let homes = listed.iter().map(home).collect::<Result<_>>()?;
        Ok(Self {
            path: path.into(),
            shards,
            homes,
        })
    }

    /// [`open`](Self::open), but the tensors use the file's pages and not a copy. Those are read when they are first
    /// used, and shared with other processes. Tensors that are unaligned or hold `bool` are still copied.
    ///
    /// # Safety
    /// No process may change or truncate the files while this value or one of its tensors is alive. Renaming another
    /// file over them is fine, and so is [`save`](Self::save).
    ///
    /// # Errors
    /// As `open` has, and if a file cannot be mapped.
    pub unsafe fn open_mapped(path: impl AsRef<Path>) -> Result<Self> {
        let mut opened = Self::open(path)?;
        for shard in &mut opened.shards {
            // SAFETY: the caller's promise.
            unsafe { shard.data.map(&shard.path)? };
        }
        Ok(opened)
    }

    /// The names of the tensors, sorted.
    pub fn names(&self) -> Vec<String> {
        self.homes.keys().cloned().collect()
    }

    /// Writes named tensors, views included, with some text under each key of `metadata`. `format` is `pt` unless
    /// it is given. The file appears whole or not at all, and an old one stays until then.
    ///
    /// # Errors
    /// If the file cannot be written, or two tensors have one name.
    pub fn save(
        path: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, AnyTensor)],
        metadata: &[(&str, &str)],
    ) -> Result<()> {
        shard::save(path.as_ref(), &untracked(tensors), metadata)
    }

    /// Writes an index such as `model.safetensors.index.json`, and beside it shards such as
    /// `model-00001-of-00003.safetensors`. Each has the metadata, and one tensor or at most `shard_bytes` of them.
    ///
    /// The new model appears whole or not at all. For that, its shards get other names if these are taken, and
    /// the shards of the index that it replaces are removed last, if their names start as the new ones do.
    ///
    /// # Errors
    /// If a file cannot be written, the path does not end in `.json`, or two tensors have one name.
    pub fn save_sharded(
        index: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, AnyTensor)],
        metadata: &[(&str, &str)],
        shard_bytes: usize,
    ) -> Result<()> {
        index::save(index.as_ref(), &untracked(tensors), metadata, shard_bytes)
    }

    /// The text that the file's metadata holds under a key, or that of the first shard which has the key.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.shards
            .iter()
            .find_map(|shard| shard.header.metadata().as_ref()?.get(key))
            .map(String::as_str)
    }

    /// Whether the file has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.homes.contains_key(name)
    }

    /// The tensor of this name, checked against the type asked for. Floats of 8 bits load as any float type.
    ///
    /// # Errors
    /// If there is no such tensor, it cannot be read, or its shape or element type differs.
    pub fn get<S: Shape, E: Element>(&self, name: &str) -> Result<Tensor<S, E>> {
        let shard = self.home(name)?;
        shard
            .load(name, Some(E::DTYPE))
            .and_then(source::typed)
            .map_err(|error| error.of_tensor(&shard.path, name))
    }

    /// The tensor of this name, whatever its shape and element type. Floats of 8 bits become `bf16`, which holds them all.
    ///
    /// # Errors
    /// If there is no such tensor, it cannot be read, or it holds a type that is not a [`DType`](crate::DType).
    pub fn get_any(&self, name: &str) -> Result<AnyTensor> {
        let shard = self.home(name)?;
        shard
            .load(name, None)
            .map(|raw| AnyTensor { raw })
            .map_err(|error| error.of_tensor(&shard.path, name))
    }

    fn home(&self, name: &str) -> Result<&Shard> {
        let missing = || Error::new(ErrorKind::NotFound, "is missing").of_tensor(&self.path, name);
        self.homes
            .get(name)
            .map(|&home| &self.shards[home])
            .ok_or_else(missing)
    }
}

impl fmt::Debug for Safetensors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Safetensors")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

fn untracked(tensors: &[(impl AsRef<str>, AnyTensor)]) -> Vec<(&str, RawTensor)> {
    tensors
        .iter()
        .map(|(name, tensor)| (name.as_ref(), tensor.raw.detached()))
        .collect()
}
