//! The kinds of operand. The runtime knows only dense ones, and a call turns to each other kind through its trait.

use super::RawTensor;
use crate::{DType, Device, Layout, Result};
use indicial_ir::{
    Scalar, Typed,
    sparse::{Part, Stored},
};
use indicial_runtime::Array;
use smallvec::SmallVec;
use std::{any::Any, sync::Arc};

pub type Results = SmallVec<[RawTensor; 1]>;

#[derive(Clone)]
pub enum Value {
    Dense(Array),
    Sparse(Arc<Form>, Arc<dyn Sparse>),
    /// The layout takes the symbol's tensor as row-major storage.
    Symbol(Arc<Form>, Arc<dyn Symbol>),
    /// Its sizes are not known yet, so its form says nothing.
    Deferred(Arc<Form>, Arc<dyn Deferred>),
}

/// What is known of a value that has no dense elements.
pub struct Form {
    pub layout: Layout,
    pub dtype: DType,
    pub device: Device,
}

/// A matrix that stores only some of its elements.
pub trait Sparse: Any + Send + Sync {
    fn values(&self) -> &RawTensor;

    fn stored(&self) -> Stored;

    /// It is on the device of the values.
    fn part(&self, part: Part) -> Result<RawTensor>;
}

/// A tensor of a program that is being put together.
pub trait Symbol: Any + Send + Sync {
    /// Adds a call to that program, and gives symbols for what it makes and writes.
    fn inline(
        &self,
        typed: &Typed,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results>;
}

/// A value of a graph that runs later.
pub trait Deferred: Any + Send + Sync {
    /// Adds an operation on these inputs to that graph, and gives its outputs.
    fn defer(
        &self,
        name: String,
        inputs: &[&RawTensor],
        outputs: usize,
        run: Box<Later>,
    ) -> Result<Results>;
}

pub type Later = dyn Fn(&[RawTensor]) -> Result<Results> + Send + Sync;

impl Value {
    /// What is behind a value that is not dense, if it has this type.
    pub fn downcast<T: Any>(&self) -> Option<&T> {
        let behind: &dyn Any = match self {
            Self::Dense(_) => return None,
            Self::Sparse(_, matrix) => &**matrix,
            Self::Symbol(_, symbol) => &**symbol,
            Self::Deferred(_, node) => &**node,
        };
        behind.downcast_ref()
    }
}
