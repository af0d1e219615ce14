//! Convolutions with many channels. The window is read where it lies, and vectors run along the other factor's side.
//!
//! A *line* is a row or column of the window's side. Lines that leave the tensor at the same steps of the depth are computed
//! together, without those steps. So padding takes neither memory nor products.

use super::{blocked::Method, geometry::Geometry, pack::Reader};
use crate::{
    blocks::Block,
    simd::{Matmul, Real, Tap, TapProduct},
};
use indicial_runtime::{bind::Border, launch::Location};
use std::{marker::PhantomData, ops::Range};

/// The depth summed before it is added to the result.
const DEPTH: usize = 384;
/// With fewer channels or less depth, sorting the lines and turning their sums costs more than packing the window. With
/// fewer lines, packing the other factor would not pay.
const LEAST_CHANNELS: usize = 32;
const LEAST_DEPTH: usize = 256;
const LEAST_LINES: usize = 96;
/// The most of each in a block.
const CHANNELS: usize = 128;
const LINES: usize = 800;

pub struct Sliding<T> {
    /// The operand that is the window.
    window: usize,
    /// Each with the least and the most that the depth adds to its position.
    borders: Vec<(Border, [isize; 2])>,
    width: usize,
    step: usize,
    lane: PhantomData<fn() -> T>,
}

/// The lines of a block, in the order in which they are computed.
struct Lines {
    offsets: Vec<isize>,
    /// Where each line of the block is in that order.
    places: Vec<usize>,
    /// Lines that go together, and the position of the first on each border.
    classes: Vec<(Range<usize>, Vec<isize>)>,
}

impl<T: Real> Sliding<T> {
    pub fn new(geometry: &Geometry, window: usize, borders: Vec<Border>) -> Option<Self> {
        let (settings, width) = (
            geometry.settings,
            Matmul::<T>::panel_width(geometry.settings.isa)?,
        );
        let [lines, channels] = [window, 1 - window].map(|it| geometry.lines(it));
        let reach = |border: Border| {
            let ends = geometry
                .depth
                .iter()
                .map(|&it| border.slopes[it] * (geometry.sizes[it] as isize - 1));
            let reach = ends.fold([0; 2], |[low, high], it| {
                [low + it.min(0), high + it.max(0)]
            });
            (border, reach)
        };
        let borders = Vec::from_iter(borders.into_iter().map(reach));
        let classes = borders.iter().fold(1usize, |all, (border, [low, high])| {
            let moving = Vec::from_iter(lines.iter().copied().filter(|&it| border.slopes[it] != 0));
            all.saturating_mul(geometry.volume(&moving).min((high - low) as usize + 1))
        });
        let moves_in_batch =
            |it: &(Border, _)| geometry.batch.iter().any(|&axis| it.0.slopes[axis] != 0);
        let depth = geometry.volume(&geometry.depth);
        let suits = geometry.operands[window].dtype == T::DTYPE
            && depth >= settings.scaled(LEAST_DEPTH)
            && geometry.volume(channels) >= settings.scaled(LEAST_CHANNELS)
            && geometry.volume(lines)
                >= settings
                    .scaled(LEAST_LINES)
                    .max(classes.saturating_mul(settings.scaled(4)))
            && !borders.iter().any(moves_in_batch);
        suits.then(|| Self {
            window,
            borders,
            width,
            step: depth.div_ceil(depth.div_ceil(settings.scaled(DEPTH))),
            lane: PhantomData,
        })
    }

    /// As rows and columns.
    fn turned(&self, lines: usize, channels: usize) -> (usize, usize) {
        match self.window {
            0 => (lines, channels),
            _ => (channels, lines),
        }
    }

    fn lines(&self, geometry: &Geometry, block: &Block) -> Lines {
        let axes = geometry.lines(self.window);
        let along = |slopes: &[isize]| {
            let mut all = Vec::new();
            geometry.offsets_by(slopes, axes, 0..geometry.len(axes, block), &mut all);
            all
        };
        let positions = self.borders.iter().map(|(border, _)| {
            let moved = block.origin.iter().zip(&border.slopes);
            let start = moved.fold(border.start, |sum, (&at, slope)| sum + at as isize * slope);
            Vec::from_iter(along(&border.slopes).into_iter().map(|it| start + it))
        });
        let positions = Vec::from_iter(positions);
        // Lines that stay inside a border need not agree on their position.
        let class = |line: usize| {
            let all = self.borders.iter().zip(&positions);
            all.map(move |((border, [low, high]), all)| {
                Some(all[line]).filter(|it| it + low < 0 || it + high >= border.size)
            })
        };
        let offsets = along(&geometry.operands[self.window].strides);
        let (mut order, mut outer): (Vec<_>, Vec<_>) =
            (0..offsets.len()).partition(|&line| class(line).all(|it| it.is_none()));
        let inner = order.len();
        outer.sort_by(|&a, &b| class(a).cmp(class(b)));
        order.extend(outer);
        let others = order[inner..].chunk_by(|&a, &b| class(a).eq(class(b)));
        let mut end = 0;
        let classes = [&order[..inner]]
            .into_iter()
            .chain(others)
            .filter(|it| !it.is_empty())
            .map(|members| {
                end += members.len();
                (
                    end - members.len()..end,
                    positions.iter().map(|it| it[members[0]]).collect(),
                )
            });
        let mut places = vec![0; order.len()];
        order
            .iter()
            .enumerate()
            .for_each(|(place, &line)| places[line] = place);
        Lines {
            classes: classes.collect(),
            offsets: order.iter().map(|&it| offsets[it]).collect(),
            places,
        }
    }

    /// Zero times infinity is NaN, so the taps that were left out may still change the result of some lines.
    ///
    /// # Safety
    /// That of [`TapProduct::run`], for the product and for one row in `spare`.
    unsafe fn add_nans(geometry: &Geometry, product: TapProduct<T>, taps: &[Tap], spare: *mut T) {
        let zeros = TapProduct {
            left: &T::ZERO,
            rows: &[0],
            taps,
            out: spare,
            adds: false,
            ..product
        };
        // SAFETY: the caller's promise.
        unsafe {
            zeros.run(geometry.settings.isa);
            let sums = std::slice::from_raw_parts(spare, product.columns);
            if sums.iter().fold(false, |any, &it| any | (it != T::ZERO)) {
                for (column, &nan) in sums.iter().enumerate().filter(|it| *it.1 != T::ZERO) {
                    (0..product.rows.len())
                        .for_each(|row| product.out.add(row * product.pitch + column).write(nan));
                }
            }
        }
    }
}

/// The taps that stay inside, in order, and those that leave. The latter have no offset in the left factor.
fn split<'a>(
    taps: &'a mut [Tap],
    depth: &[isize],
    leaves: &[bool],
    width: usize,
) -> (&'a [Tap], &'a [Tap]) {
    let (mut front, mut back) = (0, depth.len());
    for (k, (&left, &leaves)) in depth.iter().zip(leaves).enumerate() {
        back -= usize::from(leaves);
        let (at, left) = if leaves { (back, 0) } else { (front, left) };
        taps[at] = Tap {
            left,
            right: (k * width) as isize,
        };
        front += usize::from(!leaves);
    }
    taps[..depth.len()].split_at(front)
}

impl<T: Real> Method for Sliding<T> {
    fn tile(&self) -> (usize, usize) {
        self.turned(16, self.width)
    }

    fn limits(&self) -> (usize, usize) {
        self.turned(LINES, CHANNELS)
    }

    fn work(&self, steps: usize) -> usize {
        steps / 2
    }

    fn scratch_bytes(&self, _: &Geometry, rows: usize, columns: usize) -> usize {
        let (lines, channels) = self.turned(rows, columns);
        (self.step + 1 + lines) * (channels + 16) * size_of::<T>()
    }

    unsafe fn compute(
        &self,
        geometry: &Geometry,
        block: &Block,
        origins: &[Location],
        out: *mut u8,
        pitch: usize,
        scratch: *mut u8,
    ) {
        let (other, lines) = (1 - self.window, self.lines(geometry, block));
        let channels = geometry.len(geometry.lines(other), block);
        // The excess keeps the lines' sums in different cache sets.
        let own_pitch = channels.next_multiple_of(self.width) + 16;
        let panels = scratch.cast::<T>();
        let [spare, sums] = [0, 1].map(|it| panels.wrapping_add((self.step + it) * own_pitch));
        let mut reader = Reader::new(geometry, other, block, origins);
        let (mut depth, mut moves) = (Vec::new(), vec![Vec::new(); self.borders.len()]);
        let (mut leaves, mut taps) = (Vec::new(), vec![Tap { left: 0, right: 0 }; self.step]);
        let total = geometry.volume(&geometry.depth);
        for first in (0..total).step_by(self.step) {
            let steps = first..total.min(first + self.step);
            geometry.offsets(other, &geometry.depth, steps.clone(), &mut reader.depth);
            geometry.offsets(self.window, &geometry.depth, steps.clone(), &mut depth);
            for ((border, _), moves) in self.borders.iter().zip(&mut moves) {
                geometry.offsets_by(&border.slopes, &geometry.depth, steps.clone(), moves);
            }
            // SAFETY: the promise of `Method`; the scratch memory holds whole panels.
            unsafe { reader.pack_columns(panels, self.width) };
            for (members, positions) in &lines.classes {
                leaves.clear();
                leaves.resize(depth.len(), false);
                for (((border, _), start), moves) in self.borders.iter().zip(positions).zip(&moves)
                {
                    let all = leaves.iter_mut().zip(moves);
                    all.for_each(|(leaves, by)| {
                        *leaves |= (start + by) as usize >= border.size as usize
                    });
                }
                let (inside, outside) = split(&mut taps, &depth, &leaves, self.width);
                let product = TapProduct {
                    left: origins[self.window].pointer().cast(),
                    rows: &lines.offsets[members.clone()],
                    taps: inside,
                    right: panels,
                    panel_stride: steps.len() * self.width,
                    columns: channels,
                    out: sums.wrapping_add(members.start * own_pitch),
                    pitch: own_pitch,
                    adds: first > 0,
                };
                // SAFETY: as above. At these taps, every line of the class is inside all borders.
                unsafe {
                    product.run(geometry.settings.isa);
                    if !outside.is_empty() {
                        Self::add_nans(geometry, product, outside, spare);
                    }
                }
            }
        }
        let by_line = Vec::from_iter(lines.places.iter().map(|it| (it * own_pitch) as isize));
        let mut sides = [by_line, (0..channels as isize).collect()];
        sides.rotate_left(self.window);
        let rows = sides[0].len();
        // SAFETY: the promise of `Method`, and all the sums have been written.
        unsafe {
            Reader::of_scratch(sums, geometry.settings.isa, sides).pack_rows(
                0..rows,
                out.cast::<T>(),
                pitch,
            )
        };
    }
}
