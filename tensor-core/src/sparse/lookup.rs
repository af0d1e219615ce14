//! Gradients that touch a few rows of a table.

use super::{
    RowSparse,
    entries::{Entries, picked},
};
use crate::{
    Arithmetic, DType, Element, Float, Integer, Result, Tensor,
    error::or_panic,
    layout::Sizes,
    ops::{
        index::{Positions, gather, scatter_add},
        reshape::reshape,
    },
    raw::RawTensor,
    raw::track,
    site::Argument,
    site::cast,
};
use indicial_shapes::{Dim, Lead, Shape};

/// The row of `table` for each id, on a new last axis.
///
/// If the table is a leaf, its gradient stays [row-sparse](crate::Gradients::row_sparse), so the backward step
/// takes time and memory for the ids alone. If the loss also uses the table in another way, or the table is
/// computed from a leaf, the gradient is dense.
///
/// # Panics
/// If an id is out of range.
#[track_caller]
pub fn lookup<R: Dim, C: Dim, S: Lead, E: Float>(
    table: &Tensor<(R, C), E>,
    ids: &Tensor<S, impl Integer>,
) -> Tensor<S::Push<C>, E> {
    Tensor::from_raw(or_panic(rows_of(table.raw(), ids.raw())))
}

fn rows_of(table: &RawTensor, ids: &RawTensor) -> Result<RawTensor> {
    let (list, height) = (reshape(ids, &[ids.layout().len()], true)?, table.sizes()[0]);
    // Only a leaf takes a sparse flow: any other node would hand it to a kernel.
    let rows = if table.leaf_id().is_some() {
        let rows = gather(&table.detached(), 0, &list, Positions::List)?;
        track::derive(rows, &[table], || {
            move |flow: RawTensor| {
                let ids = cast(&list, DType::I64)?.to_vec::<i64>()?;
                let gradient = Entries::of_rows(height, ids.into_iter(), &flow)?.into_operand()?;
                Ok([Some(gradient)].into_iter().collect())
            }
        })
    } else {
        gather(table, 0, &list, Positions::List)?
    };
    let sizes: Sizes = ids
        .sizes()
        .iter()
        .copied()
        .chain([table.sizes()[1]])
        .collect();
    reshape(&rows, &sizes, true)
}

impl Entries {
    /// Adds these whole rows to a dense matrix, in place if it owns its memory.
    pub fn add_to(&self, dense: &mut RawTensor) -> Result<()> {
        let [rows, _] = self.pattern.indices_on(&dense.device())?;
        scatter_add(dense, 0, &rows, &self.values, Positions::List)
    }

    fn write_into(&self, dense: &mut RawTensor) -> Result<()> {
        assert!(dense.sizes() == self.sizes() && dense.dtype() == self.values.dtype());
        // A scatter can only add. Taking off the old rows first leaves exact zeros, so nothing is rounded.
        let [rows, _] = self.pattern.indices_on(&dense.device())?;
        self.with_values(picked(dense, &rows)?)
            .scale(Argument::new(-1))?
            .add_to(dense)?;
        self.add_to(dense)
    }
}

impl<R: Dim, C: Dim, E: Arithmetic> RowSparse<(R, C), E> {
    /// For optimizers: overwrites the stored rows of a finite matrix of these sizes.
    #[doc(hidden)]
    #[track_caller]
    pub fn write_into<S: Shape, T: Element>(&self, dense: &mut Tensor<S, T>) {
        or_panic(self.entries().write_into(dense.raw_mut()));
    }
}
