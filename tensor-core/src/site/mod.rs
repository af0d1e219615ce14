//! A call, from a program and its operands to a launch list.
//!
//! A [`Site`] holds a program. For each signature it has a [`Specialised`] one, which turns to `reverse` if an operand
//! is tracked, to `sparse` if one is sparse, and to `complex` for complex numbers. Each of those
//! only makes other programs. All of them end in `plain`, which hands dense arrays to the runtime.

mod complex;
mod plain;
mod reverse;
mod shortcuts;
mod sparse;
mod specialised;

pub use crate::raw::Results;
pub(crate) use complex::parts;
pub use specialised::Specialised;

use crate::{
    DType, Element, Error, ErrorKind, Result,
    element::Number,
    error::or_panic,
    raw::{RawTensor, Value},
};
use indicial_cpu::{Body, Hints, Settings};
use indicial_ir::*;
use indicial_runtime::{Made, memo::Memo};
use plain::operands;
use shortcuts::Shortcuts;
use smallvec::SmallVec;
use std::sync::{LazyLock, OnceLock};

/// One of the caller's numbers.
#[derive(Clone, Copy)]
pub struct Argument {
    pub(crate) value: Scalar,
    pub(crate) dtype: DType,
}

impl Argument {
    #[inline]
    pub fn new<N: Number>(number: N) -> Self {
        Self {
            value: number.scalar(),
            dtype: N::Alone::DTYPE,
        }
    }

    /// A number that counts as an `E`, unless it is a `u64` that no other type holds.
    #[inline(always)]
    pub(crate) fn lone<E: Element>(value: Scalar) -> Self {
        match value {
            Scalar::Unsigned(huge) if i64::try_from(huge).is_err() => Self {
                value,
                dtype: DType::U64,
            },
            Scalar::Unsigned(_) => Self {
                value: Scalar::Int(value.to_i64()),
                dtype: E::DTYPE,
            },
            _ => Self {
                value,
                dtype: E::DTYPE,
            },
        }
    }
}

/// Gives the formulas that were compiled into the caller's crate.
pub type Bodies = fn() -> &'static [Body];

pub fn no_bodies() -> &'static [Body] {
    &[]
}

pub struct Site {
    encoded: &'static [u8],
    program: OnceLock<Program>,
    specialised: Memo<(Signature, Settings), Result<Specialised>>,
    shortcuts: Shortcuts,
}

impl Site {
    pub const fn new(encoded: &'static [u8]) -> Self {
        Self {
            encoded,
            program: OnceLock::new(),
            specialised: Memo::new(),
            shortcuts: Shortcuts::new(),
        }
    }

    pub fn of(program: Program) -> Self {
        Self {
            program: program.into(),
            ..Self::new(&[])
        }
    }

    /// Runs a call of `tensor!`, whose inputs may be of any kind.
    #[track_caller]
    pub fn call(
        &'static self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
        bodies: Bodies,
    ) -> Result<Results> {
        if is_deferred(inputs) {
            return self.defer(inputs, places.len(), arguments, bodies);
        }
        let mut results = Results::new();
        self.run_into(inputs, places, arguments, bodies, |result| {
            results.push(result)
        })?;
        Ok(results)
    }

    /// [`Self::call`] in its commonest form, with no places and one result, which it moves about less.
    #[track_caller]
    pub fn call_for_one(
        &'static self,
        inputs: &[&RawTensor],
        arguments: &[Argument],
        bodies: Bodies,
    ) -> RawTensor {
        if let Some(made) = self.shortcuts.run(inputs, &mut [], arguments) {
            return only(or_panic(made));
        }
        if is_deferred(inputs) {
            return or_panic(self.defer(inputs, 0, arguments, bodies)).remove(0);
        }
        or_panic(self.looked_up_value(inputs, arguments, bodies))
    }

    /// Runs a program with no places and one result.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn value(&self, inputs: &[&RawTensor], arguments: &[Argument]) -> Result<RawTensor> {
        match self.shortcut(inputs, &mut [], arguments) {
            Some(made) => made.map(only),
            None => self.looked_up_value(inputs, arguments, no_bodies),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn looked_up_value(
        &self,
        inputs: &[&RawTensor],
        arguments: &[Argument],
        bodies: Bodies,
    ) -> Result<RawTensor> {
        let mut only = None;
        self.look_up_and_run(inputs, &mut [], arguments, bodies, |result| {
            only = Some(result)
        })?;
        Ok(only.expect("the call has a result"))
    }

    #[inline(never)]
    fn shortcut(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Option<Result<Made<'_>>> {
        self.shortcuts.run(inputs, places, arguments)
    }

    #[track_caller]
    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<Results> {
        let mut results = Results::new();
        self.run_into(inputs, places, arguments, no_bodies, |result| {
            results.push(result)
        })?;
        Ok(results)
    }

    /// Hands over the results in order.
    #[inline]
    #[track_caller]
    pub(crate) fn run_into(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
        bodies: Bodies,
        result: impl FnMut(RawTensor),
    ) -> Result<()> {
        match self.shortcut(inputs, places, arguments) {
            Some(made) => made.map(|made| {
                made.into_array()
                    .into_iter()
                    .map(RawTensor::from)
                    .for_each(result)
            }),
            None => self.look_up_and_run(inputs, places, arguments, bodies, result),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn look_up_and_run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
        bodies: Bodies,
        result: impl FnMut(RawTensor),
    ) -> Result<()> {
        let mut numbers = SmallVec::<[Scalar; 16]>::new();
        arguments
            .iter()
            .for_each(|argument| numbers.push(argument.value));
        let specialised = self.specialised(inputs, places, arguments, bodies)?;
        let mut brief = None;
        // SAFETY: it was found for the types and ranks of these operands.
        unsafe {
            specialised.run_into(
                inputs,
                places,
                &numbers,
                |list| brief = list.brief(),
                result,
            )?
        };
        if let Some(list) = brief {
            self.shortcuts.keep(inputs, places, arguments, list);
        }
        Ok(())
    }

    pub(crate) fn program(&self) -> &Program {
        self.program
            .get_or_init(|| Program::from_bytes(self.encoded).expect("the macro's own encoding"))
    }

    #[inline(always)]
    fn specialised(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        arguments: &[Argument],
        bodies: Bodies,
    ) -> Result<&Specialised> {
        let settings = Settings::current();
        let form = |operand: &RawTensor| (operand.dtype(), operand.sizes().len());
        let matches = |(
            Signature {
                operands: forms,
                numbers,
            },
            theirs,
        ): &(Signature, Settings)| {
            *theirs == settings
                && (forms.len(), numbers.len()) == (inputs.len() + places.len(), arguments.len())
                && inputs
                    .iter()
                    .zip(forms)
                    .all(|(input, known)| form(input) == *known)
                && places
                    .iter()
                    .zip(&forms[inputs.len()..])
                    .all(|(place, known)| form(place) == *known)
                && arguments
                    .iter()
                    .zip(numbers)
                    .all(|(argument, known)| argument.dtype == *known)
        };
        let make = || {
            let numbers = arguments.iter().map(|argument| argument.dtype).collect();
            let signature = Signature {
                operands: operands(inputs, places).map(form).collect(),
                numbers,
            };
            let typed = verify(self.program()).and_then(|()| elaborate(self.program(), &signature));
            let typed = typed.map_err(|message| Error::new(ErrorKind::Shape, message));
            (
                (signature, settings),
                typed.map(|typed| {
                    Specialised::new(
                        typed,
                        Hints {
                            bodies: bodies(),
                            settings,
                        },
                    )
                }),
            )
        };
        self.specialised
            .find(matches, make)
            .as_ref()
            .map_err(Error::clone)
    }

    /// Adds the call to the graph that some of its inputs belong to.
    #[cold]
    fn defer(
        &'static self,
        inputs: &[&RawTensor],
        places: usize,
        arguments: &[Argument],
        bodies: Bodies,
    ) -> Result<Results> {
        let program = self.program();
        let name = |tensor: TensorId| program.tensors[tensor].name.as_str();
        if let Some(place) = program.operands().nth(inputs.len()).filter(|_| places > 0) {
            let message = format!(
                "a graph runs later, so it cannot write to `{}`",
                name(place)
            );
            return Err(Error::new(ErrorKind::Graph, message));
        }
        let node = inputs.iter().find_map(|input| {
            if let Value::Deferred(_, node) = &input.value {
                Some(node)
            } else {
                None
            }
        });
        let names: Vec<_> = program.results.iter().copied().map(name).collect();
        let arguments = arguments.to_vec();
        let run = move |inputs: &[RawTensor]| {
            self.call(&Vec::from_iter(inputs), &mut [], &arguments, bodies)
        };
        node.expect("an input is deferred").defer(
            format!("tensor!({})", names.join(", ")),
            inputs,
            names.len(),
            Box::new(run),
        )
    }
}

#[inline(always)]
fn only(made: Made) -> RawTensor {
    made.into_array().expect("the call has a result").into()
}

#[inline(always)]
fn is_deferred(inputs: &[&RawTensor]) -> bool {
    inputs
        .iter()
        .any(|input| matches!(input.value, Value::Deferred(..)))
}

/// A row-major copy in new storage, converted to `dtype`.
#[track_caller]
pub fn copy(tensor: &RawTensor, dtype: DType) -> Result<RawTensor> {
    static SITES: LazyLock<[Site; DType::ALL.len()]> =
        LazyLock::new(|| DType::ALL.map(|dtype| Site::of(Program::copy(dtype))));
    Ok(SITES[dtype as usize]
        .run(&[tensor], &mut [], &[])?
        .remove(0))
}

/// The tensor as `dtype`. It copies only if that is another type.
#[track_caller]
pub fn cast(tensor: &RawTensor, dtype: DType) -> Result<RawTensor> {
    if tensor.dtype() == dtype {
        Ok(tensor.clone())
    } else {
        copy(tensor, dtype)
    }
}
