//! Sorting and searching. Each element becomes an unsigned key that orders as NumPy orders the value.

use crate::{
    settings::Settings,
    simd::lane::{Lane, with_lane},
    threads,
};
use indicial_ir::{DType, Family, TensorId};
use indicial_runtime::{
    Result,
    ambient::isolated,
    bind::Frame,
    launch::{Address, Arguments, Launch},
};
use rayon::slice::ParallelSliceMut;
use std::slice;

/// The elements in one task, and the simple operations that each is worth.
const GRAIN: usize = 4096;
const ELEMENT_WORK: usize = 40;
/// When few elements are wanted, this many are ruled out at a time.
const GROUP: usize = 32;

/// Both zeros are alike, and NaN is last. The key of a type of up to four bytes fits 32 bits.
#[inline(always)]
fn key<T: Lane>(value: T) -> u64 {
    match const { (T::DTYPE.family(), T::DTYPE.size()) } {
        (Family::Float, 8) => {
            let value = value.to::<f64>() + 0.0;
            let flipped = value.to_bits() ^ ((value.to_bits() as i64 >> 63) as u64 | 1 << 63);
            if value.is_nan() { u64::MAX } else { flipped }
        }
        (Family::Float | Family::Half, _) => {
            let value = value.to::<f32>() + 0.0;
            let flipped = value.to_bits() ^ ((value.to_bits() as i32 >> 31) as u32 | 1 << 31);
            (if value.is_nan() { u32::MAX } else { flipped }).into()
        }
        (Family::Signed, 8) => value.to::<i64>() as u64 ^ 1 << 63,
        (Family::Signed, _) => (value.to::<i32>() as u32 ^ 1 << 31).into(),
        (Family::Unsigned | Family::Bool, _) => value.to(),
        (Family::Complex, _) => unreachable!("no lane is complex"),
    }
}

/// A key in the high half and a position in the low one, so that ties keep their order.
trait Entry: Copy + Ord + Send {
    const HALF_MAX: u64;
    fn new(key: u64, position: usize) -> Self;
    fn key(self) -> u64;
    fn position(self) -> i64;
}

macro_rules! entries {
    ($($Whole:ty: $Half:ty),*) => {$(
        impl Entry for $Whole {
            const HALF_MAX: u64 = <$Half>::MAX as u64;

            #[inline(always)]
            fn new(key: u64, position: usize) -> Self {
                Self::from(key) << <$Half>::BITS | position as Self
            }

            #[inline(always)]
            fn key(self) -> u64 {
                (self >> <$Half>::BITS) as u64
            }

            #[inline(always)]
            fn position(self) -> i64 {
                self as $Half as i64
            }
        }
    )*};
}

entries!(u64: u32, u128: u64);

/// A row-major tensor.
#[derive(Clone, Copy)]
struct Flat {
    origin: Address,
    len: usize,
    dtype: DType,
}

impl Flat {
    fn of(frame: &Frame, tensor: TensorId) -> Self {
        Self {
            origin: frame.origin(tensor),
            len: frame.shape(tensor).iter().product(),
            dtype: frame.dtype(tensor),
        }
    }

    /// # Safety
    /// The arguments must be those of its launch, `T` its lane type, and no other thread may write it.
    unsafe fn read<'a, T>(self, arguments: &Arguments<'a>) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { arguments.slice(self.origin, self.len) }
    }

    fn start<T>(self, arguments: &Arguments) -> *mut T {
        arguments.locate(self.origin).pointer().cast()
    }
}

pub fn sort(
    frame: &mut Frame,
    lines: TensorId,
    result: TensorId,
    is_descending: bool,
    settings: Settings,
) {
    let [len, count] = [lines, result].map(|tensor| {
        frame
            .shape(tensor)
            .last()
            .copied()
            .expect("a line has an axis")
    });
    let [lines, result] = [lines, result].map(|tensor| Flat::of(frame, tensor));
    assert!(count <= len && lines.len / len == result.len / count);
    frame.launch(SortLaunch {
        lines,
        result,
        len,
        count,
        is_descending,
        settings,
    });
}

struct SortLaunch {
    lines: Flat,
    result: Flat,
    /// The elements in a line, and how many of them are wanted.
    len: usize,
    count: usize,
    is_descending: bool,
    settings: Settings,
}

impl Launch for SortLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let is_narrow = self.lines.dtype.size() <= 4 && u32::try_from(self.len).is_ok();
        // SAFETY: the caller's promise.
        with_lane!(self.lines.dtype, T => unsafe {
            if is_narrow { self.run_as::<<T as Lane>::Compute, u64>(arguments) } else { self.run_as::<<T as Lane>::Compute, u128>(arguments) }
        })
    }
}

impl SortLaunch {
    unsafe fn run_as<T: Lane, E: Entry>(&self, arguments: &Arguments) -> Result<()> {
        let &Self { len, count, .. } = self;
        let (lines, per_task) = (
            self.lines.len / len,
            self.settings.scaled(GRAIN).div_ceil(len),
        );
        let room = len.min(count.saturating_mul(2).saturating_add(4 * GROUP));
        let work = self
            .settings
            .weighed(lines.saturating_mul(len.saturating_add(room.saturating_mul(ELEMENT_WORK))));
        threads::for_each_task(
            lines.div_ceil(per_task),
            work,
            room.saturating_mul(size_of::<E>()),
            &|task, scratch| {
                // SAFETY: the promise of `run`. The scratch memory is initialised and this task's, as are these lines.
                unsafe {
                    let entries = slice::from_raw_parts_mut(scratch.cast::<E>(), room);
                    let elements = self.lines.read::<T>(arguments);
                    for line in task * per_task..lines.min((task + 1) * per_task) {
                        let sorted =
                            self.first(&elements[line * len..][..len], entries, lines == 1);
                        let out = self.result.start::<i64>(arguments).add(line * count);
                        sorted
                            .iter()
                            .enumerate()
                            .for_each(|(rank, entry)| out.add(rank).write(entry.position()));
                    }
                }
            },
        )
    }

    /// The first `count` entries of a line, in order.
    #[inline]
    fn first<'a, T: Lane, E: Entry>(
        &self,
        line: &[T],
        entries: &'a mut [E],
        is_only_line: bool,
    ) -> &'a [E] {
        let flip = if self.is_descending { E::HALF_MAX } else { 0 };
        let (count, mut held) = (self.count, entries.len());
        let (head, rest) = line.split_at(held);
        entries
            .iter_mut()
            .zip(head)
            .enumerate()
            .for_each(|(at, (entry, &value))| *entry = E::new(key(value) ^ flip, at));
        // A later element counts only if it beats the last of those that are wanted so far.
        let mut bar = 0;
        for (number, group) in rest.chunks(GROUP).enumerate() {
            if held + GROUP > entries.len() {
                bar = entries[..held].select_nth_unstable(count - 1).1.key();
                held = count;
            }
            if group
                .iter()
                .fold(false, |any, &value| any | (key(value) ^ flip < bar))
            {
                for (at, &value) in group.iter().enumerate() {
                    entries[held] = E::new(key(value) ^ flip, head.len() + number * GROUP + at);
                    held += usize::from(key(value) ^ flip < bar);
                }
            }
        }
        if count < held {
            entries[..held].select_nth_unstable(count);
        }
        let wanted = &mut entries[..count];
        if is_only_line && count > self.settings.scaled(4 * GRAIN) {
            isolated(|| wanted.par_sort_unstable());
        } else {
            wanted.sort_unstable();
        }
        wanted
    }
}

/// Whether edges that may fall do.
fn falls<T: Lane>(edges: &[T], may_fall: bool) -> bool {
    may_fall && edges.first().copied().map(key) > edges.last().copied().map(key)
}

pub fn search(
    frame: &mut Frame,
    operands: &[TensorId],
    result: TensorId,
    is_right: bool,
    may_fall: bool,
    settings: Settings,
) {
    let [edges, values, result] =
        [operands[0], operands[1], result].map(|tensor| Flat::of(frame, tensor));
    assert!(edges.dtype == values.dtype && values.len == result.len);
    frame.launch(SearchLaunch {
        edges,
        values,
        result,
        is_right,
        may_fall,
        settings,
    });
}

struct SearchLaunch {
    edges: Flat,
    values: Flat,
    result: Flat,
    is_right: bool,
    may_fall: bool,
    settings: Settings,
}

impl Launch for SearchLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let grain = self.settings.scaled(GRAIN);
        let work = self
            .settings
            .weighed(self.values.len.saturating_mul(ELEMENT_WORK));
        // SAFETY: the caller's promise. Each task writes the results of its own values.
        threads::for_each_task(
            self.values.len.div_ceil(grain),
            work,
            0,
            &|task, _| unsafe {
                let out = self.result.start::<i64>(arguments);
                with_lane!(self.edges.dtype, T => {
                    let (edges, values) = (self.edges.read::<T>(arguments), self.values.read::<T>(arguments));
                    let falls = falls(edges, self.may_fall);
                    for (at, &value) in values.iter().enumerate().skip(task * grain).take(grain) {
                        let is_below = |edge| if self.is_right { key(edge) <= key(value) } else { key(edge) < key(value) };
                        out.add(at).write(edges.partition_point(|&edge| is_below(edge) != falls) as i64);
                    }
                });
            },
        )
    }
}

pub fn disorder(frame: &mut Frame, edges: TensorId, result: TensorId, may_fall: bool) {
    let [edges, result] = [edges, result].map(|tensor| Flat::of(frame, tensor));
    assert_eq!(edges.len, result.len);
    frame.launch(DisorderLaunch {
        edges,
        result,
        may_fall,
    });
}

struct DisorderLaunch {
    edges: Flat,
    result: Flat,
    may_fall: bool,
}

impl Launch for DisorderLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        // SAFETY: the caller's promise; the result has an element for each edge.
        with_lane!(self.edges.dtype, T => unsafe {
            let edges = self.edges.read::<T>(arguments);
            let falls = falls(edges, self.may_fall);
            for (at, &edge) in edges.iter().enumerate() {
                let strays = |&next| if falls { key(edge) < key(next) } else { key(edge) > key(next) };
                let fault = if edges.get(at + 1).is_some_and(strays) { at as i64 - edges.len() as i64 } else { 0 };
                self.result.start::<i64>(arguments).add(at).write(fault);
            }
        });
        Ok(())
    }
}
