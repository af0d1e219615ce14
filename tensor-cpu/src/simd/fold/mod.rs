//! Reductions and scans.
//!
//! A sum has three levels: the lanes of one run, a short total in the compute type, and a long total
//! in the widest type. So its error does not grow with its length.

mod segments;

use super::{
    Isa, RUN, array,
    isa::{vectorised, with_target},
    lane::{Lane, convert, with_lane},
    prefetch,
    vector::{MOST_LANES, Target, Vector},
};
use indicial_ir::DType;
use indicial_ir::{
    Op,
    function::{Add, Function, Maximum, Minimum, Mul},
    plan::Fold,
};
use segments::{scan_segments, segments};
use std::mem::MaybeUninit;

/// The runs that a short total takes before it is added to the long one.
const SHORT_TOTAL: usize = 64;
/// Independent accumulators, enough to hide the latency of one step.
const ACCUMULATORS: usize = 32;

/// Adjacent rows that are shorter than this are folded many at a time.
pub const SHORT_ROW: usize = 32;

/// The hardware stops fetching ahead at the end of each page.
const BYTES_AHEAD: usize = 2048;

#[repr(C)]
struct State<T: Lane> {
    short: [T; RUN],
    long: [T::Wide; RUN],
    /// Runs taken since the start. The first defines the short totals, and the first full one the long ones.
    runs: usize,
}

pub const FOLD_STATE_BYTES: usize = size_of::<State<f64>>().next_multiple_of(64);

/// The steps of one kind of reduction. `width` results are computed at a time, at most [`RUN`].
///
/// # Safety
/// `state` must point to [`FOLD_STATE_BYTES`] initialised bytes, aligned for any lane. Other pointers
/// must be valid for as many elements of the compute type as the step takes or gives.
#[derive(Clone, Copy)]
pub struct Folder {
    pub start: unsafe fn(state: *mut u8, width: usize),
    /// Folds `len` lanes into the one result.
    pub across: unsafe fn(state: *mut u8, lanes: *const u8, len: usize),
    /// Folds one lane into each of `width` results.
    pub along: unsafe fn(state: *mut u8, lanes: *const u8, width: usize),
    /// [`Self::along`] for `count` runs that are `pitch` elements apart.
    pub rows: unsafe fn(state: *mut u8, lanes: *const u8, width: usize, pitch: isize, count: usize),
    pub finish: unsafe fn(state: *mut u8, width: usize, out: *mut u8, stride: isize),
    /// What a scan has in place of [`Self::start`].
    pub start_scan: unsafe fn(state: *mut u8, width: usize),
    /// Folds `len` lanes into the one running total, or each into its own, and writes every total.
    pub scan: unsafe fn(
        state: *mut u8,
        lanes: *const u8,
        len: usize,
        is_across: bool,
        out: *mut u8,
        stride: isize,
    ),
    pub segments: Segments,
    pub scan_segments: Segments,
}

/// Does a whole reduction or scan for each `depth` of `len` lanes. The results are `stride` apart.
pub type Segments = unsafe fn(
    state: *mut u8,
    lanes: *const u8,
    len: usize,
    depth: usize,
    out: *mut u8,
    stride: isize,
);

impl Folder {
    pub fn new(fold: Fold, dtype: DType, isa: Isa) -> Self {
        with_target!(isa, S => match dtype {
            DType::F32 => Self::typed::<S, f32>(fold),
            DType::F64 => Self::typed::<S, f64>(fold),
            DType::I32 => Self::typed::<S, i32>(fold),
            DType::I64 => Self::typed::<S, i64>(fold),
            _ => with_lane!(dtype, T => Self::typed::<<S as Target>::Modest, <T as Lane>::Compute>(fold)),
        })
    }

    fn typed<S: Target, T: Lane>(fold: Fold) -> Self {
        match fold {
            Fold::Sum => Self::of::<S, Add, T>(),
            Fold::Prod => Self::of::<S, Mul, T>(),
            Fold::Max => Self::of::<S, Maximum, T>(),
            Fold::Min => Self::of::<S, Minimum, T>(),
        }
    }

    fn of<S: Target, F: Function, T: Lane>() -> Self {
        Self {
            start: start::<F, T>,
            across: across::<S, F, T>,
            along: along::<S, F, T>,
            rows: rows::<S, F, T>,
            finish: finish::<F, T>,
            start_scan: start_scan::<F, T>,
            scan: scan::<F, T>,
            segments: segments::<S, F, T>,
            scan_segments: scan_segments::<F, T>,
        }
    }
}

#[inline(always)]
pub(super) fn combine<F: Function, T: Lane>(a: T, b: T) -> T {
    T::apply::<F, false>([a, b, b])
}

/// One step of a reduction on whole vectors. Left to itself, the compiler does `min` and `max` lane by lane.
#[inline(always)]
pub(super) fn combine_vectors<S: Vector, R: Function>(total: S, value: S) -> S {
    match R::OP {
        Op::Add => total.add(value),
        Op::Mul => total.mul(value),
        Op::Maximum => value.max(total).with_nans_of(value),
        _ => value.min(total).with_nans_of(value),
    }
}

#[inline(always)]
pub(super) fn identity<F: Function, T: Lane>() -> T {
    let fold = match F::OP {
        Op::Add => Fold::Sum,
        Op::Mul => Fold::Prod,
        Op::Maximum => Fold::Max,
        _ => Fold::Min,
    };
    T::of(fold.identity(T::DTYPE))
}

impl<T: Lane> State<T> {
    /// # Safety
    /// That of [`Folder`].
    #[inline(always)]
    unsafe fn at<'a>(state: *mut u8) -> &'a mut Self {
        // SAFETY: any initialised bytes are a valid state, and each task has its own.
        unsafe { &mut *state.cast() }
    }

    /// Gives the short totals their values, if no run has.
    #[inline(always)]
    fn define<F: Function>(&mut self, width: usize) {
        if self.runs == 0 && width > 1 {
            self.short[..width].fill(identity::<F, T>());
        }
    }

    #[inline(always)]
    fn count_run<F: Function>(&mut self, width: usize) {
        self.runs += 1;
        if const { matches!(F::OP, Op::Add) && T::DTYPE.is_float() }
            && self.runs.is_multiple_of(SHORT_TOTAL)
        {
            if self.runs == SHORT_TOTAL {
                self.long[..width].fill(Default::default());
            }
            for (short, long) in self.short[..width].iter_mut().zip(&mut self.long) {
                *long = combine::<F, _>(*long, convert(std::mem::take(short)));
            }
        }
    }
}

unsafe fn start<F: Function, T: Lane>(state: *mut u8, _: usize) {
    // SAFETY: the promise of `Folder`.
    let state = unsafe { State::<T>::at(state) };
    (state.runs, state.short[0]) = (0, identity::<F, T>());
}

unsafe fn across<S: Target, F: Function, T: Lane>(state: *mut u8, lanes: *const u8, len: usize) {
    // SAFETY: the promise of `Folder`.
    unsafe {
        let (state, lanes) = (
            State::<T>::at(state),
            std::slice::from_raw_parts(lanes.cast::<T>(), len),
        );
        vectorised!(S, {
            if const { matches!((T::DTYPE, F::OP), (DType::F32, Op::Maximum | Op::Minimum)) }
                && len >= 2 * S::LEN
            {
                state.short[0] = combine::<F, T>(
                    state.short[0],
                    convert(extreme::<S, F>(lanes.as_ptr().cast(), len)),
                );
                return;
            }
            if const { matches!((T::DTYPE, F::OP), (DType::F32, Op::Add)) } && len >= 4 * S::LEN {
                state.short[0] = combine::<F, T>(
                    state.short[0],
                    convert(total::<S>(lanes.as_ptr().cast(), len)),
                );
                return state.count_run::<F>(1);
            }
            let mut totals = [identity::<F, T>(); ACCUMULATORS];
            let (groups, rest) = lanes.as_chunks::<ACCUMULATORS>();
            for group in groups {
                for line in (0..size_of_val(group)).step_by(64) {
                    prefetch(group.as_ptr().wrapping_byte_add(BYTES_AHEAD + line));
                }

                for n in 0..ACCUMULATORS {
                    totals[n] = combine::<F, T>(totals[n], group[n]);
                }
            }
            let mut few: [T; 8] = array(
                #[inline(always)]
                |n| {
                    combine::<F, T>(
                        combine::<F, T>(totals[n], totals[n + 8]),
                        combine::<F, T>(totals[n + 16], totals[n + 24]),
                    )
                },
            );
            let (groups, rest) = rest.as_chunks::<8>();
            for group in groups {
                for n in 0..8 {
                    few[n] = combine::<F, T>(few[n], group[n]);
                }
            }
            // Left visible, the last steps make the compiler split the vectors above into pairs.
            let few = std::hint::black_box(few);
            let pair = |n: usize| combine::<F, T>(few[n], few[n + 4]);
            let total = combine::<F, T>(
                combine::<F, T>(pair(0), pair(2)),
                combine::<F, T>(pair(1), pair(3)),
            );
            let total = rest
                .iter()
                .fold(total, |total, &lane| combine::<F, T>(total, lane));
            state.short[0] = combine::<F, T>(state.short[0], total);
            state.count_run::<F>(1);
        });
    }
}

/// The sum of some lanes, on the widest vectors.
#[inline(always)]
unsafe fn total<S: Target>(lanes: *const f32, len: usize) -> f32 {
    // SAFETY: the promise of `Folder`.
    unsafe {
        let (mut totals, mut at) = ([S::splat(0.0); 4], 0);
        while at + 4 * S::LEN <= len {
            for total in &mut totals {
                prefetch(lanes.add(at).wrapping_byte_add(BYTES_AHEAD));
                *total = total.add(S::load(lanes.add(at)));
                at += S::LEN;
            }
        }
        while at < len {
            totals[0] = totals[0].add(S::load_first(lanes.add(at), S::LEN.min(len - at)));
            at += S::LEN;
        }
        totals[0].add(totals[1]).add(totals[2].add(totals[3])).sum()
    }
}

#[inline(always)]
fn better<S: Target, F: Function>(a: S, b: S) -> S {
    if const { matches!(F::OP, Op::Maximum) } {
        a.max(b)
    } else {
        a.min(b)
    }
}

/// The greatest or least of at least two vectors' worth of lanes. NaN is tracked apart, off the critical path.
#[inline(always)]
unsafe fn extreme<S: Target, F: Function>(lanes: *const f32, len: usize) -> f32 {
    // SAFETY: the promise of `Folder`. The last pair of vectors overlaps the one before.
    unsafe {
        let (last, mut at) = (len - 2 * S::LEN, 0);
        let (mut totals, mut nans) = ([S::splat(identity::<F, f32>()); 2], [S::splat(0.0); 2]);
        loop {
            for part in 0..2 {
                let first = lanes.add(at + part * S::LEN);
                prefetch(first.wrapping_byte_add(BYTES_AHEAD));
                let value = S::load(first);
                totals[part] = better::<S, F>(value, totals[part]);
                nans[part] = nans[part].with_nans_of(value);
            }
            if at == last {
                break;
            }
            at = last.min(at + 2 * S::LEN);
        }

        let (mut best, mut lanes) = (better::<S, F>(totals[0], totals[1]), [0.0; MOST_LANES]);
        for _ in 0..S::LEN.ilog2() {
            let [low, high] = best.zip(best);
            best = better::<S, F>(low, high);
        }
        best.store(lanes.as_mut_ptr());
        if nans[0].add(nans[1]).sum().is_nan() {
            f32::NAN
        } else {
            lanes[0]
        }
    }
}

unsafe fn along<S: Target, F: Function, T: Lane>(state: *mut u8, lanes: *const u8, width: usize) {
    // SAFETY: the promise of `Folder`.
    unsafe {
        let (state, lanes) = (
            State::<T>::at(state),
            std::slice::from_raw_parts(lanes.cast::<T>(), width),
        );
        vectorised!(S, {
            let totals = state.short.iter_mut().zip(lanes);
            match state.runs {
                0 => {
                    for (total, &lane) in totals {
                        *total = combine::<F, T>(identity::<F, T>(), lane);
                    }
                }
                _ => {
                    for (total, &lane) in totals {
                        *total = combine::<F, T>(*total, lane);
                    }
                }
            }
            state.count_run::<F>(width);
        });
    }
}

unsafe fn rows<S: Target, F: Function, T: Lane>(
    state: *mut u8,
    lanes: *const u8,
    width: usize,
    pitch: isize,
    count: usize,
) {
    if (1..SHORT_ROW).contains(&width) && pitch == width as isize && count >= 16 {
        // SAFETY: the promise of `Folder`.
        return unsafe {
            short_rows::<S, F, T>(
                state,
                std::slice::from_raw_parts(lanes.cast(), width * count),
                width,
            )
        };
    }
    // Several streams at once keep more reads in flight, and touch the totals less often.
    const STREAMS: usize = 8;
    let (row, groups) = (
        move |number: usize| lanes.cast::<T>().wrapping_offset(number as isize * pitch),
        count / STREAMS,
    );
    // SAFETY: the promise of `Folder`.
    unsafe {
        vectorised!(
            S,
            for group in 0..groups {
                let (state, rows): (_, [_; STREAMS]) =
                    (State::<T>::at(state), array(|n| row(group * STREAMS + n)));
                state.define::<F>(width);
                for (n, total) in state.short[..width].iter_mut().enumerate() {
                    let pair = |first: usize| {
                        combine::<F, T>(rows[first].add(n).read(), rows[first + 1].add(n).read())
                    };
                    let halves = [
                        combine::<F, T>(pair(0), pair(2)),
                        combine::<F, T>(pair(4), pair(6)),
                    ];
                    *total = combine::<F, T>(*total, combine::<F, T>(halves[0], halves[1]));
                }
                state.count_run::<F>(width);
            }
        );
        (groups * STREAMS..count)
            .for_each(|number| along::<S, F, T>(state, row(number).cast(), width));
    }
}

/// Folds the second half of the rows into the first, again and again, so that the vectors are full.
unsafe fn short_rows<S: Target, F: Function, T: Lane>(state: *mut u8, lanes: &[T], width: usize) {
    let mut room = [MaybeUninit::<T>::uninit(); 2 * RUN];
    for part in lanes.chunks(RUN / width * 2 * width) {
        let (mut from, mut rows) = (part.as_ptr(), part.len() / width);
        let mut to = room.as_mut_ptr().cast::<T>();
        // SAFETY: the promise of `Folder`. The halves add up to less than the part, and each is written before it is read.
        unsafe {
            vectorised!(S, {
                while rows > 1 {
                    let half = rows / 2 * width;
                    for n in 0..half {
                        to.add(n).write(combine::<F, T>(
                            from.add(n).read(),
                            from.add(half + n).read(),
                        ));
                    }
                    for n in 0..rows % 2 * width {
                        to.add(n).write(combine::<F, T>(
                            to.add(n).read(),
                            from.add(2 * half + n).read(),
                        ));
                    }
                    (from, to, rows) = (to, to.add(half), rows / 2);
                }
                along::<S, F, T>(state, from.cast(), width)
            });
        }
    }
}

unsafe fn finish<F: Function, T: Lane>(state: *mut u8, width: usize, out: *mut u8, stride: isize) {
    // SAFETY: the promise of `Folder`.
    let state = unsafe { State::<T>::at(state) };
    state.define::<F>(width);
    if const { matches!(F::OP, Op::Add) && T::DTYPE.is_float() } && state.runs >= SHORT_TOTAL {
        for (short, long) in state.short[..width].iter_mut().zip(&state.long) {
            *short = convert(combine::<F, _>(*long, convert(*short)));
        }
    }
    if stride == 1 && width > 1 {
        // SAFETY: the promise of `Folder`.
        return unsafe { state.short.as_ptr().copy_to(out.cast(), width) };
    }
    for (n, &total) in state.short[..width].iter().enumerate() {
        // SAFETY: the promise of `Folder`.
        unsafe { out.cast::<T>().offset(n as isize * stride).write(total) };
    }
}

unsafe fn start_scan<F: Function, T: Lane>(state: *mut u8, width: usize) {
    // SAFETY: the promise of `Folder`.
    let state = unsafe { State::<T>::at(state) };
    state.long[..width].fill(identity::<F, T::Wide>());
}

unsafe fn scan<F: Function, T: Lane>(
    state: *mut u8,
    lanes: *const u8,
    len: usize,
    is_across: bool,
    out: *mut u8,
    stride: isize,
) {
    // SAFETY: the promise of `Folder`.
    let (state, lanes) = unsafe {
        (
            State::<T>::at(state),
            std::slice::from_raw_parts(lanes.cast::<T>(), len),
        )
    };
    let step = |total: &mut T::Wide, n: usize| {
        *total = combine::<F, _>(*total, convert(lanes[n]));
        // SAFETY: the promise of `Folder`.
        unsafe {
            out.cast::<T>()
                .offset(n as isize * stride)
                .write(convert(*total))
        };
    };
    if is_across {
        let mut total = state.long[0];
        (0..len).for_each(|n| step(&mut total, n));
        state.long[0] = total;
    } else {
        state.long[..len]
            .iter_mut()
            .enumerate()
            .for_each(|(n, total)| step(total, n));
    }
}
