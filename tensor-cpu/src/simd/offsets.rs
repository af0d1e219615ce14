//! Moves lanes whose offsets in a tensor repeat from row to row, as those of a batch of small matrices do.
//!
//! With AVX-512, a vector of lanes is put together from a few *windows*: stretches of the tensor as long as a vector, each
//! read under a mask and permuted. Otherwise the lanes move one by one.

use super::{
    Isa, RUN,
    lane::{self, ListedTransfer, OUTSIDE},
    sheet::Move,
};
use indicial_ir::DType;

const VECTOR_BYTES: usize = 64;
/// A period of fewer lanes is repeated, so that moving it one by one outweighs the call.
const LEAST_PERIOD: usize = 256;
/// Each takes two of the seven registers for masks.
const MOST_WINDOWS: usize = 3;

/// The rows of a run: the offsets of the first, with `None` for a lane that has no element, and how far each lies from the
/// one before.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub first: &'a [Option<i64>],
    pub step: i64,
    pub count: usize,
}

pub struct Offsets {
    /// They repeat, `shift` bytes further on. If they do, they are whole vectors.
    period: Box<[i32]>,
    shift: isize,
    dtype: DType,
    singly: ListedTransfer,
    /// For the period's whole vectors, in order. There are none if the lanes move one by one.
    bundles: Box<[Bundle]>,
}

/// Windows of one vector, few enough to stay in registers for all periods of a run.
struct Bundle {
    vector: usize,
    windows: Box<[Window]>,
    permute: Permuter,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
struct Window {
    /// For each lane of a load, its element in the window. For a store it is the other way round.
    picks: [u8; VECTOR_BYTES],
    /// In bytes.
    start: isize,
    /// A bit for each element that moves, and for each lane.
    elements: u64,
    lanes: u64,
}

/// Moves `count` vectors. Both sides come with the bytes from one to the next.
type Permuter =
    unsafe fn(&[Window], tensor: (*mut u8, isize), lanes: (*mut u8, usize), count: usize);

/// For a bundle of so many windows, and whether it is its vector's first.
type Permuters = fn(usize, bool) -> Permuter;

impl Rows<'_> {
    /// The fewest that make whole vectors and at least so many lanes, or else all.
    fn in_a_period(self, width: usize, least: usize) -> usize {
        let suits = |lanes: usize| lanes >= least && lanes.is_multiple_of(width);
        (1..self.count)
            .find(|it| suits(it * self.first.len()))
            .unwrap_or(self.count)
    }

    /// The offsets of the first lanes. `None` if one is too far.
    fn offsets(self, len: usize) -> Option<Vec<i32>> {
        let of_row = |row: usize| {
            self.first.iter().map(move |&offset| match offset {
                Some(offset) => {
                    let moved = offset.checked_add(self.step.checked_mul(row as i64)?)?;
                    i32::try_from(moved).ok().filter(|&it| it != OUTSIDE)
                }
                None => Some(OUTSIDE),
            })
        };
        (0..self.count).flat_map(of_row).take(len).collect()
    }
}

/// Groups the lanes of a vector by their windows, of which there is at least one. Each comes with its offset, in order.
fn by_windows(vector: &[i32], width: usize, mut visit: impl FnMut(&[(i32, usize)])) {
    let mut lanes = Vec::from_iter(vector.iter().copied().zip(0..).filter(|it| it.0 != OUTSIDE));
    lanes.sort_unstable();
    let mut rest = &lanes[..];
    loop {
        let is_near = |it: &(i32, usize)| (it.0.abs_diff(rest[0].0) as usize) < width;
        let (window, later) = rest.split_at(rest.partition_point(is_near));
        visit(window);
        if later.is_empty() {
            return;
        }
        rest = later;
    }
}

fn windows_per_lane(offsets: &[i32], width: usize) -> f32 {
    let mut count = 0;
    for vector in offsets.chunks(width) {
        by_windows(vector, width, |_| count += 1);
    }
    count as f32 / offsets.len() as f32
}

impl Offsets {
    /// Roughly the cycles per lane, and the permuter if that is the quicker.
    fn way(rows: Rows, how: Move, dtype: DType, isa: Isa) -> Option<(f32, Option<Permuters>)> {
        let width = VECTOR_BYTES / dtype.size();
        let windows = windows_per_lane(&rows.offsets(4 * width)?, width);
        let [per_lane, per_window] = if how == Move::Load {
            [0.6, 1.5]
        } else {
            [1.0, 2.0]
        };
        // Each bundle is a call, which serves all periods.
        let periods = rows.count.min(RUN / rows.first.len()) / rows.in_a_period(width, 1);
        let per_vector = 0.6 + 5.0 / periods.max(1) as f32;
        let permuted = per_vector / width as f32 + per_window * windows;
        let permuter = permuter(how, dtype, isa).filter(|_| permuted < per_lane + 0.2);
        // Even one by one, each window is another cache line.
        Some((
            permuter.map_or(per_lane + 1.4 * windows, |_| permuted),
            permuter,
        ))
    }

    /// Roughly the cycles per lane. `None` if [`Self::new`] would be.
    pub fn cost(rows: Rows, how: Move, dtype: DType, isa: Isa) -> Option<f32> {
        let farthest = rows
            .first
            .iter()
            .flatten()
            .map(|it| it.unsigned_abs())
            .max();
        let reach = rows.step.unsigned_abs().checked_mul(rows.count as u64)?;
        (reach.checked_add(farthest.unwrap_or(0))? < i32::MAX as u64).then_some(())?;
        Some(Self::way(rows, how, dtype, isa)?.0)
    }

    /// No two lanes of a store may have the same element.
    pub fn new(rows: Rows, how: Move, dtype: DType, isa: Isa) -> Option<Self> {
        let (len, size) = (rows.first.len(), dtype.size());
        let width = VECTOR_BYTES / size;
        let permuter = Self::way(rows, how, dtype, isa)?.1;
        let least = if permuter.is_some() { 1 } else { LEAST_PERIOD };
        let count = rows.in_a_period(width, least);
        let period = rows.offsets(count * len)?;

        let mut bundles = Vec::new();
        for (vector, (offsets, permuters)) in period
            .chunks_exact(width)
            .zip(permuter.iter().cycle())
            .enumerate()
        {
            let mut windows = Vec::new();
            by_windows(offsets, width, |members| {
                let first = members.first().map_or(0, |it| it.0);
                let mut window = Window {
                    picks: [0; VECTOR_BYTES],
                    start: (first as isize).wrapping_mul(size as isize),
                    elements: 0,
                    lanes: 0,
                };
                for &(offset, lane) in members {
                    let element = offset.abs_diff(first) as usize;
                    let [to, from] = if how == Move::Load {
                        [lane, element]
                    } else {
                        [element, lane]
                    };
                    window.picks[to * size] = from as u8;
                    window.elements |= 1 << element;
                    window.lanes |= 1 << lane;
                }
                windows.push(window);
            });
            bundles.extend(
                windows
                    .chunks(MOST_WINDOWS)
                    .enumerate()
                    .map(|(number, windows)| Bundle {
                        vector,
                        windows: windows.into(),
                        permute: permuters(windows.len(), number == 0),
                    }),
            );
        }
        Some(Self {
            shift: (rows.step as isize).wrapping_mul((count * size) as isize),
            dtype,
            singly: match how {
                Move::Load => lane::listed_loader(dtype, period.contains(&OUTSIDE)),
                Move::Store => lane::listed_storer(dtype),
                Move::Add => lane::listed_adder(dtype),
            },
            bundles: bundles.into(),
            period: period.into(),
        })
    }

    /// Moves the first `len` lanes, which are at most those of the rows that it was made for.
    ///
    /// # Safety
    /// Those of their elements that exist must lie in the tensor, and the lanes, of the compute type, in other memory.
    pub unsafe fn run(&self, tensor: *mut u8, lanes: *mut u8, len: usize) {
        let mut done = 0;
        // SAFETY: the caller's promise. A permuter touches only the elements of the whole vectors that it is given.
        unsafe {
            if let Some(last) = self.bundles.last() {
                let (size, period) = (self.dtype.size(), last.vector + 1);
                let vectors = len * size / VECTOR_BYTES;
                let (periods, more) = (vectors / period, vectors % period);
                for Bundle {
                    vector,
                    windows,
                    permute,
                } in &self.bundles
                {
                    let lanes = (
                        lanes.wrapping_add(vector * VECTOR_BYTES),
                        period * VECTOR_BYTES,
                    );
                    permute(
                        windows,
                        (tensor, self.shift),
                        lanes,
                        periods + usize::from(*vector < more),
                    );
                }
                done = (vectors * VECTOR_BYTES) >> size.trailing_zeros();
            }
            while done < len {
                let (periods, at) = (done / self.period.len(), done % self.period.len());
                let offsets = &self.period[at..self.period.len().min(at + len - done)];
                let tensor = tensor.wrapping_offset(self.shift.wrapping_mul(periods as isize));
                (self.singly)(
                    tensor,
                    offsets,
                    lanes.add(done * self.dtype.compute().size()),
                );
                done += offsets.len();
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn permuter(_: Move, _: DType, _: Isa) -> Option<Permuters> {
    None
}

#[cfg(target_arch = "x86_64")]
fn permuter(how: Move, dtype: DType, isa: Isa) -> Option<Permuters> {
    use super::{
        array,
        isa::Set,
        read,
        vector::{Avx512, Vbmi, Vector},
        write,
    };
    use std::arch::x86_64::*;

    macro_rules! of {
        ($Set:ty, $load:ident, $store:ident, $permute:ident) => {{
            unsafe fn run<const LOADS: bool, const IS_FIRST: bool, const COUNT: usize>(
                windows: &[Window],
                (mut tensor, shift): (*mut u8, isize),
                (mut lanes, pitch): (*mut u8, usize),
                count: usize,
            ) {
                let windows: &[Window; COUNT] = windows.try_into().expect("it was chosen for them");
                // SAFETY: the promise of `Offsets::run`, and the CPU has the set. What is masked off is not touched.
                unsafe {
                    <$Set>::enter(
                        #[inline(always)]
                        move || {
                            let windows: [_; COUNT] = array(
                                #[inline(always)]
                                |n| {
                                    let Window { picks, start, elements, lanes } = &windows[n];
                                    (read(picks.as_ptr().cast::<__m512i>()), *start, *elements, *lanes)
                                },
                            );
                            for _ in 0..count {
                                let mut vector = match LOADS && IS_FIRST {
                                    true => _mm512_setzero_si512(),
                                    false => read(lanes.cast()),
                                };
                                for n in 0..COUNT {
                                    let (picks, start, elements, taken) = windows[n];
                                    let at = tensor.wrapping_offset(start);
                                    if LOADS {
                                        vector = $permute(vector, taken as _, picks, $load(elements as _, at.cast()));
                                    } else {
                                        $store(at.cast(), elements as _, $permute(vector, !0, picks, vector));
                                    }
                                }
                                if LOADS {
                                    write(lanes.cast(), vector);
                                }
                                (tensor, lanes) = (tensor.wrapping_offset(shift), lanes.wrapping_add(pitch));
                            }
                        },
                    )
                }
            }
            fn of_count<const LOADS: bool, const IS_FIRST: bool>(count: usize) -> Permuter {
                let all: [Permuter; MOST_WINDOWS] =
                    [run::<LOADS, IS_FIRST, 1>, run::<LOADS, IS_FIRST, 2>, run::<LOADS, IS_FIRST, 3>];
                all[count - 1]
            }
            match how {
                Move::Load => |count, is_first| match is_first {
                    true => of_count::<true, true>(count),
                    false => of_count::<true, false>(count),
                },
                _ => |count, _| of_count::<false, false>(count),
            }
        }};
    }
    (isa.set() == Set::Avx512 && how != Move::Add && dtype == dtype.compute()).then_some(())?;
    Some(match dtype.size() {
        1 if Vbmi::is_detected() => of!(
            Vbmi,
            _mm512_maskz_loadu_epi8,
            _mm512_mask_storeu_epi8,
            _mm512_mask_permutexvar_epi8
        ),
        2 => of!(
            Avx512,
            _mm512_maskz_loadu_epi16,
            _mm512_mask_storeu_epi16,
            _mm512_mask_permutexvar_epi16
        ),
        4 => of!(
            Avx512,
            _mm512_maskz_loadu_epi32,
            _mm512_mask_storeu_epi32,
            _mm512_mask_permutexvar_epi32
        ),
        8 => of!(
            Avx512,
            _mm512_maskz_loadu_epi64,
            _mm512_mask_storeu_epi64,
            _mm512_mask_permutexvar_epi64
        ),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each lane gets its own element, no other byte of either side changes, and every length of a run is served.
    #[test]
    fn lanes_move_as_their_offsets_say() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let dtype = rng
                .choice([DType::U8, DType::I16, DType::F32, DType::I64])
                .unwrap();
            let (size, len, count) = (dtype.size(), rng.usize(1..20), rng.usize(1..90));
            let pitch = len + rng.usize(..2 * len);
            let mut first = Vec::from_iter((0..pitch as i64).map(Some));
            rng.shuffle(&mut first);
            first.truncate(len);
            first
                .iter_mut()
                .filter(|_| rng.u8(..9) == 0)
                .for_each(|it| *it = None);
            let (step, origin) = match rng.bool() {
                true => (pitch as i64, 0),
                false => (-(pitch as i64), pitch * (count - 1)),
            };
            let (rows, moved) = (
                Rows {
                    first: &first,
                    step,
                    count,
                },
                rng.usize(1..=len * count),
            );
            let mut random = |len: usize| Vec::from_iter((0..len).map(|_| rng.u64(..)));
            let bytes =
                |words: &[u64]| Vec::from_iter(words.iter().flat_map(|it| it.to_ne_bytes()));
            for (isa, how) in Isa::available().flat_map(|it| [(it, Move::Load), (it, Move::Store)])
            {
                let (mut tensor, mut lanes) = (random(pitch * count), random(len * count));
                let mut expected = (bytes(&tensor), bytes(&lanes));
                for lane in 0..moved {
                    let own = &mut expected.1[lane * size..][..size];
                    let at =
                        first[lane % len].map(|it| origin as i64 + it + (lane / len) as i64 * step);
                    match (
                        at.map(|at| &mut expected.0[at as usize * size..][..size]),
                        how,
                    ) {
                        (Some(element), Move::Load) => own.copy_from_slice(element),
                        (Some(element), _) => element.copy_from_slice(own),
                        (None, Move::Load) => own.fill(0),
                        (None, _) => {}
                    }
                }
                let offsets = Offsets::new(rows, how, dtype, isa).unwrap();
                // SAFETY: both have a word for each element.
                unsafe {
                    offsets.run(
                        tensor.as_mut_ptr().byte_add(origin * size).cast(),
                        lanes.as_mut_ptr().cast(),
                        moved,
                    )
                };
                assert_eq!(
                    (bytes(&tensor), bytes(&lanes)),
                    expected,
                    "{dtype} {first:?} {step} {moved}"
                );
            }
        }
    }
}
