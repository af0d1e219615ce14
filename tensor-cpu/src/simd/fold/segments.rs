//! Whole reductions and scans of short segments, many to a run.

use super::{across, combine, combine_vectors, finish, identity, start};
use crate::simd::{
    array,
    isa::vectorised,
    lane::{Lane, convert},
    prefetch,
    vector::{MOST_LANES, Target},
};
use indicial_ir::{DType, Op, function::Function};

/// Up to this many lanes are folded with eight accumulators.
const LONGEST_FEW: usize = 128;

pub unsafe fn segments<S: Target, F: Function, T: Lane>(
    state: *mut u8,
    lanes: *const u8,
    len: usize,
    depth: usize,
    out: *mut u8,
    stride: isize,
) {
    // SAFETY: the promise of `Folder`.
    unsafe {
        let (lanes, out) = (
            std::slice::from_raw_parts(lanes.cast::<T>(), len),
            out.cast::<T>(),
        );
        // With a constant depth, the compiler takes several segments at a time.
        macro_rules! of_depth {
            ($depth:literal) => {
                for (n, terms) in lanes.as_chunks::<$depth>().0.iter().enumerate() {
                    out.add(n).write(fold_few::<F, T>(terms));
                }
            };
        }
        vectorised!(
            S,
            match (depth, stride) {
                (2, 1) if len >= 32 => of_depth!(2),
                (3, 1) if len >= 32 => of_depth!(3),
                (4, 1) if len >= 32 => of_depth!(4),
                (5..=LONGEST_FEW, _)
                    if const { matches!(T::DTYPE, DType::F32) } && len >= 4 * depth =>
                {
                    side_by_side::<S, F>(
                        lanes.as_ptr().cast(),
                        len / depth,
                        depth,
                        out.cast(),
                        stride,
                    )
                }
                _ => {
                    let (mut rest, mut out) = (lanes, out);
                    while let Some((terms, later)) = rest.split_at_checked(depth) {
                        if depth <= LONGEST_FEW {
                            out.write(fold_few::<F, T>(terms));
                        } else {
                            start::<F, T>(state, 1);
                            across::<S, F, T>(state, terms.as_ptr().cast(), depth);
                            finish::<F, T>(state, 1, out.cast(), 0);
                        }
                        (rest, out) = (later, out.wrapping_offset(stride));
                    }
                }
            }
        )
    }
}

/// Folds each segment to one vector, and then as many vectors as one has lanes to a vector of their results.
///
/// # Safety
/// That of [`Segments`](super::Segments), for `count` of them.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant indices keep the vectors in registers"
)]
unsafe fn side_by_side<S: Target, F: Function>(
    lanes: *const f32,
    count: usize,
    depth: usize,
    out: *mut f32,
    stride: isize,
) {
    let (whole, rest) = ((depth - 1) / S::LEN, (depth - 1) % S::LEN + 1);
    // Adding minus zero changes no lane, and a lane that is not read is zero.
    let filler: [f32; MOST_LANES] = array(|n| if n < rest { -0.0 } else { identity::<F, f32>() });
    // SAFETY: the caller's promise. Segments beyond the last repeat it, and are not written.
    unsafe {
        let filler = S::load(filler.as_ptr());
        for first in (0..count).step_by(S::LEN) {
            let present = S::LEN.min(count - first);
            let (mut starts, mut totals) = ([lanes; MOST_LANES], [filler; MOST_LANES]);
            for n in 0..S::LEN {
                starts[n] = lanes.add((first + n.min(present - 1)) * depth);
                totals[n] = S::load_first(starts[n].add(whole * S::LEN), rest);
                if const { !matches!(F::OP, Op::Add) } {
                    totals[n] = totals[n].add(filler);
                }
            }
            for part in 0..whole {
                for n in 0..S::LEN {
                    totals[n] =
                        combine_vectors::<S, F>(totals[n], S::load(starts[n].add(part * S::LEN)));
                }
            }
            macro_rules! halve {
                ($($half:literal)*) => {$(
                    for n in 0..if $half < S::LEN { $half } else { 0 } {
                        let [low, high] = totals[n].zip(totals[n + $half]);
                        totals[n] = combine_vectors::<S, F>(low, high);
                    }
                )*};
            }
            halve!(8 4 2 1);
            if const { matches!(F::OP, Op::Add) } {
                // A sum starts from zero, so it is never minus zero.
                totals[0] = totals[0].add(S::splat(0.0));
            }
            if stride == 1 && present == S::LEN {
                totals[0].store(out.add(first));
                continue;
            }
            let mut results = [0.0; MOST_LANES];
            totals[0].store(results.as_mut_ptr());
            for n in 0..present {
                out.offset((first + n) as isize * stride).write(results[n]);
            }
        }
    }
}

/// Folds lanes that are too few to need all the accumulators.
#[inline(always)]
fn fold_few<F: Function, T: Lane>(lanes: &[T]) -> T {
    let (groups, rest) = lanes.as_chunks::<8>();
    let mut total = identity::<F, T>();
    if !groups.is_empty() {
        let mut few = [total; 8];
        for group in groups {
            few = array(
                #[inline(always)]
                |n| combine::<F, T>(few[n], group[n]),
            );
            // This keeps the compiler from vectorising across groups.
            prefetch(group);
        }
        let few = std::hint::black_box(few);
        let pair = |n: usize| combine::<F, T>(few[n], few[n + 4]);
        total = combine::<F, T>(
            combine::<F, T>(pair(0), pair(2)),
            combine::<F, T>(pair(1), pair(3)),
        );
    }
    for &lane in rest {
        total = combine::<F, T>(total, lane);
    }
    total
}

pub unsafe fn scan_segments<F: Function, T: Lane>(
    _: *mut u8,
    lanes: *const u8,
    len: usize,
    depth: usize,
    out: *mut u8,
    stride: isize,
) {
    // SAFETY: the promise of `Folder`.
    let (lanes, mut out) = (
        unsafe { std::slice::from_raw_parts(lanes.cast::<T>(), len) },
        out.cast::<T>(),
    );
    for terms in lanes.chunks_exact(depth) {
        let mut total = identity::<F, T::Wide>();
        for &term in terms {
            total = combine::<F, _>(total, convert(term));
            // SAFETY: the promise of `Folder`.
            unsafe { out.write(convert(total)) };
            out = out.wrapping_offset(stride);
        }
    }
}
