//! Sorting and searching. They only find positions; a gather then moves the values.

use super::{
    Call, Key,
    elementwise::{Map, Value},
    index::{Positions, gather},
    read, shape_error, view, whole,
};
use crate::{Error, ErrorKind, Result, raw::RawTensor, site::Argument};
use indicial_ir::{Op, Primitive};

/// Which end of a run of equal values a search lands at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// The positions of the first `count` elements of each line in sorted order. Ties keep their order.
#[track_caller]
pub fn argsort(x: &RawTensor, axis: usize, count: usize, is_descending: bool) -> Result<RawTensor> {
    let rank = x.sizes().len();
    if count > x.sizes()[axis] {
        return shape_error(format!(
            "`topk`: cannot take {count} elements from axis {axis} of {:?}",
            x.sizes()
        ));
    }
    if x.dtype().is_complex() {
        // Sorting is stable, so the imaginary parts settle the ties of the real ones.
        let part = |op| Map::Op(op).apply(&mut [Value::owned(x.detached())], x.dtype().real());
        let first = argsort(&part(Op::Im)?, axis, x.sizes()[axis], is_descending)?;
        let re = gather(&part(Op::Re)?, axis, &first, Positions::PerElement)?;
        return gather(
            &first,
            axis,
            &argsort(&re, axis, count, is_descending)?,
            Positions::PerElement,
        );
    }
    let key = Key::from_slice(&[rank as u8, axis as u8, is_descending.into()]);
    let call = Call {
        name: "sort",
        key,
        inputs: &[x],
        place: None,
        arguments: &[Argument::new(count)],
    };
    let positions = call.value(|recipe| {
        let indices = recipe.axes(rank);
        let mut lines = indices.clone();
        lines.swap(axis, rank - 1);
        let ranks = [&lines[..rank - 1], &[recipe.ranged(0)]].concat();
        recipe.result(
            whole(&ranks),
            Primitive::Sort { is_descending }.of([(lines, read(0, &indices))]),
        );
    })?;
    view::transpose(&positions, axis, rank - 1)
}

/// For each value, the number of `edges` on its left. Falling edges are counted from the other end.
#[track_caller]
pub fn search(
    name: &'static str,
    edges: &RawTensor,
    values: &RawTensor,
    side: Side,
    may_fall: bool,
) -> Result<RawTensor> {
    if edges.dtype().is_complex() {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("`{name}` needs real numbers, not {}", edges.dtype()),
        ));
    }
    if edges.device() != values.device() {
        let (one, other) = (edges.device(), values.device());
        let message = format!(
            "`{name}`: the edges are on {one} but the values are on {other}; move one with `to`"
        );
        return Err(Error::new(ErrorKind::Device, message));
    }
    let (rank, is_right) = (values.sizes().len(), side == Side::Right);
    let key = Key::from_slice(&[rank as u8, is_right.into(), may_fall.into()]);
    Call {
        name,
        key,
        inputs: &[edges, values],
        ..Call::default()
    }
    .value(|recipe| {
        let (along, indices) = (recipe.axes(1), recipe.axes(rank));
        let operands = [
            (along.clone(), read(0, &along)),
            (indices.clone(), read(1, &indices)),
        ];
        recipe.result(
            whole(&indices),
            Primitive::Search { is_right, may_fall }.of(operands),
        );
    })
}
