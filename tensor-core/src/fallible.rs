//! Vectors whose length the caller's data decides. `Vec` itself would abort the process if memory ran out.

use crate::{Error, ErrorKind, Result};

/// An empty vector with room for `count` items. `what` names them in the error.
pub fn reserved<T>(count: usize, what: &str) -> Result<Vec<T>> {
    let mut all = Vec::new();
    all.try_reserve_exact(count)
        .map_err(|_| shortage::<T>(count, what))?;
    Ok(all)
}

pub fn push<T>(all: &mut Vec<T>, item: T, what: &str) -> Result<()> {
    all.try_reserve(1)
        .map_err(|_| shortage::<T>(all.len().saturating_mul(2), what))?;
    all.push(item);
    Ok(())
}

pub fn collected<T>(items: impl IntoIterator<Item = T>, what: &str) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let promised = items.size_hint().0;
    let mut all = reserved(promised, what)?;
    all.extend(items.by_ref().take(promised));
    items.try_for_each(|item| push(&mut all, item, what))?;
    Ok(all)
}

#[cold]
fn shortage<T>(count: usize, what: &str) -> Error {
    let bytes = count as u128 * size_of::<T>() as u128;
    Error::new(
        ErrorKind::OutOfMemory,
        format!("cannot allocate {bytes} bytes for {count} {what}"),
    )
}
