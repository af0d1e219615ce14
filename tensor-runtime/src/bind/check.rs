//! Settles a plan's checks by sizes where it can, and words their errors.

use super::frame::Frame;
use crate::{Error, ErrorKind, launch::Verdict};
use indicial_ir::{
    Atom, DType, Int, Role, Subscript, TensorId, Term,
    plan::{Check, Fault},
};
use std::{collections::BTreeSet, sync::Arc};

/// What sizes alone say of a check.
pub enum Finding {
    Passes,
    Fails(Error),
    /// A probe must find the least and the greatest value.
    Depends(Verdict),
}

pub fn examine(frame: &Frame, check: &Check, has_probe: bool) -> Finding {
    if frame.volume(&check.scope) == 0 {
        return Finding::Passes;
    }
    let size = frame.int(&check.limit);
    if check
        .position
        .as_ref()
        .is_some_and(|position| frame.fits(position, size.max(0) as usize))
    {
        return Finding::Passes;
    }
    if check
        .position
        .as_ref()
        .and_then(|it| most_looked_up(frame, it))
        .is_some_and(|most| most < size)
    {
        return Finding::Passes;
    }
    let limit = i128::from(size);
    let outlier = move |(low, high): (i128, i128)| {
        (low < 0).then_some(low).or((high >= limit).then_some(high))
    };
    let error = wording(frame, check, limit);
    if has_probe {
        let verdict = move |[low, high]: [i64; 2]| {
            outlier((low.into(), high.into()))
                .map(&error)
                .map_or(Ok(()), Err)
        };
        return Finding::Depends(Arc::new(verdict));
    }
    let found = check
        .position
        .as_ref()
        .and_then(|position| outlier(frame.span(position)));
    Finding::Fails(error(found.unwrap_or(limit)))
}

/// The tensor whose elements a position is, if it is nothing more.
fn looked_up(position: &Subscript) -> Option<TensorId> {
    match position.terms() {
        [
            Term {
                factor: Int::Literal(1),
                atom: Atom::Lookup(access),
            },
        ] => Some(access.tensor),
        _ => None,
    }
}

/// The buffer of the input whose elements the checked values are.
pub fn source(frame: &Frame, check: &Check) -> Option<usize> {
    let tensor = looked_up(check.position.as_ref()?)?;
    let is_input = frame.plan.program.tensors[tensor].role == Role::Input;
    is_input.then(|| frame.origin(tensor).buffer as usize)
}

/// The greatest value of a position that is just a short unsigned integer of some tensor.
fn most_looked_up(frame: &Frame, position: &Subscript) -> Option<i64> {
    match frame.dtype(looked_up(position)?) {
        DType::U8 => Some(u8::MAX.into()),
        DType::U16 => Some(u16::MAX.into()),
        _ => None,
    }
}

/// The error for a value that fails the check.
fn wording(
    frame: &Frame,
    check: &Check,
    limit: i128,
) -> impl Fn(i128) -> Error + Send + Sync + use<> {
    let ranges = |indices: &mut dyn Iterator<Item = &usize>| {
        let range = |&index: &usize| {
            format!(
                "`{}` < {}",
                frame.plan.program.indices[index].name,
                frame.size(index)
            )
        };
        indices.map(range).collect::<Vec<_>>().join(", ")
    };
    let (kind, message) = match &check.fault {
        Fault::OutOfRange { tensor, axis } => {
            let mut indices = BTreeSet::new();
            check
                .position
                .iter()
                .for_each(|position| position.collect_indices(&mut indices));
            let lookup = check
                .position
                .iter()
                .flat_map(Subscript::terms)
                .find_map(|term| match &term.atom {
                    Atom::Lookup(access) => Some(access.tensor),
                    _ => None,
                });
            let origin = match lookup {
                Some(lookup) => format!(" (read from `{}`)", frame.name(lookup)),
                None if indices.is_empty() => String::new(),
                None => format!(" (with {})", ranges(&mut indices.iter())),
            };
            let name = frame.name(*tensor);
            let rest = format!(
                "{origin} is out of range for axis {axis} of `{name}`, whose size is {limit}"
            );
            (ErrorKind::OutOfRange, rest)
        }
        Fault::Overflow { tensor } => (
            ErrorKind::Shape,
            format!(
                "a subscript of `{}` overflows `i64` with a position that it reads",
                frame.name(*tensor)
            ),
        ),
        Fault::DivisionByZero { target } => (
            ErrorKind::DivisionByZero,
            format!(
                "integer division by zero while computing `{}`",
                frame.name(*target)
            ),
        ),
        Fault::Disorder { .. } => (ErrorKind::Shape, String::new()),
        Fault::Empty { reducer, indices } => (
            ErrorKind::Shape,
            format!(
                "`{}` over an empty range: {}",
                reducer.name(),
                ranges(&mut indices.iter())
            ),
        ),
    };
    let edges = if let Fault::Disorder { edges } = check.fault {
        Some(frame.shape(edges)[0] as i128)
    } else {
        None
    };
    move |value| match kind {
        _ if let Some(at) = edges.map(|len| value + len) => Error::new(
            kind,
            format!(
                "the edges are out of order at positions {at} and {}",
                at + 1
            ),
        ),
        ErrorKind::OutOfRange => Error::new(kind, format!("position {value}{message}")),
        _ => Error::new(kind, message.clone()),
    }
}
