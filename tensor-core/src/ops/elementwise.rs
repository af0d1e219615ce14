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

impl Value<'_> {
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
        let sizes = broadcast(self.name(), values.iter().filter_map(Value::shape))?;
        // A backward step may need the old values, and a leaf must not turn into a result.
        let is_tracked = values
            .iter()
            .any(|value| matches!(value, Value::Tensor(tensor, _) if tensor.track.is_some()));
        let can_lend = |value: &mut Value| match value {
            Value::Tensor(Cow::Owned(tensor), _) if !is_tracked => {
                tensor.dtype() == dtype && tensor.sizes() == &sizes[..] && tensor.is_writable()
            }
            _ => false,
        };
        let Some(position) = values.iter_mut().position(can_lend) else {
            return Ok(self.run(values, &sizes, dtype, None)?.remove(0));
        };
        let Value::Tensor(lender, _) =
            std::mem::replace(&mut values[position], Value::Number(Argument::new(0)))
        else {
            unreachable!("only a tensor can lend");
        };
        let mut result = lender.into_owned();
        self.run(values, &sizes, dtype, Some((position, &mut result)))?;
        Ok(result)
    }

    /// Replaces `place` by the function of it and `other`, which must broadcast to its shape.
    #[track_caller]
    pub fn update(self, place: &mut RawTensor, dims: Dims, other: Value) -> Result<()> {
        let sizes = broadcast(
            self.name(),
            [(place.sizes(), dims)].into_iter().chain(other.shape()),
        )?;
        let values = [Value::Number(Argument::new(0)), other];
        self.run(&values, &sizes, place.dtype(), Some((0, place)))
            .map(drop)
    }

    /// With a place, the operand at its position is that place, whatever `values` holds there.
    #[track_caller]
    fn run(
        self,
        values: &[Value],
        sizes: &[usize],
        dtype: DType,
        place: Option<(usize, &mut RawTensor)>,
    ) -> Result<crate::site::Results> {
        const NUMBER: u8 = u8::MAX;
        const PLACE: u8 = u8::MAX - 1;
        let (mut inputs, mut arguments) = (SmallVec::<[_; 3]>::new(), SmallVec::<[_; 3]>::new());
        let mut key = Key::from_slice(&[sizes.len() as u8, dtype as u8]);
        let (own, place) = place.unzip();
        for (position, value) in values.iter().enumerate() {
            match value {
                _ if own == Some(position) => key.extend([PLACE, 0]),
                Value::Tensor(tensor, _) => {
                    key.extend([tensor.sizes().len() as u8, stretched(tensor.sizes(), sizes)]);
                    inputs.push(&**tensor);
                }
                Value::Number(number) => {
                    key.extend([NUMBER, 0]);
                    arguments.push(*number);
                }
            }
        }
        let call = Call {
            name: self.name(),
            key: key.clone(),
            inputs: &inputs,
            place,
            arguments: &arguments,
        };
        call.run(|recipe: &mut Recipe| {
            let indices = recipe.axes(sizes.len());
            let (target, mut tensors, mut numbers) = (
                Access::whole(inputs.len(), indices.iter().copied()),
                0..,
                0..,
            );
            let operand = |form: &[u8]| match form[0] {
                PLACE => Expr::Read(target.clone()),
                NUMBER => Expr::Number(numbers.next().expect("the range is endless")),
                rank => {
                    let tensor = tensors.next().expect("the range is endless");
                    Expr::Read(Access {
                        tensor,
                        subscripts: subscripts(rank.into(), form[1], &indices),
                    })
                }
            };
            let operands = key[2..].chunks(2).map(operand).collect();
            let value = match self {
                Self::Op(op) => Expr::Call(op, operands),
                Self::Formula(_, formula) => formula(operands),
            };
            match own {
                Some(_) => recipe.write(target, Mode::Assign, value),
                None => recipe.result(whole(&indices), value.cast(dtype)),
            }
        })
    }
}
