//! Products in which one factor is a vector and the other a sliding window, as in a depthwise convolution.
//! Each element of the window meets each of the vector once, so the window is read where it lies.

use super::{
    Isa, array,
    isa::{vectorised, with_target},
    memory::prefetch,
    vector::{Real, Vector},
};

/// The sums that are in registers at a time.
pub const TOTALS: usize = 8;

/// Computes `out[line * len + n]`, the sum over `k` of `weights[k] * window[lines[line] + n + depth[k]]`.
pub struct Sums<'a, T> {
    pub weights: &'a [T],
    pub window: *const T,
    pub lines: &'a [isize],
    pub len: usize,
    pub depth: &'a [isize],
    pub out: *mut T,
    /// Whether the sums are added to what `out` holds.
    pub adds: bool,
    pub overlap: Option<Overlap>,
}

/// Says that the next line's window is this one's but for one row, as where it moves down an image.
#[derive(Clone, Copy)]
pub struct Overlap {
    /// The lines come in sets of this many, at least [`TOTALS`]. Within one, they are `stride` apart.
    pub lines: usize,
    /// So does the depth.
    pub taps: usize,
    pub stride: isize,
}

impl<T: Real> Sums<'_, T> {
    /// # Safety
    /// All those elements must be valid.
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: the caller's promise.
        with_target!(isa, S => unsafe {
            match self.overlap.filter(|_| !self.adds) {
                Some(overlap) => self.slide::<T::In<S>>(overlap),
                None => self.run_on::<T::In<S>>(),
            }
        })
    }

    /// Keeps the rows of several lines in registers, and loads only the new one for each tap. The results are the same.
    #[expect(
        clippy::needless_range_loop,
        reason = "constant indices keep the totals in registers"
    )]
    unsafe fn slide<V: Vector<Lane = T>>(
        &self,
        Overlap {
            lines: set,
            taps,
            stride,
        }: Overlap,
    ) {
        let &Self {
            weights,
            window,
            lines,
            len,
            depth,
            out,
            ..
        } = self;
        // The last lines of a set overlap those before.
        let tops = (0..lines.len()).step_by(set).flat_map(|first| {
            (0..set)
                .step_by(TOTALS)
                .map(move |top| first + top.min(set - TOTALS))
        });
        // SAFETY: the promise of `run`.
        unsafe {
            vectorised!(
                V,
                for top in tops {
                    for at in (0..len).step_by(V::LEN) {
                        let count = V::LEN.min(len - at);
                        // The hardware does not foresee loads that go down the rows.
                        let start = window.wrapping_offset(lines[top]).wrapping_add(at);
                        for row in 2 * TOTALS..3 * TOTALS + taps {
                            prefetch(start.wrapping_offset((row as isize).wrapping_mul(stride)));
                        }
                        for row in top + TOTALS..top + 2 * TOTALS {
                            prefetch(out.wrapping_add(row * len + at).cast_const());
                        }
                        let mut totals = [V::splat(T::ZERO); TOTALS];
                        for (weights, offsets) in
                            weights.chunks_exact(taps).zip(depth.chunks_exact(taps))
                        {
                            let mut next = window
                                .wrapping_offset(lines[top] + offsets[0])
                                .wrapping_add(at);
                            let mut rows = [V::splat(T::ZERO); TOTALS];
                            for n in 1..TOTALS {
                                (rows[n], next) =
                                    (V::load_first(next, count), next.wrapping_offset(stride));
                            }
                            for &weight in weights {
                                // A loop here would be compiled as a copy in memory.
                                let [_, a, b, c, d, e, f, g] = rows;
                                rows = [a, b, c, d, e, f, g, V::load_first(next, count)];
                                next = next.wrapping_offset(stride);
                                for n in 0..TOTALS {
                                    totals[n] = V::splat(weight).mul_add(rows[n], totals[n]);
                                }
                            }
                        }
                        for n in 0..TOTALS {
                            let to = out.add((top + n) * len + at);
                            if count == V::LEN {
                                totals[n].store(to)
                            } else {
                                totals[n].store_first(to, count)
                            }
                        }
                    }
                }
            )
        }
    }

    unsafe fn run_on<V: Vector<Lane = T>>(&self) {
        let &Self {
            weights,
            window,
            lines,
            len,
            depth,
            out,
            adds,
            ..
        } = self;
        // Each vector of a line is taken from several lines at once, so that they share their number of lanes.
        let (per_line, count) = (len.div_ceil(V::LEN), lines.len());
        let whole = len / V::LEN;
        // SAFETY: the promise of `run`. A group with too few pieces repeats its last one, and stores it once.
        unsafe {
            vectorised!(V, {
                macro_rules! pieces {
                    ($per_line:expr, $first:expr, |$from:ident| $load:expr, |$total:ident, $to:ident| $store:expr) => {
                        let (mut line, mut part) = (0, 0);
                        for done in (0..count * $per_line).step_by(TOTALS) {
                            let mut places = [(window, out); TOTALS];
                            let taken = TOTALS.min(count * $per_line - done);
                            for n in 0..TOTALS {
                                let at = ($first + part) * V::LEN;
                                places[n] = (
                                    window.wrapping_offset(lines[line]).wrapping_add(at),
                                    out.add(line * len + at),
                                );
                                if n + 1 < taken || n + 1 == TOTALS {
                                    part += 1;
                                    if part == $per_line {
                                        (line, part) = (line + 1, 0);
                                    }
                                }
                            }
                            let mut totals = [V::splat(T::ZERO); TOTALS];
                            for (&weight, &offset) in weights.iter().zip(depth) {
                                let weight = V::splat(weight);
                                for n in 0..TOTALS {
                                    let $from = places[n].0.wrapping_offset(offset);
                                    totals[n] = weight.mul_add($load, totals[n]);
                                }
                            }
                            for n in 0..TOTALS {
                                let ($to, $from) = (places[n].1, places[n].1);
                                if n < taken {
                                    let $total = if adds {
                                        totals[n].add($load)
                                    } else {
                                        totals[n]
                                    };
                                    $store;
                                }
                            }
                        }
                    };
                }
                pieces!(whole, 0, |from| V::load(from), |total, to| total.store(to));
                if per_line > whole {
                    let rest = len - whole * V::LEN;
                    pieces!(
                        per_line - whole,
                        whole,
                        |from| V::load_first(from, rest),
                        |total, to| total.store_first(to, rest)
                    );
                }
            })
        }
    }
}

/// Adds to each `out[column]` the sum over the lines, and over `n` below `len`, of
/// `vector[lines[0][line] + n] * window[lines[1][line] + n + columns[column]]`.
pub struct Dots<'a, T> {
    pub vector: *const T,
    pub window: *const T,
    pub lines: [&'a [isize]; 2],
    pub len: usize,
    pub columns: &'a [isize],
    pub out: &'a mut [f64],
}

impl<T: Real> Dots<'_, T> {
    /// # Safety
    /// All those elements must be valid.
    pub unsafe fn run(self, isa: Isa) {
        // SAFETY: the caller's promise.
        with_target!(isa, S => unsafe { self.run_on::<T::In<S>>() })
    }

    unsafe fn run_on<V: Vector<Lane = T>>(self) {
        /// Windows often have a multiple of three elements.
        const COLUMNS: usize = 9;
        let Self {
            vector,
            window,
            lines,
            len,
            columns,
            out,
        } = self;
        let (whole, rest) = (len - len % V::LEN, len % V::LEN);
        // SAFETY: the promise of `run`. A group with too few columns repeats its last one.
        unsafe {
            vectorised!(
                V,
                for (columns, out) in columns.chunks(COLUMNS).zip(out.chunks_mut(COLUMNS)) {
                    let offsets: [isize; COLUMNS] = array(|n| columns[n.min(columns.len() - 1)]);
                    let mut totals = [V::splat(T::ZERO); COLUMNS];
                    for (&own, &other) in lines[0].iter().zip(lines[1]) {
                        let (vector, window) =
                            (vector.wrapping_offset(own), window.wrapping_offset(other));
                        for at in (0..whole).step_by(V::LEN) {
                            let factor = V::load(vector.add(at));
                            for n in 0..COLUMNS {
                                totals[n] = factor.mul_add(
                                    V::load(window.wrapping_add(at).wrapping_offset(offsets[n])),
                                    totals[n],
                                );
                            }
                        }
                        if rest > 0 {
                            let factor = V::load_first(vector.add(whole), rest);
                            for n in 0..COLUMNS {
                                let from = window.wrapping_add(whole).wrapping_offset(offsets[n]);
                                totals[n] = factor.mul_add(V::load_first(from, rest), totals[n]);
                            }
                        }
                    }
                    for (out, total) in out.iter_mut().zip(totals) {
                        *out += total.sum().to::<f64>();
                    }
                }
            )
        }
    }
}
