//! The gradients of leaves.

use crate::{
    Element, Float, Inexact, Result, Tensor,
    error::or_panic,
    ops::elementwise::{Map, Value},
    raw::RawTensor,
    site::Argument,
    sparse::{Entries, RowSparse},
};
use indicial_ir::Op;
use indicial_shapes::{Dim, Dyn, Shape};
use std::{collections::HashMap, fmt, sync::Weak};

/// What [`Tensor::backward`] found for each leaf. Those of half types add up in `f32`.
#[derive(Clone, Default)]
pub struct Gradients {
    /// A row-sparse gradient is here as a sparse operand.
    pub(super) by_leaf: HashMap<u64, RawTensor>,
}

impl Gradients {
    /// No gradients, to accumulate into with [`Tensor::backward_into`].
    pub fn new() -> Self {
        Self::default()
    }

    /// The gradient of a leaf, or zeros if the loss never used it.
    ///
    /// # Panics
    /// If the tensor is not a leaf, which [`Tensor::requires_grad`] makes.
    #[track_caller]
    pub fn of<S: Shape, E: Inexact>(&self, leaf: &Tensor<S, E>) -> Tensor<S, E> {
        id(leaf);
        self.get(leaf)
            .unwrap_or_else(|| Tensor::zeros_of(leaf.shape()).to(&leaf.device()))
    }

    /// The gradient of a tensor, if it is a leaf that the loss used.
    #[track_caller]
    pub fn get<S: Shape, E: Inexact>(&self, leaf: &Tensor<S, E>) -> Option<Tensor<S, E>> {
        self.get_as(leaf)
    }

    /// [`get`](Self::get) in another type. As `f32`, the gradient of a half-precision leaf is not rounded.
    #[track_caller]
    pub fn get_as<T: Inexact, S: Shape>(
        &self,
        leaf: &Tensor<S, impl Inexact>,
    ) -> Option<Tensor<S, T>> {
        let stored = self.by_leaf.get(&leaf.raw().leaf_id()?)?;
        let raw =
            or_panic(Entries::behind(stored).map_or_else(|| Ok(stored.clone()), Entries::to_dense));
        Some(Tensor::from_raw(
            crate::AnyTensor { raw }.cast(T::DTYPE).raw,
        ))
    }

    /// Takes out the gradient of a leaf, if there is one. An optimizer then leaves that parameter alone.
    #[track_caller]
    pub fn remove<S: Shape, E: Inexact>(&mut self, leaf: &Tensor<S, E>) -> Option<Tensor<S, E>> {
        let gradient = self.get(leaf)?;
        self.by_leaf.remove(&id(leaf));
        Some(gradient)
    }

    /// Multiplies every gradient by `factor`, as for the mean over several batches.
    #[track_caller]
    pub fn scale(&mut self, factor: f64) {
        for stored in self.by_leaf.values_mut() {
            *stored = or_panic(scaled(stored, factor));
        }
    }

    /// For `indicial::nn`, and no stable interface: [`scale`](Self::scale) for one leaf.
    #[doc(hidden)]
    #[track_caller]
    pub fn __scale_one<S, E>(&mut self, leaf: &Tensor<S, E>, factor: f64) {
        let leaf = leaf.raw().leaf_id();
        if let Some(stored) = leaf.and_then(|leaf| self.by_leaf.get_mut(&leaf)) {
            *stored = or_panic(scaled(stored, factor));
        }
    }

    /// For `indicial::nn`, and no stable interface: whether some gradient is row-sparse.
    #[doc(hidden)]
    pub fn __has_sparse(&self) -> bool {
        self.by_leaf.values().any(|it| it.dense().is_none())
    }

    /// Whether no gradient holds an infinity or NaN.
    #[track_caller]
    pub fn is_finite(&self) -> bool {
        self.by_leaf.values().all(|stored| {
            let values = Entries::behind(stored).map_or(stored, |entries| &entries.values);
            // Zero times a number is zero, and times anything else is NaN.
            let raw = or_panic(scaled(&values.detached(), 0.0));
            let zeros = crate::AnyTensor { raw }.cast(bool::DTYPE);
            let zeros = or_panic(zeros.reshape(&[values.layout().len()]));
            !Tensor::<(Dyn<'_'>,), bool>::from_raw(zeros.raw).any()
        })
    }

    /// The gradient of a leaf that the loss used only through [`sparse::lookup`](crate::sparse::lookup), as
    /// the rows that were looked up. [`of`](Self::of) and [`get`](Self::get) would make it dense.
    #[track_caller]
    pub fn row_sparse<R: Dim, C: Dim, E: Float>(
        &self,
        leaf: &Tensor<(R, C), E>,
    ) -> Option<RowSparse<(R, C), E>> {
        self.__row_sparse_as(leaf)
    }

    /// For `indicial::nn`, and no stable interface: [`row_sparse`](Self::row_sparse) in another type.
    #[doc(hidden)]
    #[track_caller]
    pub fn __row_sparse_as<R: Dim, C: Dim, T: Float>(
        &self,
        leaf: &Tensor<(R, C), impl Float>,
    ) -> Option<RowSparse<(R, C), T>> {
        let entries = Entries::behind(self.by_leaf.get(&leaf.raw().leaf_id()?)?)?;
        Some(RowSparse::made(entries.cast(T::DTYPE)))
    }

    /// Replaces the gradient of a leaf by a row-sparse one.
    ///
    /// # Panics
    /// If the tensor is not a leaf, or `Dyn` sizes differ.
    #[track_caller]
    pub fn set_row_sparse<R: Dim, C: Dim, E: Float>(
        &mut self,
        leaf: &Tensor<(R, C), E>,
        gradient: &RowSparse<(R, C), E>,
    ) {
        let (own, given) = (leaf.sizes(), gradient.sizes());
        assert!(
            own == given,
            "the leaf is {own:?}, but the gradient is {given:?}"
        );
        let entries = gradient
            .entries()
            .with_values(gradient.values().detach().into_raw());
        let operand = entries
            .cast(E::DTYPE.compute())
            .and_then(Entries::into_operand);
        self.by_leaf.insert(id(leaf), or_panic(operand));
    }

    /// Replaces the gradient of a leaf.
    ///
    /// # Panics
    /// If the tensor is not a leaf, or `Dyn` sizes differ.
    #[track_caller]
    pub fn set<S: Shape, E: Inexact>(&mut self, leaf: &Tensor<S, E>, gradient: &Tensor<S, E>) {
        assert!(
            leaf.sizes() == gradient.sizes(),
            "the leaf is {:?}, but the gradient is {:?}",
            leaf.sizes(),
            gradient.sizes()
        );
        self.by_leaf.insert(
            id(leaf),
            crate::AnyTensor::from(gradient.detach())
                .cast(E::DTYPE.compute())
                .raw,
        );
    }

    pub(super) fn add(&mut self, leaf: u64, flow: RawTensor) -> Result<()> {
        let total = sum(self.by_leaf.remove(&leaf), flow)?;
        self.by_leaf.insert(leaf, total);
        Ok(())
    }
}

impl<S, E> Tensor<S, E> {
    /// For `indicial::nn`, and no stable interface: if this is a leaf, an address that no other has, and that dangles
    /// once nothing uses the leaf.
    #[doc(hidden)]
    pub fn __leaf(&self) -> Option<Weak<dyn Send + Sync>> {
        self.raw().track.as_ref()?.weak_leaf()
    }

    /// For `indicial::nn`, and no stable interface: the storage of `values`, as the leaf that this is, if it is one.
    #[doc(hidden)]
    #[must_use]
    pub fn __with_values(&self, mut values: Self) -> Self {
        assert_eq!(
            self.raw().sizes(),
            values.raw().sizes(),
            "a leaf keeps its sizes"
        );
        let leaf = self.raw().track.clone();
        values.raw_mut().track = leaf.filter(|track| track.leaf_id().is_some());
        values
    }
}

#[track_caller]
fn id<S, E>(leaf: &Tensor<S, E>) -> u64 {
    match leaf.raw().leaf_id() {
        Some(id) => id,
        None => {
            panic!("only a leaf has a gradient, and this tensor did not come from `requires_grad`")
        }
    }
}

fn scaled(stored: &RawTensor, factor: f64) -> Result<RawTensor> {
    let factor = Argument::new(factor);
    if let Some(entries) = Entries::behind(stored) {
        return entries.scale(factor)?.into_operand();
    }
    let dense = Value::of(stored);
    Map::Op(Op::Mul).apply(&mut [dense, Value::Number(factor)], stored.dtype())
}

/// Adds in place where either side owns its memory.
pub(super) fn sum(earlier: Option<RawTensor>, flow: RawTensor) -> Result<RawTensor> {
    let Some(earlier) = earlier else {
        return Ok(flow);
    };
    let (sparse, mut dense) = match (Entries::behind(&earlier), Entries::behind(&flow)) {
        (Some(first), Some(second)) => return first.add(second)?.into_operand(),
        (Some(sparse), None) => (sparse, flow),
        (None, Some(sparse)) => (sparse, earlier),
        (None, None) => {
            let dtype = flow.dtype();
            return Map::Op(Op::Add).apply(&mut [earlier, flow].map(Value::owned), dtype);
        }
    };
    // A tracked flow may be a leaf, which must not be written.
    if dense.leaf_id().is_some() {
        dense = crate::site::copy(&dense, dense.dtype())?;
    }
    sparse.add_to(&mut dense)?;
    Ok(dense)
}

impl fmt::Debug for Gradients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Gradients")
            .field("leaves", &self.by_leaf.len())
            .finish()
    }
}
