//! The kernels that a GPU has loaded.

use super::driver::KernelFunction;
use crate::source::{Blueprint, Needs};
use std::{
    any::type_name,
    collections::HashMap,
    hash::{Hash, Hasher},
    sync::{OnceLock, PoisonError, RwLock},
};

/// A source, and those of its forms that have been loaded.
pub struct Kernel {
    pub source: String,
    pub words: usize,
    pub needs: Needs,
    pub plain: OnceLock<KernelFunction>,
    /// With `wgmma`, or `None` if that form has failed its proof.
    pub hopper: OnceLock<Option<KernelFunction>>,
    pub bundled: OnceLock<KernelFunction>,
}

#[derive(Default)]
pub struct Kernels(RwLock<HashMap<Vec<u8>, &'static Kernel>>);

impl Kernels {
    /// The kernel for launches with this many words.
    pub fn get<B: Blueprint>(&self, blueprint: &B, words: usize) -> &'static Kernel {
        let mut key = Key(Vec::with_capacity(512));
        (type_name::<B>(), words, blueprint).hash(&mut key);
        if let Some(kernel) = (self.0.read().unwrap_or_else(PoisonError::into_inner)).get(&key.0) {
            return kernel;
        }
        let make = || {
            &*Box::leak(Box::new(Kernel {
                source: blueprint.source(words),
                words,
                needs: blueprint.needs(),
                plain: OnceLock::new(),
                hopper: OnceLock::new(),
                bundled: OnceLock::new(),
            }))
        };
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.entry(key.0).or_insert_with(make)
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
