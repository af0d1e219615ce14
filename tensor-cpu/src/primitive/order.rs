//! Sorting and searching. Each element becomes an unsigned key that orders as NumPy orders the value.

use crate::{
    settings::Settings,
    simd::{
        Isa,
        isa::{vectorised, with_target},
        lane::{Lane, with_lane},
    },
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

/// Lines of up to this many elements are sorted without a branch.
const FEW: usize = 8;
/// Lines of this many short keys are sorted by their digits, unless one line has more threads than these.
const LEAST_RADIX: usize = 512;
const MOST_RADIX_THREADS: usize = 4;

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
        (Family::Complex | Family::Blocks, _) => unreachable!("no lane has such a type"),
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
        // Comparisons cost more for each element the longer a line is, but many threads can share them.
        let is_shared = lines == 1 && threads::useful_threads(usize::MAX) > MOST_RADIX_THREADS;
        let by_digits = E::HALF_MAX == u32::MAX.into()
            && count == len
            && len >= self.settings.scaled(LEAST_RADIX)
            && !is_shared;
        let spare = if by_digits { count } else { 0 };
        let work = self
            .settings
            .weighed(lines.saturating_mul(len.saturating_add(room.saturating_mul(ELEMENT_WORK))));
        threads::for_each_task(
            lines.div_ceil(per_task),
            work,
            room.saturating_add(spare).saturating_mul(size_of::<E>()),
            &|task, scratch| {
                // SAFETY: the promise of `run`. The scratch memory is initialised and this task's, as are these lines.
                unsafe {
                    let (entries, spare) =
                        slice::from_raw_parts_mut(scratch.cast::<E>(), room + spare)
                            .split_at_mut(room);
                    let elements = self.lines.read::<T>(arguments);
                    for line in task * per_task..lines.min((task + 1) * per_task) {
                        let sorted = self.first(&elements[line * len..][..len], entries);
                        match count {
                            _ if by_digits => sort_by_digits(sorted, spare),
                            ..=FEW => sort_few(sorted),
                            _ if lines == 1 && count > self.settings.scaled(4 * GRAIN) => {
                                isolated(|| sorted.par_sort_unstable())
                            }
                            _ => sorted.sort_unstable(),
                        }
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

    /// The first `count` entries of a line, in any order unless they are all.
    #[inline]
    fn first<'a, T: Lane, E: Entry>(&self, line: &[T], entries: &'a mut [E]) -> &'a mut [E] {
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
            if has_below(group, flip, bar, self.settings.isa) {
                for (at, &value) in group.iter().enumerate() {
                    entries[held] = E::new(key(value) ^ flip, head.len() + number * GROUP + at);
                    held += usize::from(key(value) ^ flip < bar);
                }
            }
        }
        if count < held {
            entries[..held].select_nth_unstable(count);
        }
        &mut entries[..count]
    }
}

/// Whether some element's key, with these bits flipped, is below the bar.
#[inline]
fn has_below<T: Lane>(group: &[T], flip: u64, bar: u64, isa: Isa) -> bool {
    let Ok(group) = <&[T; GROUP]>::try_from(group) else {
        return true;
    };
    // SAFETY: the CPU has every `Isa`.
    with_target!(isa, S => unsafe {
        vectorised!(S, match size_of::<T>() <= 4 && bar <= u32::MAX.into() && flip <= u32::MAX.into() {
            true => group.iter().fold(false, |any, &it| any | ((key(it) ^ flip) as u32).lt(&(bar as u32))),
            false => group.iter().fold(false, |any, &it| any | (key(it) ^ flip < bar)),
        })
    })
}

/// An insertion sort that always goes all the way.
#[inline]
fn sort_few<E: Entry>(entries: &mut [E]) {
    for end in 1..entries.len() {
        for at in (0..end).rev() {
            let (first, second) = (entries[at], entries[at + 1]);
            (entries[at], entries[at + 1]) = (first.min(second), first.max(second));
        }
    }
}

/// A stable sort of keys of 32 bits, a byte at a time from the lowest on. `spare` is as long as `entries`.
fn sort_by_digits<E: Entry>(entries: &mut [E], spare: &mut [E]) {
    let digit = |entry: E, place: usize| usize::from((entry.key() >> (8 * place)) as u8);
    let mut counts = [[0usize; 256]; 4];
    for &entry in &*entries {
        (0..4).for_each(|place| counts[place][digit(entry, place)] += 1);
    }
    let (mut from, mut to, mut is_in_spare) = (entries, spare, false);
    for (place, starts) in counts.iter_mut().enumerate() {
        if starts.contains(&from.len()) {
            continue;
        }
        starts
            .iter_mut()
            .fold(0, |start, count| start + std::mem::replace(count, start));
        for &entry in &*from {
            let next = &mut starts[digit(entry, place)];
            to[*next] = entry;
            *next += 1;
        }
        (from, to, is_in_spare) = (to, from, !is_in_spare);
    }
    if is_in_spare {
        to.copy_from_slice(from);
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
