//! Steps that touch only the rows of a row-sparse gradient.

use super::{Memory, Rule};
use crate::prelude::{sparse::RowSparse, *};

pub type Table = (Any, Any);

/// The parameter as a matrix, which is the same leaf, and its gradient, if that is row-sparse.
pub fn gradient<S: Shape, E: Float>(
    gradients: &Gradients,
    weights: &Tensor<S, E>,
) -> Option<(Tensor<Table, E>, RowSparse<Table, E>)> {
    let table = (S::RANK == 2).then(|| weights.try_into_shape().ok())??;
    gradients
        .row_sparse(&table)
        .map(|gradient| (table, gradient))
}

/// Runs the dense rule on copies of those rows of the weights and of each slot, and writes them back.
pub fn update<S: Shape, E: Float, C: Float>(
    rule: &impl Rule,
    weights: &mut Tensor<S, E>,
    gradient: &RowSparse<Table, E>,
    memory: &mut Memory,
) {
    let (rows, device) = (gradient.row_indices(), weights.device());
    let mut part = table::<E>(weights.detach().into()).index_select::<0, _>(&rows);
    let slots: Vec<_> = memory
        .slots
        .drain(..)
        .map(|slot| table::<C>(slot).to(&device))
        .collect();
    let parts = slots
        .iter()
        .map(|slot| slot.index_select::<0, _>(&rows).into())
        .collect();
    let mut remembered = Memory {
        steps: memory.steps,
        slots: parts,
        owner: None,
    };
    rule.update::<Table, E, C>(&mut part, &gradient.values(), &mut remembered);

    gradient.with_values(&part).write_into(weights);
    let mut slots = slots.into_iter();
    for part in remembered.slots {
        let mut slot = slots
            .next()
            .unwrap_or_else(|| Tensor::zeros_of(gradient.shape()).to(&device));
        gradient
            .cast::<C>()
            .with_values(&table(part))
            .write_into(&mut slot);
        memory.slots.push(slot.into());
    }
}

fn table<E: Float>(tensor: AnyTensor) -> Tensor<Table, E> {
    tensor
        .try_into_tensor()
        .expect("an optimizer serves one model, whose parameters keep their types")
}
