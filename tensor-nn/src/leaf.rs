//! Tells leaves apart. Fields that hold the same leaf are one tied parameter.

use crate::prelude::*;
use std::{
    collections::HashSet,
    hash::{Hash, Hasher},
    sync::Weak,
};

/// Names a leaf without keeping it alive.
#[derive(Clone, Debug)]
pub struct Leaf(Weak<dyn Send + Sync>);

impl Leaf {
    pub fn of<S, E>(tensor: &Tensor<S, E>) -> Option<Self> {
        tensor.__leaf().map(Self)
    }

    pub fn is_in_use(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl PartialEq for Leaf {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for Leaf {}

impl Hash for Leaf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().addr().hash(state);
    }
}

/// The leaves that a walk through a model has met.
#[derive(Default)]
pub struct Seen(HashSet<Leaf>);

impl Seen {
    /// False if an earlier field held the same leaf.
    pub fn is_new<S, E>(&mut self, tensor: &Tensor<S, E>) -> bool {
        Leaf::of(tensor).is_none_or(|leaf| self.0.insert(leaf))
    }
}
