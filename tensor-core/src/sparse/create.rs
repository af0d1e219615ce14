//! Makes sparse matrices from parts, from dense ones and at random.

use super::{
    entries::{Entries, picked},
    pattern::{ENTRIES, Key, Pattern, indices, reserved},
};
use crate::{
    Element, Error, ErrorKind, Result, Rng, fallible,
    layout::Layout,
    ops::{reshape::reshape, shape_error},
    raw::RawTensor,
};
use std::sync::Arc;

impl Entries {
    pub fn of_coordinates(
        sizes: [usize; 2],
        rows: impl ExactSizeIterator<Item = i64>,
        columns: impl ExactSizeIterator<Item = i64>,
        values: &RawTensor,
    ) -> Result<Self> {
        one_each(rows.len(), "row indices", values)?;
        one_each(columns.len(), "column indices", values)?;
        Self::of_positions(sizes, rows.zip(columns).map(Into::into), values)
    }

    /// Takes compressed rows if `axis` is 0, and compressed columns if it is 1.
    pub fn of_compressed(
        sizes: [usize; 2],
        axis: usize,
        pointers: &[i64],
        others: impl ExactSizeIterator<Item = i64>,
        values: &RawTensor,
    ) -> Result<Self> {
        one_each(
            others.len(),
            ["column indices", "row indices"][axis],
            values,
        )?;
        let own = expand_pointers(pointers, ["row", "column"][axis], sizes[axis], others.len())?;
        let positions = own.zip(others).map(|(own, other)| {
            if axis == 0 {
                [own, other]
            } else {
                [other, own]
            }
        });
        Self::of_positions(sizes, positions, values)
    }

    /// Stores the elements that are not zero, or the rows that have one.
    pub fn of_dense<E: Element>(dense: &RawTensor, by_rows: bool) -> Result<Self> {
        let (&[height, width], all) = (dense.sizes(), dense.to_vec::<E>()?) else {
            unreachable!("a matrix has two axes");
        };
        let (items, pattern_width, item_len) = match by_rows {
            true => (dense.clone(), 1, width.max(1)),
            false => (reshape(dense, &[all.len()], true)?, width, 1),
        };
        let is_stored = |item: &[E]| item.iter().any(|&element| element != E::default());
        let stored = (0..)
            .zip(all.chunks(item_len))
            .filter(|(_, item)| is_stored(item));
        let keys: Vec<Key> = fallible::collected(stored.map(|(key, _)| key), ENTRIES)?;
        let sources = indices(keys.len(), all.len(), keys.iter().map(|&key| key as usize))?;
        Ok(Self::new(
            Pattern::of_keys([height, pattern_width], &keys)?,
            picked(&items, &sources)?,
        ))
    }
}

pub fn one_each(count: usize, what: &str, values: &RawTensor) -> Result<()> {
    match values.sizes()[0] {
        len if len == count => Ok(()),
        len => shape_error(format!("there are {count} {what}, but values for {len}")),
    }
}

/// Checks the pointers of `size` rows or columns, and tells which of those each of `count` entries is in.
pub fn expand_pointers(
    pointers: &[i64],
    name: &str,
    size: usize,
    count: usize,
) -> Result<impl ExactSizeIterator<Item = i64>> {
    if pointers.len().checked_sub(1) != Some(size) {
        let (needed, given) = (size as u128 + 1, pointers.len());
        return shape_error(format!(
            "{size} {name}s need {needed} {name} pointers, but there are {given}"
        ));
    }
    let refuse = |fault| {
        Err(Error::new(
            ErrorKind::OutOfRange,
            format!("the {name} pointers {fault}"),
        ))
    };
    if let Some(at) = pointers.windows(2).position(|pair| pair[0] > pair[1]) {
        return refuse(format!(
            "fall from {} to {} at {name} {at}",
            pointers[at],
            pointers[at + 1]
        ));
    }
    if (pointers[0], pointers[size]) != (0, count as i64) {
        return refuse(format!(
            "run from {} to {}, not from 0 to {count}",
            pointers[0], pointers[size]
        ));
    }
    let mut own = 0;
    Ok((0..count).map(move |entry| {
        while pointers[own + 1] <= entry as i64 {
            own += 1;
        }
        own as i64
    }))
}

impl Pattern {
    /// This share of all positions, rounded to a whole number. Every such set is as likely as any other.
    pub fn random(sizes: [usize; 2], density: f64, rng: &mut Rng) -> Result<Arc<Self>> {
        if !(0.0..=1.0).contains(&density) {
            return Err(Error::new(
                ErrorKind::OutOfRange,
                format!("a density is from 0 to 1, not {density}"),
            ));
        }
        let all = Layout::row_major(&sizes)?.len();
        let count = all.min((density * all as f64).round() as usize);
        if count <= all / 2 {
            return Self::of_keys(sizes, &distinct(count, all, rng)?);
        }
        // Near the end, most draws would repeat an earlier one. So the gaps are drawn instead.
        let (mut keys, mut gaps) = (
            reserved(count)?,
            distinct(all - count, all, rng)?.into_iter().peekable(),
        );
        keys.extend((0..all as Key).filter(|key| gaps.next_if_eq(key).is_none()));
        Self::of_keys(sizes, &keys)
    }
}

/// `count` different numbers below `bound`, sorted.
fn distinct(count: usize, bound: usize, rng: &mut Rng) -> Result<Vec<Key>> {
    let mut keys = reserved(count)?;
    while keys.len() < count {
        let mut drawn = fallible::collected(
            (keys.len()..count).map(|_| rng.below(bound as Key)),
            ENTRIES,
        )?;
        drawn.sort_unstable();
        merge(&mut keys, drawn);
        keys.dedup();
    }
    Ok(keys)
}

/// Adds sorted keys to sorted keys that have room for them. A stable sort would allocate, and abort if that failed.
fn merge(keys: &mut Vec<Key>, more: Vec<Key>) {
    let mut unmoved = keys.len();
    keys.resize(unmoved + more.len(), 0);
    for (before, &key) in more.iter().enumerate().rev() {
        while unmoved > 0 && keys[unmoved - 1] > key {
            keys[unmoved + before] = keys[unmoved - 1];
            unmoved -= 1;
        }
        keys[unmoved + before] = key;
    }
}
