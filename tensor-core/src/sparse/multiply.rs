//! A sparse matrix as the operand of a call.

use super::entries::Entries;
use crate::{
    DType, Error, ErrorKind, Result,
    ops::{Call, Key, read, shape_error, whole},
    raw::{RawTensor, Sparse},
};
use indicial_ir::{
    Reducer,
    sparse::{Format, Part, Stored},
};

impl Sparse for Entries {
    fn values(&self) -> &RawTensor {
        &self.values
    }

    fn stored(&self) -> Stored {
        let [rows, columns, places] = self.pattern.index_types();
        let has_kernel = self.values.device().is_cpu()
            && self.values.dtype().is_float()
            && [rows, columns] == [DType::I32; 2];
        let format = match self.is_by_rows() {
            true => Format::Rows,
            false if has_kernel => Format::Compressed,
            false => Format::Coordinates,
        };
        Stored {
            format,
            rows,
            columns,
            places,
        }
    }

    fn part(&self, part: Part) -> Result<RawTensor> {
        let pattern = &self.pattern;
        let device = self.values.device();
        Ok(match part {
            Part::Rows => pattern.indices_on(&device)?[0].clone(),
            Part::Columns if device.is_cpu() => pattern.columns().clone(),
            Part::Columns => pattern.indices_on(&device)?[1].clone(),
            Part::Pointers => pattern.pointers()?.clone(),
            Part::TransposedValues => self.transposed_values()?.clone(),
            Part::TransposedPointers => pattern.transposed()?.0.pointers()?.clone(),
            Part::TransposedColumns => pattern.transposed()?.0.columns().clone(),
            Part::Places => pattern.transposed()?.1.clone(),
        })
    }
}

/// Sums over the columns of a sparse matrix and an axis of `dense`, where the rows then stand.
#[track_caller]
pub fn times(matrix: &RawTensor, dense: &RawTensor, axis: usize) -> Result<RawTensor> {
    let (own, sizes) = (matrix.sizes(), dense.sizes());
    if sizes[axis] != own[1] {
        return shape_error(format!(
            "cannot matmul {own:?} by {sizes:?}: {} is not {}",
            own[1], sizes[axis]
        ));
    }
    let (here, there) = (matrix.device(), dense.device());
    if here != there {
        let message = format!(
            "the sparse matrix is on {here} but the dense one is on {there}; move one with `to`"
        );
        return Err(Error::new(ErrorKind::Device, message));
    }
    let key = Key::from_slice(&[sizes.len() as u8, axis as u8]);
    Call {
        name: "sparse matmul",
        key,
        inputs: &[matrix, dense],
        ..Call::default()
    }
    .value(|recipe| {
        let row = recipe.axes(1)[0];
        let mut indices = recipe.axes(sizes.len());
        let product = read(0, &[row, indices[axis]]) * read(1, &indices);
        let summed = std::mem::replace(&mut indices[axis], row);
        recipe.result(whole(&indices), product.over(Reducer::Sum, &[summed]));
    })
}
