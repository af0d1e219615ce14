//! Runs a plan's checks and words their errors.

use super::Frame;
use crate::{Error, ErrorKind, Result};
use indicial_ir::{
    Atom, Subscript,
    plan::{Check, Fault, Pass},
};
use std::collections::BTreeSet;

pub fn run(
    frame: &mut Frame,
    check: &Check,
    probe: Option<&Pass>,
    run_probe: impl FnOnce(&mut Frame) -> Result<()>,
) -> Result<()> {
    if frame.volume(&check.scope) == 0 {
        return Ok(());
    }
    let limit = i128::from(frame.sizes.int(&check.limit));
    let outlier =
        move |(low, high): (i128, i128)| (low < 0).then_some(low).or((high >= limit).then_some(high));
    let mut found =
        check.position.as_ref().map_or(Some(limit), |position| outlier(frame.sizes.span(position)));
    if let (Some(_), Some(probe)) = (found, probe) {
        run_probe(frame)?;
        let extremes = [0, 1].map(|sink| frame.tensor(probe.sinks[sink].access.tensor));
        if let Some(gpu) = frame.device.gpu().filter(|gpu| gpu.is_capturing()) {
            let error = wording(frame, check, limit);
            let verdict = move |[low, high]: [i64; 2]| {
                outlier((low.into(), high.into())).map(&error).map_or(Ok(()), Err)
            };
            gpu.check_on_replay(extremes.map(Clone::clone), Box::new(verdict));
            return Ok(());
        }
        found = outlier((extremes[0].to_vec::<i64>()?[0].into(), extremes[1].to_vec::<i64>()?[0].into()));
    }
    found.map_or(Ok(()), |value| Err(wording(frame, check, limit)(value)))
}

/// The error for a value that fails the check.
#[cold]
fn wording(frame: &Frame, check: &Check, limit: i128) -> impl Fn(i128) -> Error + Send + Sync + use<> {
    let ranges = |indices: &mut dyn Iterator<Item = &usize>| {
        let range =
            |&index: &usize| format!("`{}` < {}", frame.plan.program.indices[index].name, frame.size(index));
        indices.map(range).collect::<Vec<_>>().join(", ")
    };
    let (kind, message) = match &check.fault {
        Fault::OutOfRange { tensor, axis } => {
            let mut indices = BTreeSet::new();
            check.position.iter().for_each(|position| position.collect_indices(&mut indices));
            let lookup = check.position.iter().flat_map(Subscript::terms).find_map(|term| match &term.atom {
                Atom::Lookup(access) => Some(access.tensor),
                _ => None,
            });
            let origin = match lookup {
                Some(lookup) => format!(" (read from `{}`)", frame.name(lookup)),
                None if indices.is_empty() => String::new(),
                None => format!(" (with {})", ranges(&mut indices.iter())),
            };
            let name = frame.name(*tensor);
            let rest = format!("{origin} is out of range for axis {axis} of `{name}`, whose size is {limit}");
            (ErrorKind::OutOfRange, rest)
        }
        Fault::DivisionByZero { target } => (
            ErrorKind::DivisionByZero,
            format!("integer division by zero while computing `{}`", frame.name(*target)),
        ),
        Fault::Empty { reducer, indices } => (
            ErrorKind::Shape,
            format!("`{}` over an empty range: {}", reducer.name(), ranges(&mut indices.iter())),
        ),
    };
    move |value| match kind {
        ErrorKind::OutOfRange => Error::new(kind, format!("position {value}{message}")),
        _ => Error::new(kind, message.clone()),
    }
}
