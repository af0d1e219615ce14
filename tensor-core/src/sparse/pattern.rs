//! Which positions of a matrix are stored.

use crate::{DType, Device, Result, fallible, layout::Layout, ops::range_error, raw::RawTensor};
use indicial_runtime::ambient::isolated;
use rayon::slice::ParallelSliceMut;
use std::{
    ops::Range,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

/// Distinct positions in row-major order, on the host.
///
/// The kernels rely on these invariants: every index is within `sizes`, and the row pointers rise from 0 to
/// the number of entries. At least one of the two descriptions of the rows is there. The shorter is made
/// first, so that a matrix with few entries is small however many rows it has.
pub struct Pattern {
    sizes: [usize; 2],
    columns: RawTensor,
    rows: OnceLock<RawTensor>,
    pointers: OnceLock<RawTensor>,
    /// With the place here of each of its entries.
    transposed: OnceLock<(Arc<Pattern>, RawTensor)>,
    /// The indices on each other device that has needed them.
    copies: Mutex<Vec<(Device, [RawTensor; 2])>>,
}

/// How values that came with some positions become those of the pattern of these positions.
pub enum Arrangement {
    InOrder,
    /// Each entry's place among the given ones.
    Gather(RawTensor),
    /// Each given entry's place in the pattern, where some coincide.
    Scatter(RawTensor),
}

/// A position as one number, which sorts in row-major order.
pub type Key = u64;

impl Pattern {
    /// Takes positions in any order, repeated or not.
    pub fn of_positions(
        sizes: [usize; 2],
        positions: impl Iterator<Item = [i64; 2]>,
    ) -> Result<(Arc<Self>, Arrangement)> {
        Layout::row_major(&sizes)?;
        let mut keys = reserved(positions.size_hint().0)?;
        for (number, position) in positions.enumerate() {
            if let Some(axis) =
                (0..2).find(|&axis| !(0..sizes[axis] as i64).contains(&position[axis]))
            {
                let (name, index, size) = (["row", "column"][axis], position[axis], sizes[axis]);
                return range_error(format!(
                    "entry {number} is in {name} {index}, outside 0..{size}"
                ));
            }
            fallible::push(
                &mut keys,
                position[0] as Key * sizes[1] as Key + position[1] as Key,
                ENTRIES,
            )?;
        }
        if keys.is_sorted_by(|earlier, later| earlier < later) {
            return Ok((Self::of_keys(sizes, &keys)?, Arrangement::InOrder));
        }

        let mut numbered = reserved(keys.len())?;
        numbered.extend(keys.drain(..).zip(0usize..));
        // Even a short parallel sort would start the pool.
        if numbered.len() < 1 << 16 {
            numbered.sort_unstable();
        } else {
            isolated(|| numbered.par_sort_unstable());
        }
        let runs = || numbered.chunk_by(|earlier, later| earlier.0 == later.0);
        keys.extend(runs().map(|run| run[0].0));
        let count = numbered.len();
        let placement = if keys.len() == count {
            Arrangement::Gather(indices(
                count,
                count,
                numbered.iter().map(|&(_, source)| source),
            )?)
        } else {
            let mut places = fallible::collected(std::iter::repeat_n(0, count), ENTRIES)?;
            for (place, run) in runs().enumerate() {
                run.iter().for_each(|&(_, source)| places[source] = place);
            }
            Arrangement::Scatter(indices(count, count, places.into_iter())?)
        };
        Ok((Self::of_keys(sizes, &keys)?, placement))
    }

    /// Takes keys that rise strictly and lie within the sizes.
    pub fn of_keys(sizes: [usize; 2], keys: &[Key]) -> Result<Arc<Self>> {
        let (count, width) = (keys.len(), sizes[1] as Key);
        assert!(
            keys.is_sorted()
                && keys
                    .last()
                    .is_none_or(|&last| last / width < sizes[0] as Key)
        );
        let pattern = Self {
            sizes,
            columns: indices(
                count,
                sizes[1],
                keys.iter().map(|key| (key % width) as usize),
            )?,
            rows: OnceLock::new(),
            pointers: OnceLock::new(),
            transposed: OnceLock::new(),
            copies: Mutex::default(),
        };
        let rows = keys.iter().map(|key| (key / width) as usize);
        if sizes[0] < count {
            cached(&pattern.pointers, || pointers_of(sizes[0], rows))?;
        } else {
            cached(&pattern.rows, || indices(count, sizes[0], rows))?;
        }
        Ok(pattern.into())
    }

    pub fn sizes(&self) -> [usize; 2] {
        self.sizes
    }

    pub fn len(&self) -> usize {
        self.columns.sizes()[0]
    }

    /// The types of the rows, of the columns, and of places among the entries.
    pub fn index_types(&self) -> [DType; 3] {
        [self.sizes[0], self.sizes[1], self.len()].map(index_type)
    }

    /// Each entry's column, as `i32` if every column fits and else as `i64`.
    pub fn columns(&self) -> &RawTensor {
        &self.columns
    }

    /// Each entry's row, as `i32` if every row fits and else as `i64`.
    pub fn rows(&self) -> Result<&RawTensor> {
        cached(&self.rows, || {
            indices(
                self.len(),
                self.sizes[0],
                self.positions().map(|[row, _]| row as usize),
            )
        })
    }

    /// Where each row's entries start, and then their number, as `i64`.
    pub fn pointers(&self) -> Result<&RawTensor> {
        cached(&self.pointers, || {
            pointers_of(self.sizes[0], self.positions().map(|[row, _]| row as usize))
        })
    }

    /// The rows and the columns of the entries, on a device.
    pub fn indices_on(&self, device: &Device) -> Result<[RawTensor; 2]> {
        let [rows, columns] = [self.rows()?, &self.columns];
        if device.is_cpu() {
            return Ok([rows.clone(), columns.clone()]);
        }
        let mut copies = self.copies.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, copy)) = copies.iter().find(|(known, _)| known == device) {
            return Ok(copy.clone());
        }
        let copy = [rows.to(device)?, columns.to(device)?];
        copies.push((device.clone(), copy.clone()));
        Ok(copy)
    }

    pub fn positions(&self) -> impl Iterator<Item = [i64; 2]> {
        self.positions_of(0..self.len())
    }

    pub fn positions_of(&self, entries: Range<usize>) -> impl Iterator<Item = [i64; 2]> {
        let (rows, columns, mut row) = (self.row_source(), Indices::of(&self.columns), 0);
        if let RowSource::Pointers(pointers) = rows {
            row = pointers.partition_point(|&start| start <= entries.start as i64) - 1;
        }
        entries.map(move |entry| match rows {
            RowSource::Indices(rows) => [rows.get(entry), columns.get(entry)],
            RowSource::Pointers(pointers) => {
                while pointers[row + 1] <= entry as i64 {
                    row += 1;
                }
                [row as i64, columns.get(entry)]
            }
        })
    }

    fn row_source(&self) -> RowSource<'_> {
        match self.rows.get() {
            Some(rows) => RowSource::Indices(Indices::of(rows)),
            None => RowSource::Pointers(
                self.pointers
                    .get()
                    .and_then(RawTensor::as_slice)
                    .expect("the rows are described"),
            ),
        }
    }

    /// The entries of some rows, which the matrix has.
    pub fn entries_of(&self, rows: Range<usize>) -> Range<usize> {
        let start = |row: usize| match self.row_source() {
            RowSource::Indices(all) => all.first_from(0..self.len(), row),
            RowSource::Pointers(pointers) => pointers[row] as usize,
        };
        start(rows.start)..start(rows.end)
    }

    /// The entry at a position within the sizes, if there is one.
    pub fn find(&self, [row, column]: [usize; 2]) -> Option<usize> {
        let (entries, columns) = (self.entries_of(row..row + 1), Indices::of(&self.columns));
        let entry = columns.first_from(entries.clone(), column);
        (entry < entries.end && columns.get(entry) == column as i64).then_some(entry)
    }

    /// The pattern of the transpose, and the place here of each of its entries. Both are kept.
    pub fn transposed(&self) -> Result<&(Arc<Self>, RawTensor)> {
        cached(&self.transposed, || {
            let flipped = self.positions().map(|[row, column]| [column, row]);
            Ok(
                match Self::of_positions([self.sizes[1], self.sizes[0]], flipped)? {
                    (pattern, Arrangement::Gather(sources)) => (pattern, sources),
                    (pattern, _) => (pattern, indices(self.len(), self.len(), 0..)?),
                },
            )
        })
    }
}

#[derive(Clone, Copy)]
enum RowSource<'a> {
    Indices(Indices<'a>),
    Pointers(&'a [i64]),
}

#[derive(Clone, Copy)]
enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Indices<'a> {
    fn of(tensor: &'a RawTensor) -> Self {
        let found = match tensor.dtype() {
            DType::I32 => tensor.as_slice().map(Self::Narrow),
            _ => tensor.as_slice().map(Self::Wide),
        };
        found.expect("a pattern's indices are adjacent, on the host")
    }

    #[inline]
    fn get(self, entry: usize) -> i64 {
        match self {
            Self::Narrow(all) => all[entry].into(),
            Self::Wide(all) => all[entry],
        }
    }

    /// The first of some sorted entries whose index is `least` or more.
    fn first_from(self, entries: Range<usize>, least: usize) -> usize {
        entries.start
            + match self {
                Self::Narrow(all) => {
                    all[entries].partition_point(|&index| (index as usize) < least)
                }
                Self::Wide(all) => all[entries].partition_point(|&index| (index as usize) < least),
            }
    }
}

/// The narrowest type that holds any index below `bound`.
fn index_type(bound: usize) -> DType {
    if i32::try_from(bound).is_ok() {
        DType::I32
    } else {
        DType::I64
    }
}

/// The first `count` of some indices below `bound`.
pub fn indices(
    count: usize,
    bound: usize,
    mut all: impl Iterator<Item = usize>,
) -> Result<RawTensor> {
    let mut next = || {
        all.next()
            .expect("there are as many indices as were announced")
    };
    match index_type(bound) {
        DType::I32 => RawTensor::generate(&[count], || next() as i32),
        _ => RawTensor::generate(&[count], || next() as i64),
    }
}

fn pointers_of(height: usize, rows: impl Iterator<Item = usize>) -> Result<RawTensor> {
    let (mut rows, mut row, mut passed) = (rows.peekable(), 0, 0i64);
    RawTensor::generate(&[height + 1], || {
        while rows.next_if(|&next| next < row).is_some() {
            passed += 1;
        }
        row += 1;
        passed
    })
}

/// What the error calls the items of a vector that memory is too short for.
pub const ENTRIES: &str = "sparse entries";

/// An empty vector with room for `count` entries.
pub fn reserved<T>(count: usize) -> Result<Vec<T>> {
    fallible::reserved(count, ENTRIES)
}

/// Holds no lock while `make` runs, because that may wait for the pool, whose jobs may come here too.
pub fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
