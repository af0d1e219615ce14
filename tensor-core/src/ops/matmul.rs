//! NumPy's `matmul`.

use super::{
    Call, Key,
    elementwise::{Dims, broadcast, stretched, subscripts},
    shape_error, whole,
};
use crate::{Result, raw::RawTensor};
use indicial_ir::*;

/// Each operand has one axis or more.
#[track_caller]
pub fn matmul(operands: [(&RawTensor, Dims); 2]) -> Result<RawTensor> {
    let [left, right] = operands.map(|(tensor, _)| tensor.sizes());
    let depths = [left[left.len() - 1], right[right.len().saturating_sub(2)]];
    let batches = operands.map(|(tensor, dims)| {
        let count = dims.len().saturating_sub(2);
        (&tensor.sizes()[..count], &dims[..count])
    });
    let batch = match broadcast("matmul", batches.into_iter()) {
        Ok(batch) if depths[0] == depths[1] => batch,
        Ok(_) => {
            return shape_error(format!(
                "cannot matmul {left:?} by {right:?}: {} is not {}",
                depths[0], depths[1]
            ));
        }
        Err(_) => {
            return shape_error(format!(
                "cannot matmul {left:?} by {right:?}: the batch axes differ"
            ));
        }
    };
    let masks = batches.map(|(sizes, _)| stretched(sizes, &batch));
    let key = Key::from_slice(&[left.len() as u8, right.len() as u8, masks[0], masks[1]]);
    Call {
        name: "matmul",
        key,
        inputs: &operands.map(|(tensor, _)| tensor),
        ..Call::default()
    }
    .value(|recipe| {
        let (outer, depth) = (recipe.axes(batch.len()), recipe.axes(1));
        let [rows, columns] = [left, right].map(|sizes| recipe.axes(usize::from(sizes.len() > 1)));
        let factor = |tensor: usize, last: [&[IndexId]; 2]| {
            let leading = subscripts(batches[tensor].0.len(), masks[tensor], &outer);
            Expr::Read(Access {
                tensor,
                subscripts: [leading, whole(&last.concat())].concat(),
            })
        };
        let product = factor(0, [&rows, &depth]) * factor(1, [&depth, &columns]);
        recipe.result(
            whole(&[outer, rows, columns].concat()),
            Expr::Reduce(Reducer::Sum, depth, product.into()),
        );
    })
}
