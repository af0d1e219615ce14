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
    let outlier = |(low, high): (i128, i128)| (low < 0).then_some(low).or((high >= limit).then_some(high));
    let mut found =
        check.position.as_ref().map_or(Some(limit), |position| outlier(frame.sizes.span(position)));
    if let (Some(_), Some(probe)) = (found, probe) {
        run_probe(frame)?;
        let extreme = |sink: usize| frame.tensor(probe.sinks[sink].access.tensor).to_vec::<i64>();
        found = outlier((extreme(0)?[0].into(), extreme(1)?[0].into()));
    }
    found.map_or(Ok(()), |value| Err(error(frame, check, value, limit)))
}

#[cold]
fn error(frame: &Frame, check: &Check, value: i128, limit: i128) -> Error {
    let ranges = |indices: &mut dyn Iterator<Item = &usize>| {
        let range =
            |&index: &usize| format!("`{}` < {}", frame.plan.program.indices[index].name, frame.size(index));
        indices.map(range).collect::<Vec<_>>().join(", ")
    };
    match &check.fault {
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
            let message = format!(
                "position {value}{origin} is out of range for axis {axis} of `{name}`, whose size is {limit}"
            );
            Error::new(ErrorKind::OutOfRange, message)
        }
        Fault::DivisionByZero { target } => Error::new(
            ErrorKind::DivisionByZero,
            format!("integer division by zero while computing `{}`", frame.name(*target)),
        ),
        Fault::Empty { reducer, indices } => Error::new(
            ErrorKind::Shape,
            format!("`{}` over an empty range: {}", reducer.name(), ranges(&mut indices.iter())),
        ),
    }
}
