//! Concatenation and padding.

use super::{Call, Key, elementwise::Value, shape_error, view::View, whole};
use crate::{Result, layout::Sizes, raw::RawTensor, raw::track, site::Argument};
use indicial_ir::*;
use std::borrow::Cow;

/// The parts have one rank and one element type.
#[track_caller]
pub fn concat(name: &'static str, parts: &[&RawTensor], axis: usize) -> Result<RawTensor> {
    let Some(first) = parts.first() else {
        return shape_error(format!("`{name}` needs at least one tensor"));
    };
    let mut sizes = Sizes::from_slice(first.sizes());
    for (number, part) in parts.iter().enumerate().skip(1) {
        if (0..sizes.len()).any(|other| other != axis && part.sizes()[other] != sizes[other]) {
            let (first, other) = (first.sizes(), part.sizes());
            return shape_error(format!(
                "`{name}` along axis {axis}: tensor 0 is {first:?}, but tensor {number} is {other:?}"
            ));
        }
        sizes[axis] = sizes[axis].saturating_add(part.sizes()[axis]);
    }
    let (device, dtype) = (first.device(), first.dtype());
    let mut joined = match parts.iter().all(|part| part.dense().is_some()) {
        // SAFETY: the parts cover the result between them, and after an error it is dropped unread.
        true => unsafe { RawTensor::uninitialised_on(&device, dtype, &sizes)? },
        // A graph starts from a copy.
        false => RawTensor::zero_everywhere(&device, dtype, &sizes)?,
    };
    let (mut start, mut views, dims) = (0, Vec::new(), &[None; 8][..sizes.len()]);
    for &part in parts {
        let view = View::narrowed(name, &sizes, axis, start, part.sizes()[axis])?;
        view.write(
            name,
            &mut joined,
            dims,
            &Value::Tensor(Cow::Owned(part.detached()), dims),
            Mode::Assign,
        )?;
        start += part.sizes()[axis];
        views.push(view);
    }
    Ok(track::derive(joined, parts, || {
        move |flow| views.iter().map(|view| view.of(&flow).map(Some)).collect()
    }))
}

#[track_caller]
pub fn pad(
    x: &RawTensor,
    axis: usize,
    before: usize,
    after: usize,
    value: Argument,
) -> Result<RawTensor> {
    let (rank, size) = (
        x.sizes().len(),
        x.sizes()[axis].saturating_add(before).saturating_add(after),
    );
    let (key, arguments) = (
        Key::from_slice(&[rank as u8, axis as u8]),
        [Argument::new(size), Argument::new(before), value],
    );
    Call {
        name: "pad",
        key,
        inputs: &[x],
        place: None,
        arguments: &arguments,
    }
    .value(|recipe| {
        let mut indices = recipe.axes(rank);
        indices[axis] = recipe.ranged(0);
        let mut source = Access::whole(0, indices.iter().copied());
        let back = Term {
            factor: Int::Product(vec![Int::Literal(-1), Int::Number(1)]),
            atom: Atom::One,
        };
        source.subscripts[axis] = Subscript::Sum(vec![
            Term {
                factor: Int::Literal(1),
                atom: Atom::Index(indices[axis]),
            },
            back,
        ]);
        recipe.result(whole(&indices), Expr::Pad(source, Expr::Number(2).into()));
    })
}
