//! The kernels that a GPU has loaded.

use super::driver::KernelFunction;
use crate::source::Blueprint;
use indicial_runtime::Result;
use std::{
    any::type_name,
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::{PoisonError, RwLock},
};

#[derive(Default)]
pub struct Kernels(RwLock<HashMap<Vec<u8>, KernelFunction>>);

impl Kernels {
    /// The kernel for launches with this many words. If it is new, `load` makes it from its source.
    pub fn get<B: Blueprint>(
        &self,
        blueprint: &B,
        words: usize,
        load: impl FnOnce(&str) -> Result<KernelFunction>,
    ) -> Result<KernelFunction> {
        let mut key = Key(Vec::with_capacity(512));
        (type_name::<B>(), words, blueprint).hash(&mut key);
        if let Some(&function) = self
            .0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key.0)
        {
            return Ok(function);
        }
        let function = load(&blueprint.source(words))?;
        Ok(*self
            .0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key.0)
            .or_insert(function))
    }
}

/// Keeps all that a value feeds to its hasher, so that equal keys mean equal values.
struct Key(Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Most numbers here are small.
    fn write_usize(&mut self, number: usize) {
        self.0.push(number.min(255) as u8);
        if number >= 255 {
            self.write(&number.to_le_bytes());
        }
    }

    fn write_isize(&mut self, number: isize) {
        self.write_usize(number as usize);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are the key")
    }
}
