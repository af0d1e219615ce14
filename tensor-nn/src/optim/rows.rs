//! Steps that touch only the rows of a row-sparse gradient.

use super::{Rule, Step, memory::Working, stepper::update_dense};
use crate::prelude::{sparse::RowSparse, *};

pub type Table = (Any, Any);

/// The parameter's gradient in the type `C`, if it is row-sparse.
pub fn gradient<C: Float>(
    gradients: &Gradients,
    weights: &Tensor<impl Shape, impl Float>,
) -> Option<RowSparse<Table, C>> {
    let is_matrix = weights.sizes().as_ref().len() == 2;
    gradients.__row_sparse_as(&is_matrix.then(|| table(weights))?)
}

/// Runs the dense rule on copies of those rows of the weights and of their memory, and writes them back.
pub fn update<S: Shape, E: Float, C: Float>(
    rule: &impl Rule,
    weights: &mut Tensor<S, E>,
    gradient: &RowSparse<Table, C>,
    working: &mut Working<S, C>,
    step: Step,
) {
    let rows = gradient.row_indices();
    let rows_of = |whole: &Tensor<S, C>| table(whole).index_select::<0, _>(&rows);
    let mut part = table(weights).index_select::<0, _>(&rows);
    let mut remembered = Working {
        slots: working.slots.iter().map(rows_of).collect(),
        master: working.master.as_ref().map(rows_of),
    };
    update_dense(rule, &mut part, &gradient.values(), &mut remembered, step);

    gradient.cast::<E>().with_values(&part).write_into(weights);
    let wholes = working.slots.iter_mut().chain(&mut working.master);
    let parts = remembered.slots.iter().chain(&remembered.master);
    for (whole, part) in wholes.zip(parts) {
        gradient.with_values(part).write_into(whole);
    }
}

/// The same leaf. It shares the storage, so it must be dropped before that is written.
fn table<E: Float>(matrix: &Tensor<impl Shape, E>) -> Tensor<Table, E> {
    matrix.try_into_shape().expect("it has two axes")
}
