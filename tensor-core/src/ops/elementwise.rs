//! Functions and operators on tensors and numbers that broadcast together.

use super::{Call, Key, Recipe, shape_error, whole};
use crate::{DType, Result, layout::Sizes, raw::RawTensor, site::Argument};
use indicial_ir::*;
use smallvec::SmallVec;
use std::borrow::Cow;

/// What a shape's type says of each axis.
pub type Dims = &'static [Option<usize>];

/// An operand.
pub enum Value<'a> {
    Tensor(Cow<'a, RawTensor>, Dims),
    Number(Argument),
}

/// The dims of a shape whose type fixes no size. The parts of complex numbers may add a ninth axis.
pub fn unknown_dims(rank: usize) -> Dims {
    &[None; 9][..rank]
}

impl<'a> Value<'a> {
    /// A tensor that does not stretch.
    pub fn of(tensor: &'a RawTensor) -> Self {
        Self::Tensor(Cow::Borrowed(tensor), unknown_dims(tensor.sizes().len()))
    }

    /// The same, which may lend its memory.
    pub fn owned(tensor: RawTensor) -> Self {
        let dims = unknown_dims(tensor.sizes().len());
        Self::Tensor(Cow::Owned(tensor), dims)
    }

    fn shape(&self) -> Option<(&[usize], &[Option<usize>])> {
        match self {
            Self::Tensor(tensor, dims) => Some((tensor.sizes(), dims)),
            Self::Number(_) => None,
        }
    }
}

/// The sizes that shapes broadcast to. Only an axis whose type fixes it at 1 stretches.
pub fn broadcast<'a>(
    name: &str,
    shapes: impl Iterator<Item = (&'a [usize], &'a [Option<usize>])> + Clone,
) -> Result<Sizes> {
    let rank = shapes
        .clone()
        .map(|(sizes, _)| sizes.len())
        .max()
        .unwrap_or(0);
    let mut found: SmallVec<[Option<usize>; 8]> = SmallVec::from_elem(None, rank);
    for (sizes, dims) in shapes.clone() {
        let axes = found[rank - sizes.len()..].iter_mut().zip(sizes).zip(dims);
        for ((found, &size), _) in axes.filter(|(_, dim)| **dim != Some(1)) {
            let earlier = *found.get_or_insert(size);
            if earlier != size {
                let all: Vec<_> = shapes.map(|(sizes, _)| format!("{sizes:?}")).collect();
                let hint = if size == 1 || earlier == 1 {
                    "; a `Dyn` axis does not stretch"
                } else {
                    ""
                };
                return shape_error(format!(
                    "`{name}`: cannot broadcast {}: {earlier} is not {size}{hint}",
                    all.join(" with ")
                ));
            }
        }
    }
    Ok(found.into_iter().map(|size| size.unwrap_or(1)).collect())
}

/// A bit for each axis of `sizes` that stretches to `full`.
pub fn stretched(sizes: &[usize], full: &[usize]) -> u8 {
    let axes = sizes.iter().zip(&full[full.len() - sizes.len()..]);
    axes.rev()
        .fold(0, |bits, (size, full)| bits << 1 | u8::from(size != full))
}

/// The subscripts of an operand of this rank within `indices`.
pub fn subscripts(rank: usize, stretched: u8, indices: &[IndexId]) -> Vec<Subscript> {
    let subscript = |(axis, &index)| {
        if stretched >> axis & 1 == 1u8 {
            Subscript::constant(Int::Literal(0))
        } else {
            Subscript::Whole(index)
        }
    };
    indices[indices.len() - rank..]
        .iter()
        .enumerate()
        .map(subscript)
        .collect()
}

/// A function of some operands. Its name identifies it.
#[derive(Clone, Copy)]
pub enum Map {
    Op(Op),
    Formula(&'static str, fn(Vec<Expr>) -> Expr),
}

impl Map {
    pub fn name(self) -> &'static str {
        match self {
            Self::Op(Op::Select) => "select",
            Self::Op(op) => op.name(),
            Self::Formula(name, _) => name,
        }
    }

    /// The result has the element type `dtype`. An operand that is owned alone lends it its memory.
    #[track_caller]
    pub fn apply(self, values: &mut [Value], dtype: DType) -> Result<RawTensor> {
        let is_owned = |value: &Value| matches!(value, Value::Tensor(Cow::Owned(_), _));
        // A backward step may need the old values, and a leaf must not turn into a result.
        let is_tracked =
            |value: &Value| matches!(value, Value::Tensor(tensor, _) if tensor.track.is_some());
        if values.iter().any(is_owned) && !values.iter().any(is_tracked) {
            return self.apply_in_lent_memory(values, dtype);
        }
        self.call(values, dtype, None, |call, write| call.value(write))
    }

    #[track_caller]
    fn apply_in_lent_memory(self, values: &mut [Value], dtype: DType) -> Result<RawTensor> {
        let sizes = broadcast(self.name(), values.iter().filter_map(Value::shape))?;
        let can_lend = |value: &mut Value| match value {
            Value::Tensor(Cow::Owned(tensor), _) => {
                tensor.dtype() == dtype && tensor.sizes() == &sizes[..] && tensor.is_writable()
            }
            _ => false,
        };
        let Some(position) = values.iter_mut().position(can_lend) else {
            return self.call(values, dtype, None, |call, write| call.value(write));
        };
        let stand_in = Value::Number(Argument::new(0));
        let Value::Tensor(lender, dims) = std::mem::replace(&mut values[position], stand_in) else {
            unreachable!("only a tensor can lend");
        };
        let mut result = lender.into_owned();
        self.overwrite(
            values,
            Overwritten {
                position,
                tensor: &mut result,
                dims,
            },
        )?;
        Ok(result)
    }

    /// Replaces `place` by the function of it and `other`, which must broadcast to its shape.
    #[inline]
    #[track_caller]
    pub fn update(self, tensor: &mut RawTensor, dims: Dims, other: Value) -> Result<()> {
        let values = [Value::Number(Argument::new(0)), other];
        self.overwrite(
            &values,
            Overwritten {
                position: 0,
                tensor,
                dims,
            },
        )
    }

    #[track_caller]
    fn overwrite(self, values: &[Value], place: Overwritten) -> Result<()> {
        let dtype = place.tensor.dtype();
        self.call(values, dtype, Some(place), |call, write| {
            call.run_into(write, drop)
        })
    }

    /// Hands `run` the call, and the writer of its program.
    #[inline(always)]
    #[track_caller]
    fn call<T>(
        self,
        values: &[Value],
        dtype: DType,
        place: Option<Overwritten>,
        run: impl FnOnce(Call, &dyn Fn(&mut Recipe)) -> Result<T>,
    ) -> Result<T> {
        let own = place
            .as_ref()
            .map(|place| (place.tensor.sizes(), place.dims));
        let shapes = own
            .into_iter()
            .chain(values.iter().filter_map(Value::shape));
        let first = shapes.clone().next().map_or(&[][..], |(sizes, _)| sizes);
        let broadcast = match shapes.clone().all(|(sizes, _)| sizes.iter().eq(first)) {
            true => None,
            false => Some(broadcast(self.name(), shapes)?),
        };
        let rank = broadcast.as_ref().map_or(first.len(), |sizes| sizes.len());

        let mut inputs = SmallVec::<[_; 3]>::new();
        let mut arguments = SmallVec::<[_; 3]>::new();
        let mut key = [0; 24];
        key[0] = rank as u8;
        key[1] = dtype as u8;
        for (position, value) in values.iter().enumerate() {
            let form = match value {
                _ if place
                    .as_ref()
                    .is_some_and(|place| place.position == position) =>
                {
                    [PLACE, 0]
                }
                Value::Tensor(tensor, _) => {
                    inputs.push(&**tensor);
                    let stretched = broadcast
                        .as_ref()
                        .map(|full| stretched(tensor.sizes(), full));
                    [tensor.sizes().len() as u8, stretched.unwrap_or(0)]
                }
                Value::Number(number) => {
                    arguments.push(*number);
                    [NUMBER, 0]
                }
            };
            key[2 + 2 * position..][..2].copy_from_slice(&form);
        }
        let len = 2 + 2 * values.len();
        let call = Call {
            name: self.name(),
            key: Key::from_buf_and_len(key, len),
            inputs: &inputs,
            place: place.map(|place| place.tensor),
            arguments: &arguments,
        };
        run(call, &|recipe| {
            self.write(recipe, rank, dtype, &key[2..len])
        })
    }

    /// Takes two bytes for each operand: its rank and the axes that stretch, or else its kind.
    fn write(self, recipe: &mut Recipe, rank: usize, dtype: DType, forms: &[u8]) {
        let indices = recipe.axes(rank);
        let place = recipe
            .program
            .tensors
            .iter()
            .position(|tensor| tensor.role == Role::Place);
        let target = place.map(|place| Access::whole(place, indices.iter().copied()));
        let mut tensors = 0..;
        let mut numbers = 0..;
        let operand = |form: &[u8]| match form[0] {
            PLACE => Expr::Read(target.clone().expect("the call has a place")),
            NUMBER => Expr::Number(numbers.next().expect("the range is endless")),
            rank => Expr::Read(Access {
                tensor: tensors.next().expect("the range is endless"),
                subscripts: subscripts(rank.into(), form[1], &indices),
            }),
        };
        let operands = forms.chunks(2).map(operand).collect();
        let value = match self {
            Self::Op(op) => Expr::Call(op, operands),
            Self::Formula(_, formula) => formula(operands),
        };
        match target {
            Some(target) => recipe.write(target, Mode::Assign, value),
            None => recipe.result(whole(&indices), value.cast(dtype)),
        }
    }
}

/// The operand that is overwritten. Whatever the list of operands holds at its position is ignored.
struct Overwritten<'a> {
    position: usize,
    tensor: &'a mut RawTensor,
    dims: Dims,
}

const NUMBER: u8 = u8::MAX;
const PLACE: u8 = u8::MAX - 1;
