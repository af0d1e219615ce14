//! The loops that are compiled in the caller's crate, around the scalar formulas that the macro emits.

use super::{
    Ahead, BodyLoop, Isa, Lanes, StepLoop, Sweep, WIDTH, array,
    fold::{combine_vectors, identity},
    isa::{Set, vectorised},
    lane::{Lane, with_lane},
    prefetch, stepping,
    vector::{self, BodyNumber, MOST_LANES, Real, Target, Vector},
};
use indicial_ir::DType;
use indicial_ir::{
    Op,
    floats::{Carries, FloatPart},
    function::{Add, Function},
    plan::{Combine, Pass},
};

/// A scalar formula. It is a type, so it is compiled once for each float type even inside a generic function.
pub trait Formula<const INPUTS: usize, const CONSTANTS: usize, const OUTPUTS: usize> {
    /// See [`FloatPart::is_basic`].
    const IS_BASIC: bool;

    fn eval<T: BodyNumber>(inputs: [T; INPUTS], constants: [T; CONSTANTS]) -> [T; OUTPUTS];

    /// Two factors of the one output, for a tile that adds it up with a fused multiply-add.
    #[inline(always)]
    fn factors<T: BodyNumber>(_inputs: [T; INPUTS], _constants: [T; CONSTANTS]) -> Option<[T; 2]> {
        None
    }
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
/// tile with rows `pitch` apart. All hold the body's type, as do its constants.
#[derive(Clone, Copy)]
pub struct Tiler {
    pub rows: usize,
    pub columns: usize,
    pub run: unsafe fn(
        panels: *const *const u8,
        constants: *const u8,
        depth: usize,
        out: *mut u8,
        pitch: usize,
        is_first: bool,
    ),
}

#[derive(Clone)]
pub struct CompiledTile {
    pub tiler: Tiler,
    pub constants: Vec<u64>,
}

const MOST_TILE_ROWS: usize = 6;

/// The rows of a compiled tile, whose columns are two vectors. AVX-512 has the registers for more.
const fn tile_rows<S>() -> usize {
    if size_of::<S>() == 64 {
        MOST_TILE_ROWS
    } else {
        4
    }
}

/// One formula, compiled for each instruction set that has a fused multiply-add.
pub struct Body {
    fingerprint: u64,
    dtype: DType,
    inputs: usize,
    constants: usize,
    loops: Loops,
}

enum Loops {
    Map {
        outputs: usize,
        sums: u32,
        loops: &'static [(Set, BodyLoop)],
    },
    Steps {
        outputs: usize,
        carries: Carries,
        loops: &'static [(Set, StepLoop)],
    },
    Tile {
        fold: Op,
        columns: u32,
        tilers: &'static [(Set, Tiler)],
    },
}

/// A list with an entry per instruction set, given its `Target`. It is empty unless `$F` vectorises in `$T`.
macro_rules! per_isa {
    ($T:ty, $F:ty, $entry:ident) => {
        match <$F>::IS_BASIC || matches!(<$T>::DTYPE, DType::F32) {
            true => {
                const {
                    &[
                        #[cfg(target_arch = "x86_64")]
                        (Set::Avx2, $entry!(vector::Avx2)),
                        #[cfg(target_arch = "x86_64")]
                        (Set::Avx512, $entry!(vector::Avx512)),
                        #[cfg(target_arch = "aarch64")]
                        (Set::Baseline, $entry!(vector::Baseline)),
                    ]
                }
            }
            false => &[],
        }
    };
}

impl Body {
    const fn new<T: BodyNumber>(
        fingerprint: u64,
        inputs: usize,
        constants: usize,
        loops: Loops,
    ) -> Self {
        Self {
            fingerprint,
            dtype: T::DTYPE,
            inputs,
            constants,
            loops,
        }
    }

    pub const fn map<
        T: Real,
        F: Formula<N, K, M>,
        const N: usize,
        const K: usize,
        const M: usize,
        const SUMS: u32,
    >(
        fingerprint: u64,
    ) -> Self {
        macro_rules! entry {
            ($S:ty) => {
                map::<T, T::In<$S>, F, N, K, M, SUMS> as BodyLoop
            };
        }
        Self::new::<T>(
            fingerprint,
            N,
            K,
            Loops::Map {
                outputs: M,
                sums: SUMS,
                loops: per_isa!(T, F, entry),
            },
        )
    }

    pub const fn steps<
        T: BodyNumber,
        F: Formula<N, K, M>,
        const N: usize,
        const K: usize,
        const M: usize,
        const CARRIES: u128,
    >(
        fingerprint: u64,
    ) -> Self {
        macro_rules! entry {
            ($S:ty) => {
                stepping::run::<T, <$S as Target>::Modest, F, N, K, M, CARRIES> as StepLoop
            };
        }
        let loops = Loops::Steps {
            outputs: M,
            carries: Carries(CARRIES),
            loops: per_isa!(T, F, entry),
        };
        Self::new::<T>(fingerprint, N, K, loops)
    }

    pub const fn tile<
        T: Real,
        F: Formula<N, K, 1>,
        const N: usize,
        const K: usize,
        R: Function,
        const COLUMNS: u32,
    >(
        fingerprint: u64,
    ) -> Self {
        macro_rules! entry {
            ($S:ty) => {
                Tiler {
                    rows: tile_rows::<T::In<$S>>(),
                    columns: 2 * <T::In<$S>>::LEN,
                    run: tile::<T, T::In<$S>, F, R, N, K, COLUMNS>,
                }
            };
        }
        Self::new::<T>(
            fingerprint,
            N,
            K,
            Loops::Tile {
                fold: R::OP,
                columns: COLUMNS,
                tilers: per_isa!(T, F, entry),
            },
        )
    }

    /// Soundness rests on the counts and types, not on the fingerprint.
    fn matching<'a>(bodies: &'a [Self], part: &FloatPart) -> impl Iterator<Item = &'a Loops> {
        let key = (
            part.formula.fingerprint(),
            part.dtype,
            part.inputs.len(),
            part.constants.len(),
        );
        let matches = move |it: &&Self| (it.fingerprint, it.dtype, it.inputs, it.constants) == key;
        bodies.iter().filter(matches).map(|body| &body.loops)
    }

    /// `wanted` has a bit for each output whose groups of lanes the loop adds up, to write only that one group. It then takes
    /// only whole groups.
    pub(crate) fn find_map(
        bodies: &[Self],
        part: &FloatPart,
        wanted: u32,
        isa: Isa,
    ) -> Option<BodyLoop> {
        Self::matching(bodies, part).find_map(|loops| match *loops {
            Loops::Map {
                outputs,
                sums,
                loops,
            } if (outputs, sums) == (part.outputs.len(), wanted) => for_isa(loops, isa),
            _ => None,
        })
    }

    pub(crate) fn find_steps(
        bodies: &[Self],
        part: &FloatPart,
        wanted: Carries,
        isa: Isa,
    ) -> Option<StepLoop> {
        Self::matching(bodies, part).find_map(|loops| match *loops {
            Loops::Steps {
                outputs,
                carries,
                loops,
            } if (outputs, carries) == (part.outputs.len(), wanted) => for_isa(loops, isa),
            _ => None,
        })
    }

    pub(crate) fn find_tile(
        bodies: &[Self],
        pass: &Pass,
        sides: u32,
        isa: Isa,
    ) -> Option<CompiledTile> {
        let Combine::Fold(wanted) = pass.sinks[0].combine else {
            return None;
        };
        let part = FloatPart::of(&pass.formula).filter(|it| it.is_all_of(&pass.formula))?;
        let tiler = Self::matching(bodies, &part).find_map(|loops| match loops {
            Loops::Tile {
                fold,
                columns,
                tilers,
            } if (*fold, *columns) == (wanted.op(), sides) => for_isa(tilers, isa),
            _ => None,
        });
        Some(CompiledTile {
            tiler: tiler?,
            constants: Self::constants(&part),
        })
    }

    /// The memory that a body reads its constants from.
    pub(crate) fn constants(part: &FloatPart) -> Vec<u64> {
        let mut words = vec![0u64; part.constants.len()];
        for (number, &constant) in part.constants.iter().enumerate() {
            // SAFETY: no lane is larger or more aligned than a word.
            with_lane!(part.dtype, T => unsafe { words.as_mut_ptr().cast::<T>().add(number).write(T::of(constant)) });
        }
        words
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
unsafe fn map<
    T: Real,
    S: Vector<Lane = T>,
    F: Formula<N, K, M>,
    const N: usize,
    const K: usize,
    const M: usize,
    const SUMS: u32,
>(
    inputs: *const Lanes,
    constants: *const u8,
    outputs: *const *mut u8,
    len: usize,
    ahead: Ahead,
) {
    // SAFETY: the promise of `BodyLoop`.
    unsafe {
        let (inputs, outputs) = (
            &*inputs.cast::<[Lanes; N]>(),
            &*outputs.cast::<[*mut T; M]>(),
        );
        vectorised!(
            S,
            for (first, end) in Sweep::new(len) {
                let (inputs, outputs, constants) =
                    (*inputs, *outputs, constants.cast::<[T; K]>().read());
                let mut pointers =
                    inputs.map(|input| input.start.cast::<T>().add(first * input.step));
                let mut totals = [[T::ZERO; WIDTH]; M];
                for at in (first..end).step_by(WIDTH) {
                    for line in 0..size_of::<[T; WIDTH]>() / 64 {
                        ahead.plus(at * size_of::<T>() + 64 * line).prefetch();
                    }
                    let mut results = [[T::ZERO; WIDTH]; M];
                    for lane in 0..WIDTH {
                        let mut arguments = [T::ZERO; N];
                        for n in 0..N {
                            arguments[n] = pointers[n].add(lane).read();
                        }
                        let values = F::eval(arguments, constants);
                        for m in 0..M {
                            results[m][lane] = values[m];
                        }
                    }
                    for m in 0..M {
                        if m < 32 && SUMS >> m & 1 == 1 {
                            for lane in 0..WIDTH {
                                totals[m][lane] =
                                    T::call::<Add>([totals[m][lane], results[m][lane], T::ZERO]);
                            }
                        } else {
                            outputs[m]
                                .add(at)
                                .cast::<[T; WIDTH]>()
                                .write_unaligned(results[m]);
                        }
                    }
                    for n in 0..N {
                        pointers[n] = pointers[n].add(inputs[n].step * WIDTH);
                    }
                }
                for m in 0..M {
                    if m < 32 && SUMS >> m & 1 == 1 {
                        outputs[m].cast::<[T; WIDTH]>().write_unaligned(totals[m]);
                    }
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
    T: Real,
    S: Vector<Lane = T>,
    F: Formula<N, K, 1>,
    R: Function,
    const N: usize,
    const K: usize,
    const COLUMNS: u32,
>(
    panels: *const *const u8,
    constants: *const u8,
    depth: usize,
    out: *mut u8,
    pitch: usize,
    is_first: bool,
) {
    // SAFETY: the promise of `Tiler`.
    unsafe {
        // They have just been stored one by one, and a wider load would wait for those stores.
        let panels: [*const T; N] = array(|n| panels.add(n).read_volatile().cast());
        let (constants, out) = (constants.cast::<[T; K]>().read(), out.cast::<T>());
        vectorised!(S, {
            let half = S::LEN;
            for row in 0..tile_rows::<S>() {
                prefetch(out.add(row * pitch));
                prefetch(out.add(row * pitch + 2 * half - 1));
            }
            let start = [[S::splat(identity::<R, T>()); 2]; MOST_TILE_ROWS];
            // Adding through the multipliers leaves the adders to the formula.
            let one = std::hint::black_box(T::ONE);
            // `$step` folds a row's two vectors. The rows are written out, because the totals stay in registers
            // only if every index is a constant.
            macro_rules! sweep {
                (|$row:ident, $pair:ident| $step:block) => {
                    for k in 0..depth {
                        // Left to see single lanes, the compiler loads pieces and shuffles them together.
                        let mut vectors = [start[0]; N];
                        for n in 0..N {
                            if COLUMNS >> n & 1 == 1 {
                                let first = panels[n].add(k * 2 * half).cast::<S>();
                                vectors[n] = [first.read_volatile(), first.add(1).read_volatile()];
                            }
                        }
                        sweep!(@rows k, vectors, $row, $pair, $step, 0 1 2 3 4 5);
                    }
                };
                (@rows $k:ident, $vectors:ident, $row:ident, $pair:ident, $step:block, $($number:literal)*) => {$(if const { $number < tile_rows::<S>() } {
                    let [mut values, mut others] = [[T::ZERO; 2 * MOST_LANES]; 2];
                    for lane in 0..2 * S::LEN {
                        let mut arguments = [T::ZERO; N];
                        for n in 0..N {
                            arguments[n] = match COLUMNS >> n & 1 {
                                1 => (&raw const $vectors[n]).cast::<T>().add(lane).read(),
                                _ => panels[n].add($number * ROW_PITCH + $k).read(),
                            };
                        }
                        [values[lane], others[lane]] = match F::factors(arguments, constants) {
                            Some(factors) => factors,
                            None => [F::eval(arguments, constants)[0], one],
                        };
                    }
                    let ($row, $pair) = ($number, [
                        [S::load(values.as_ptr()), S::load(others.as_ptr())],
                        [S::load(values.as_ptr().add(half)), S::load(others.as_ptr().add(half))],
                    ]);
                    $step
                })*};
            }
            // The hardware's `min` and `max` lose NaN, but a sum of products keeps it. If that sum is NaN, for
            // this reason or another, the tile is done again with care.
            let (mut totals, mut canaries) = (start, [S::splat(T::ZERO); 4]);
            sweep!(|row, both| {
                let pair = [both[0][0], both[1][0]];
                for part in 0..2 {
                    totals[row][part] = match R::OP {
                        Op::Add => pair[part].mul_add(both[part][1], totals[row][part]),
                        Op::Mul => totals[row][part].mul(pair[part]),
                        Op::Maximum => totals[row][part].max(pair[part]),
                        _ => totals[row][part].min(pair[part]),
                    };
                }
                if const { matches!(R::OP, Op::Maximum | Op::Minimum) } {
                    canaries[row % 4] = pair[0].mul_add(pair[1], canaries[row % 4]);
                }
            });
            let [a, b, c, d] = canaries;
            if const { matches!(R::OP, Op::Maximum | Op::Minimum) }
                && a.add(b).add(c.add(d)).sum().to::<f64>().is_nan()
            {
                totals = start;
                sweep!(|row, pair| {
                    for part in 0..2 {
                        totals[row][part] =
                            combine_vectors::<S, R>(totals[row][part], pair[part][0]);
                    }
                });
            }
            for row in 0..tile_rows::<S>() {
                for part in 0..2 {
                    let (at, total) = (out.add(row * pitch + part * half), totals[row][part]);
                    (if is_first {
                        total
                    } else {
                        combine_vectors::<S, R>(S::load(at), total)
                    })
                    .store(at);
                }
            }
        });
    }
}
