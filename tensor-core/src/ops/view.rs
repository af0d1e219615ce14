//! Views whose every source axis follows one axis of the view, or stays at one position.

use super::{
    Call, Key,
    elementwise::{self, Dims, Value},
    range_error, shape_error,
};
use crate::{
    Result,
    layout::{Sizes, Strides},
    raw::RawTensor,
    raw::track::{self, Flows, Links},
    site::Argument,
};
use indicial_ir::*;
use smallvec::SmallVec;
use std::borrow::Cow;

/// The position `start + step * i` on an axis of the source, where `i` runs along `axis` of the view.
#[derive(Clone, Copy)]
pub struct Pick {
    pub start: usize,
    pub step: isize,
    pub axis: Option<usize>,
}

impl Pick {
    pub fn along(axis: usize) -> Self {
        Self {
            start: 0,
            step: 1,
            axis: Some(axis),
        }
    }

    #[track_caller]
    pub fn at(start: usize) -> Self {
        Self {
            start,
            step: 0,
            axis: None,
        }
    }
}

/// A view's sizes, and a pick for each axis of its source. It stays inside the source.
#[derive(Clone, Default)]
pub struct View {
    pub sizes: Sizes,
    pub picks: SmallVec<[Pick; 4]>,
}

impl View {
    pub fn whole(sizes: &[usize]) -> Self {
        Self {
            sizes: sizes.into(),
            picks: (0..sizes.len()).map(Pick::along).collect(),
        }
    }

    /// `len` positions of one axis.
    pub fn narrowed(
        name: &str,
        sizes: &[usize],
        axis: usize,
        start: usize,
        len: usize,
    ) -> Result<Self> {
        let (mut view, size) = (Self::whole(sizes), sizes[axis]);
        if start > size || len > size - start {
            return range_error(format!(
                "`{name}`: {len} positions from {start} do not fit axis {axis} of {sizes:?}"
            ));
        }
        (view.sizes[axis], view.picks[axis].start) = (len, start);
        Ok(view)
    }

    #[track_caller]
    pub fn of(&self, x: &RawTensor) -> Result<RawTensor> {
        let (mut strides, mut offset) =
            (Strides::from_elem(0, self.sizes.len()), x.layout().offset());
        if !self.sizes.contains(&0) {
            for (pick, &stride) in self.picks.iter().zip(x.layout().strides()) {
                offset = offset.wrapping_add_signed((pick.start as isize).wrapping_mul(stride));
                // A huge step is possible only on an axis that takes none.
                if let Some(axis) = pick.axis.filter(|&axis| self.sizes[axis] > 1) {
                    strides[axis] += pick.step * stride;
                }
            }
        }
        let mut result = x.view(&self.sizes, &strides, offset)?;
        if track::is_recorded(x) {
            let (view, source) = (self.clone(), Sizes::from_slice(x.sizes()));
            let step = move |flows: Flows, links: Links| {
                let flows = flows.into_iter().flatten();
                flows
                    .map(|flow| view.backward(flow, &source, links).map(Some))
                    .collect()
            };
            result.track = track::record([x.track.clone()], 1, step).next();
        }
        Ok(result)
    }

    /// The gradient of a source of these sizes, given that of the view. That of a part is added to the gradient so
    /// far, so a loop over rows takes linear time.
    fn backward(&self, flow: RawTensor, source: &[usize], links: Links) -> Result<RawTensor> {
        let long = || {
            self.picks
                .iter()
                .enumerate()
                .filter(|&(axis, _)| source[axis] != 1)
        };
        let is_whole = |(axis, pick): (usize, &Pick)| {
            pick.step == 1 && pick.axis.is_some_and(|own| self.sizes[own] == source[axis])
        };
        // A view that only reorders axes is undone by another.
        let back = |axis| {
            long()
                .find(|(_, pick)| pick.axis == Some(axis))
                .map(|(source, _)| Pick::along(source))
        };
        let picks: SmallVec<[_; 4]> = (0..self.sizes.len()).map(back).collect();
        let matches = picks
            .iter()
            .zip(&self.sizes)
            .all(|(pick, &size)| pick.is_some() || size == 1);
        if long().all(is_whole) && matches && picks.iter().flatten().count() == long().count() {
            return Self {
                sizes: source.into(),
                picks: picks
                    .iter()
                    .map(|pick| pick.unwrap_or(Pick::at(0)))
                    .collect(),
            }
            .of(&flow);
        }
        let zeros = || RawTensor::zeros(&flow.device(), flow.dtype(), source);
        let mut gradient = links.take_so_far(0).map_or_else(zeros, Ok)?;
        let dims = elementwise::unknown_dims(self.sizes.len());
        self.write(
            "view",
            &mut gradient,
            dims,
            &Value::Tensor(Cow::Owned(flow), dims),
            Mode::Update(Op::Add),
        )?;
        Ok(gradient)
    }

    /// Writes `value`, which broadcasts to the view's shape, into the elements of `place` that it covers.
    #[track_caller]
    pub fn write(
        &self,
        name: &'static str,
        place: &mut RawTensor,
        dims: Dims,
        value: &Value,
        mode: Mode,
    ) -> Result<()> {
        let mut arguments: SmallVec<[Argument; 16]> =
            self.sizes.iter().map(|&size| Argument::new(size)).collect();
        let mut key = Key::from_slice(&[self.sizes.len() as u8, (mode == Mode::Assign).into()]);
        for pick in &self.picks {
            arguments.extend([Argument::new(pick.start), Argument::new(pick.step)]);
            key.extend([
                pick.axis.map_or(u8::MAX, |axis| axis as u8),
                (pick.step == 1).into(),
            ]);
        }
        let source = match value {
            Value::Tensor(tensor, own) => Some(broadcast(name, tensor, own, &self.sizes, dims)?),
            Value::Number(number) => {
                arguments.push(*number);
                None
            }
        };
        let inputs: SmallVec<[_; 1]> = source.iter().collect();
        let call = Call {
            name,
            key,
            inputs: &inputs,
            place: Some(place),
            arguments: &arguments,
        };
        let outcome = call.run(|recipe| {
            let indices: Vec<_> = (0..self.sizes.len())
                .map(|axis| recipe.ranged(axis))
                .collect();
            let position = |(number, pick): (usize, &Pick)| {
                let slot = indices.len() + 2 * number;
                let factor = if pick.step == 1 {
                    Int::Literal(1)
                } else {
                    Int::Number(slot + 1)
                };
                let moving = pick.axis.map(|axis| Term {
                    factor,
                    atom: Atom::Index(indices[axis]),
                });
                Subscript::Sum(
                    [Term {
                        factor: Int::Number(slot),
                        atom: Atom::One,
                    }]
                    .into_iter()
                    .chain(moving)
                    .collect(),
                )
            };
            let target = Access {
                tensor: inputs.len(),
                subscripts: self.picks.iter().enumerate().map(position).collect(),
            };
            // An axis that no pick follows is a new one, along which everything lands on one element.
            let spare: Vec<_> = indices
                .iter()
                .copied()
                .filter(|index| !target.indices().contains(index))
                .collect();
            let value = if inputs.is_empty() {
                Expr::Number(arguments.len() - 1)
            } else {
                super::read(0, &indices)
            };
            // A write covers only unit axes of that kind, and `max` keeps their one element as it is.
            let reducer = if mode == Mode::Assign {
                Reducer::Max
            } else {
                Reducer::Sum
            };
            recipe.write(
                target,
                mode,
                if spare.is_empty() {
                    value
                } else {
                    Expr::Reduce(reducer, spare, value.into())
                },
            );
        });
        outcome.map(drop)
    }
}

/// Axis `n` of the result is axis `order[n]` of `x`.
#[track_caller]
pub fn permute(x: &RawTensor, order: &[usize]) -> Result<RawTensor> {
    let mut view = View::whole(x.sizes());
    for (axis, &source) in order.iter().enumerate() {
        (view.sizes[axis], view.picks[source]) = (x.sizes()[source], Pick::along(axis));
    }
    view.of(x)
}

#[track_caller]
pub fn transpose(x: &RawTensor, first: usize, second: usize) -> Result<RawTensor> {
    let mut order: Sizes = (0..x.sizes().len()).collect();
    order.swap(first, second);
    permute(x, &order)
}

#[track_caller]
pub fn flip(x: &RawTensor, axis: usize) -> Result<RawTensor> {
    let mut view = View::whole(x.sizes());
    view.picks[axis] = Pick {
        start: x.sizes()[axis].saturating_sub(1),
        step: -1,
        axis: Some(axis),
    };
    view.of(x)
}

#[track_caller]
pub fn unsqueeze(x: &RawTensor, axis: usize) -> Result<RawTensor> {
    let mut view = View::whole(x.sizes());
    view.sizes.insert(axis, 1);
    view.picks
        .iter_mut()
        .enumerate()
        .skip(axis)
        .for_each(|(source, pick)| *pick = Pick::along(source + 1));
    view.of(x)
}

/// The position that `position` names on an axis, counting from the end if it is negative.
pub fn resolve(name: &str, sizes: &[usize], axis: usize, position: i64) -> Result<usize> {
    let from_start = if position < 0 {
        position + sizes[axis] as i64
    } else {
        position
    };
    match usize::try_from(from_start) {
        Ok(position) if position < sizes[axis] => Ok(position),
        _ => range_error(format!(
            "`{name}`: position {position} is out of range for axis {axis} of {sizes:?}"
        )),
    }
}

#[track_caller]
pub fn at(x: &RawTensor, axis: usize, position: i64) -> Result<RawTensor> {
    let mut view = View::whole(x.sizes());
    view.sizes.remove(axis);
    view.picks
        .insert(axis, Pick::at(resolve("at", x.sizes(), axis, position)?));
    view.picks.pop();
    view.of(x)
}

/// The other axes, followed by the diagonal. A positive offset starts further along the second axis.
#[track_caller]
pub fn diagonal(x: &RawTensor, axes: [usize; 2], offset: isize) -> Result<RawTensor> {
    let starts = [offset.min(0).unsigned_abs(), offset.max(0).unsigned_abs()];
    let mut view = View::default();
    for (axis, &size) in x.sizes().iter().enumerate() {
        match axes.iter().position(|&other| other == axis) {
            Some(which) => view.picks.push(Pick {
                start: starts[which],
                ..Pick::along(x.sizes().len() - 2)
            }),
            None => {
                view.picks.push(Pick::along(view.sizes.len()));
                view.sizes.push(size);
            }
        }
    }
    let [first, second] = [0, 1].map(|which| x.sizes()[axes[which]].saturating_sub(starts[which]));
    view.sizes.push(first.min(second));
    view.of(x)
}

#[track_caller]
pub fn broadcast(
    name: &str,
    x: &RawTensor,
    own: Dims,
    sizes: &[usize],
    dims: Dims,
) -> Result<RawTensor> {
    if elementwise::broadcast(name, [(sizes, dims), (x.sizes(), own)].into_iter())?[..] != *sizes {
        return shape_error(format!(
            "`{name}`: cannot broadcast {:?} to {sizes:?}",
            x.sizes()
        ));
    }
    let skipped = sizes.len() - x.sizes().len();
    let pick = |(axis, &size)| {
        if size == sizes[skipped + axis] {
            Pick::along(skipped + axis)
        } else {
            Pick::at(0)
        }
    };
    View {
        sizes: sizes.into(),
        picks: x.sizes().iter().enumerate().map(pick).collect(),
    }
    .of(x)
}
