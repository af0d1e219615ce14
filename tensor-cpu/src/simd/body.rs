//! The loops that are compiled in the caller's crate, around the scalar formulas that the macro emits.

use super::{
    Ahead, BodyLoop, Isa, Lanes, Sweep, WIDTH,
    fold::identity,
    isa::{Set, vectorised},
    prefetch,
    vector::{self, Target},
};
use indicial_ir::DType;
use indicial_ir::{
    Op, formula,
    function::Function,
    plan::{Combine, Pass},
};

/// A scalar formula on `f32`. It is a type, so it is compiled once even inside a generic function.
pub trait Formula<const INPUTS: usize, const OUTPUTS: usize> {
    fn eval(inputs: [f32; INPUTS]) -> [f32; OUTPUTS];
}

/// The depth of a packed panel. A panel of columns then stays in the first-level cache.
pub const DEPTH: usize = 256;
/// The distance between the rows of a packed panel of rows; the excess keeps them in different cache sets.
pub const ROW_PITCH: usize = DEPTH + 16;

/// Computes one tile of `rows` by `columns` results from packed panels, one per operand.
///
/// A panel of rows holds element `(row, k)` at `row * ROW_PITCH + k`, and a panel of columns holds
/// `(k, column)` at `k * columns + column`. Unless `is_first`, the tile is folded into what `out` holds.
///
/// # Safety
/// The panels must be initialised up to `depth`, those of columns aligned for a vector, and `out` valid for the
/// tile with rows `pitch` apart.
#[derive(Clone, Copy)]
pub struct Tiler {
    pub rows: usize,
    pub columns: usize,
    pub run: unsafe fn(
        panels: *const *const f32,
        depth: usize,
        out: *mut f32,
        pitch: usize,
        is_first: bool,
    ),
}

/// The rows of a compiled tile; its columns are two vectors.
const TILE_ROWS: usize = 4;

/// One formula, compiled for each instruction set that has a fused multiply-add.
pub struct Body {
    fingerprint: u64,
    inputs: usize,
    loops: Loops,
}

enum Loops {
    Map {
        outputs: usize,
        loops: &'static [(Set, BodyLoop)],
    },
    Sum(&'static [(Set, BodyLoop)]),
    Tile {
        fold: Op,
        columns: u32,
        tilers: &'static [(Set, Tiler)],
    },
}

/// A list with an entry per instruction set, given its type and the lanes in two of its vectors.
macro_rules! per_isa {
    ($entry:ident) => {
        const {
            &[
                #[cfg(target_arch = "x86_64")]
                (Set::Avx2, $entry!(vector::Avx2, 16)),
                #[cfg(target_arch = "x86_64")]
                (Set::Avx512, $entry!(vector::Avx512, 32)),
                #[cfg(target_arch = "aarch64")]
                (Set::Baseline, $entry!(vector::Baseline, 8)),
            ]
        }
    };
}

impl Body {
    pub const fn map<F: Formula<N, M>, const N: usize, const M: usize>(fingerprint: u64) -> Self {
        macro_rules! entry {
            ($S:ty, $lanes:literal) => {
                map::<$S, F, N, M, false> as BodyLoop
            };
        }
        Self {
            fingerprint,
            inputs: N,
            loops: Loops::Map {
                outputs: M,
                loops: per_isa!(entry),
            },
        }
    }

    pub const fn sum<F: Formula<N, 1>, const N: usize>(fingerprint: u64) -> Self {
        macro_rules! entry {
            ($S:ty, $lanes:literal) => {
                map::<$S, F, N, 1, true> as BodyLoop
            };
        }
        Self {
            fingerprint,
            inputs: N,
            loops: Loops::Sum(per_isa!(entry)),
        }
    }

    pub const fn tile<F: Formula<N, 1>, R: Function, const N: usize, const COLUMNS: u32>(
        fingerprint: u64,
    ) -> Self {
        macro_rules! entry {
            ($S:ty, $lanes:literal) => {
                Tiler {
                    rows: TILE_ROWS,
                    columns: $lanes,
                    run: tile::<$S, F, R, N, COLUMNS, $lanes>,
                }
            };
        }
        Self {
            fingerprint,
            inputs: N,
            loops: Loops::Tile {
                fold: R::OP,
                columns: COLUMNS,
                tilers: per_isa!(entry),
            },
        }
    }

    /// The bodies for `formula`. Soundness rests on the counts and types, not on the fingerprint.
    fn matching<'a>(
        bodies: &'a [Self],
        formula: &formula::Formula,
    ) -> impl Iterator<Item = &'a Loops> {
        let is_single = formula
            .input_types()
            .chain(formula.output_types())
            .all(|dtype| dtype == DType::F32);
        let key = (is_single && !bodies.is_empty())
            .then(|| (formula.fingerprint(), formula.input_types().count()));
        bodies
            .iter()
            .filter(move |body| Some((body.fingerprint, body.inputs)) == key)
            .map(|body| &body.loops)
    }

    pub(crate) fn find_map(
        bodies: &[Self],
        formula: &formula::Formula,
        isa: Isa,
    ) -> Option<BodyLoop> {
        Self::matching(bodies, formula).find_map(|loops| match loops {
            Loops::Map { outputs, loops } if *outputs == formula.outputs.len() => {
                for_isa(loops, isa)
            }
            _ => None,
        })
    }

    /// A loop over whole groups of lanes that adds the groups up, and writes only that one group.
    pub(crate) fn find_sum(bodies: &[Self], pass: &Pass, isa: Isa) -> Option<BodyLoop> {
        Self::matching(bodies, &pass.formula).find_map(|loops| match loops {
            Loops::Sum(loops) if pass.is_one_sum() => for_isa(loops, isa),
            _ => None,
        })
    }

    pub(crate) fn find_tile(bodies: &[Self], pass: &Pass, sides: u32, isa: Isa) -> Option<Tiler> {
        let Combine::Fold(wanted) = pass.sinks[0].combine else {
            return None;
        };
        Self::matching(bodies, &pass.formula).find_map(|loops| match loops {
            Loops::Tile {
                fold,
                columns,
                tilers,
            } if (*fold, *columns) == (wanted.op(), sides) => for_isa(tilers, isa),
            _ => None,
        })
    }
}

fn for_isa<T: Copy>(entries: &[(Set, T)], isa: Isa) -> Option<T> {
    entries
        .iter()
        .find(|entry| entry.0 == isa.set())
        .map(|entry| entry.1)
}

/// All lanes of a group are read before any is written, and the results go through a local array:
/// storing them one by one would stop vectorisation. The prefetches also keep the compiler from
/// vectorising across groups.
#[expect(
    clippy::needless_range_loop,
    reason = "plain counted loops unroll and vectorise"
)]
unsafe fn map<S: Target, F: Formula<N, M>, const N: usize, const M: usize, const SUMS: bool>(
    inputs: *const Lanes,
    outputs: *const *mut u8,
    len: usize,
    ahead: Ahead,
) {
    // SAFETY: the promise of `BodyLoop`.
    unsafe {
        let (inputs, outputs) = (
            inputs.cast::<[Lanes; N]>().read(),
            outputs.cast::<[*mut f32; M]>().read(),
        );
        vectorised!(
            S,
            for (first, end) in Sweep::new(len) {
                let mut pointers =
                    inputs.map(|input| input.start.cast::<f32>().add(first * input.step));
                let mut totals = [0.0f32; WIDTH];
                for at in (first..end).step_by(WIDTH) {
                    prefetch(ahead[0].wrapping_add(at));
                    prefetch(ahead[1].wrapping_add(at));
                    let mut results = [[0.0f32; WIDTH]; M];
                    for lane in 0..WIDTH {
                        let mut arguments = [0.0; N];
                        for n in 0..N {
                            arguments[n] = pointers[n].add(lane).read();
                        }
                        let values = F::eval(arguments);
                        for m in 0..M {
                            results[m][lane] = values[m];
                        }
                    }
                    for m in 0..M {
                        if SUMS {
                            totals = std::array::from_fn(|lane| totals[lane] + results[m][lane]);
                        } else {
                            outputs[m]
                                .add(at)
                                .cast::<[f32; WIDTH]>()
                                .write_unaligned(results[m]);
                        }
                    }
                    for n in 0..N {
                        pointers[n] = pointers[n].add(inputs[n].step * WIDTH);
                    }
                }
                if SUMS {
                    outputs[0].cast::<[f32; WIDTH]>().write_unaligned(totals);
                }
            }
        );
    }
}

#[expect(
    clippy::needless_range_loop,
    reason = "constant indices keep the totals in registers"
)]
unsafe fn tile<
    S: Target,
    F: Formula<N, 1>,
    R: Function,
    const N: usize,
    const COLUMNS: u32,
    const LANES: usize,
>(
    panels: *const *const f32,
    depth: usize,
    out: *mut f32,
    pitch: usize,
    is_first: bool,
) {
    // SAFETY: the promise of `Tiler`.
    unsafe {
        let panels = panels.cast::<[*const f32; N]>().read();
        vectorised!(S, {
            let half = S::LEN;
            for row in 0..TILE_ROWS {
                prefetch(out.add(row * pitch));
                prefetch(out.add(row * pitch + LANES - 1));
            }
            let start = [[S::splat(identity::<R, f32>()); 2]; TILE_ROWS];
            // `$step` folds a row's two vectors. The rows are written out, because the totals stay in registers
            // only if every index is a constant.
            macro_rules! sweep {
                (|$row:ident, $pair:ident| $step:block) => {
                    for k in 0..depth {
                        // Left to see single lanes, the compiler loads pieces and shuffles them together.
                        let mut vectors = [start[0]; N];
                        for n in 0..N {
                            if COLUMNS >> n & 1 == 1 {
                                let first = panels[n].add(k * LANES).cast::<S>();
                                vectors[n] = [first.read_volatile(), first.add(1).read_volatile()];
                            }
                        }
                        sweep!(@rows k, vectors, $row, $pair, $step, 0 1 2 3);
                    }
                };
                (@rows $k:ident, $vectors:ident, $row:ident, $pair:ident, $step:block, $($number:literal)*) => {$(
                    let mut values = [0.0; LANES];
                    for lane in 0..LANES {
                        let mut arguments = [0.0; N];
                        for n in 0..N {
                            arguments[n] = match COLUMNS >> n & 1 {
                                1 => (&raw const $vectors[n]).cast::<f32>().add(lane).read(),
                                _ => panels[n].add($number * ROW_PITCH + $k).read(),
                            };
                        }
                        values[lane] = F::eval(arguments)[0];
                    }
                    let ($row, $pair) = ($number, [S::load(values.as_ptr()), S::load(values.as_ptr().add(half))]);
                    $step
                )*};
            }
            // The hardware's `min` and `max` lose NaN, but a sum of products keeps it. If that sum is NaN, for
            // this reason or another, the tile is done again with care.
            let (mut totals, mut canaries) = (start, [S::splat(0.0); TILE_ROWS]);
            // Adding through the multipliers leaves the adders to the formula.
            let one = S::splat(std::hint::black_box(1.0));
            sweep!(|row, pair| {
                for part in 0..2 {
                    totals[row][part] = match R::OP {
                        Op::Add => pair[part].mul_add(one, totals[row][part]),
                        Op::Mul => totals[row][part].mul(pair[part]),
                        Op::Maximum => totals[row][part].max(pair[part]),
                        _ => totals[row][part].min(pair[part]),
                    };
                }
                if const { matches!(R::OP, Op::Maximum | Op::Minimum) } {
                    canaries[row] = pair[0].mul_add(pair[1], canaries[row]);
                }
            });
            let [a, b, c, d] = canaries;
            if const { matches!(R::OP, Op::Maximum | Op::Minimum) }
                && a.add(b).add(c.add(d)).sum().is_nan()
            {
                totals = start;
                sweep!(|row, pair| {
                    for part in 0..2 {
                        totals[row][part] = fold::<S, R>(totals[row][part], pair[part]);
                    }
                });
            }
            for row in 0..TILE_ROWS {
                for part in 0..2 {
                    let (at, total) = (out.add(row * pitch + part * half), totals[row][part]);
                    (if is_first {
                        total
                    } else {
                        fold::<S, R>(S::load(at), total)
                    })
                    .store(at);
                }
            }
        });
    }
}

/// One step of a reduction on whole vectors. Left to itself, the compiler does `min` and `max` lane by lane.
#[inline(always)]
fn fold<S: Target, R: Function>(total: S, value: S) -> S {
    match R::OP {
        Op::Add => total.add(value),
        Op::Mul => total.mul(value),
        Op::Maximum => value.max(total).with_nans_of(value),
        _ => value.min(total).with_nans_of(value),
    }
}
