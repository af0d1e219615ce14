//! The kernels of primitives.

mod order;
mod sparse;

use crate::{rows, settings::Settings};
use indicial_ir::{
    Primitive, TensorId,
    plan::{Fold, PrimitiveStep},
};
use indicial_runtime::{Result, bind::Frame};

pub fn bind(frame: &mut Frame, step: &PrimitiveStep, settings: Settings) -> Result<()> {
    let copy = |frame: &mut Frame, source: &_, target: &_| {
        rows::transfer(frame, source, target, Fold::Sum, settings)
    };
    frame.with_row_major(
        step,
        |dtype| dtype,
        copy,
        |frame, operands: &[TensorId], result| {
            match step.primitive {
                Primitive::Sort { is_descending } => {
                    order::sort(frame, operands[0], result, is_descending, settings)
                }
                Primitive::Search { is_right, may_fall } => {
                    order::search(frame, operands, result, is_right, may_fall, settings)
                }
                Primitive::Disorder { may_fall } => {
                    order::disorder(frame, operands[0], result, may_fall)
                }
                Primitive::SparseProduct { .. } => sparse::bind(
                    frame,
                    sparse::SparseKind::Product,
                    operands,
                    result,
                    settings,
                ),
                Primitive::Sampled => sparse::bind(
                    frame,
                    sparse::SparseKind::Sampled,
                    operands,
                    result,
                    settings,
                ),
            }
            Ok(())
        },
    )
}
