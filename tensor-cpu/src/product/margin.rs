//! Gives a padded window its zeros one block at a time, so that no copy of the whole tensor is made.
//!
//! The product has the strides of such a copy. Before each block, just the part that it reads is written to scratch memory.

use crate::{
    blocks::Block,
    pass::TaskMemory,
    simd::{
        Isa,
        sheet::{self, Move, Mover, Sheet},
    },
};
use indicial_ir::{Access, DType, IndexId, sizes::Dims};
use indicial_runtime::{
    bind::{Frame, Padded, Strided},
    launch::Origin,
    layout::Strides,
};
use smallvec::SmallVec;
use std::{cmp::Reverse, ops::Range};

pub struct Margin {
    source: Origin,
    dtype: DType,
    loader: Mover,
    /// Outermost first in the copy. There are at least two.
    axes: Vec<Axis>,
    /// Those of the product's indices.
    sizes: Dims,
}

/// Positions count from that at the product's first point.
struct Axis {
    slopes: Strides,
    /// Those that the tensor has.
    inside: Range<isize>,
    stride: isize,
    /// The stride in the copy.
    pitch: isize,
}

impl Axis {
    /// The positions that a box of points reads.
    fn reach(&self, origin: &[usize], extents: impl Iterator<Item = usize>) -> Range<isize> {
        let first: isize = origin
            .iter()
            .zip(&self.slopes)
            .map(|(&at, slope)| at as isize * slope)
            .sum();
        let ends = extents
            .zip(&self.slopes)
            .map(|(len, slope)| (len as isize - 1) * slope);
        ends.fold(first..first + 1, |all, end| {
            all.start + end.min(0)..all.end + end.max(0)
        })
    }
}

impl Margin {
    /// With the operand that stands for the copy. `None` unless the access needs one, and that is smaller than its reads.
    pub fn new(
        frame: &Frame,
        access: &Access,
        indices: &[IndexId],
        batch: &[IndexId],
        isa: Isa,
    ) -> Option<(Self, Strided)> {
        let Padded {
            strided,
            borders,
            slopes,
        } = frame.padded(access, indices)?;
        let dtype = strided.dtype;
        let bits = [DType::U16, DType::U32, DType::U64]
            .into_iter()
            .find(|it| it.size() == dtype.size());
        let axis = |(slopes, &stride): (Strides, &isize)| Axis {
            slopes,
            inside: isize::MIN..isize::MAX,
            stride,
            pitch: 0,
        };
        let mut axes = Vec::from_iter(
            slopes
                .into_iter()
                .zip(frame.strides(access.tensor))
                .map(axis),
        );
        for border in &borders {
            axes[border.axis].inside = -border.start..border.size.checked_sub(border.start)?;
        }
        if axes.len() < 2 {
            axes.push(axis((Strides::from_elem(0, indices.len()), &0)));
        }
        let sizes: Dims = indices.iter().map(|&it| frame.size(it)).collect();
        let len = |axis: &Axis| axis.reach(&[], sizes.iter().copied()).len();
        axes.sort_by_key(|it| (len(it) > 1, Reverse(it.stride.unsigned_abs())));
        // A block has few positions of the batch, so those go outermost.
        let is_batch = |axis: &Axis| {
            axis.slopes
                .iter()
                .zip(indices)
                .all(|(&slope, it)| slope == 0 || batch.contains(it))
        };
        let outer = axes.len() - 1;
        axes[..outer].sort_by_key(|it| !is_batch(it));
        let mut volume = 1isize;
        for axis in axes.iter_mut().rev() {
            (axis.pitch, volume) = (volume, volume.checked_mul(len(axis).try_into().ok()?)?);
        }
        (!borders.is_empty() && (volume as usize) < frame.volume(&access.ordered_indices()))
            .then_some(())?;
        let copy = Strided {
            origin: Origin::Local(0),
            dtype,
            strides: (0..indices.len())
                .map(|index| axes.iter().map(|it| it.slopes[index] * it.pitch).sum())
                .collect(),
        };
        let loader = sheet::mover(Move::Load, bits?, isa);
        Some((
            Self {
                source: strided.origin,
                dtype,
                loader,
                axes,
                sizes,
            },
            copy,
        ))
    }

    pub fn is_copy(operand: &Strided) -> bool {
        matches!(operand.origin, Origin::Local(_))
    }

    fn reaches(&self, origin: &[usize], extents: &[usize]) -> SmallVec<[Range<isize>; 6]> {
        let extents = || extents.iter().chain(&self.sizes[extents.len()..]).copied();
        self.axes
            .iter()
            .map(|it| it.reach(origin, extents()))
            .collect()
    }

    /// For blocks of the result with these extents.
    pub fn scratch_bytes(&self, extents: &[usize]) -> usize {
        let reaches = self.reaches(&[], extents);
        let last: isize = reaches
            .iter()
            .zip(&self.axes)
            .map(|(reach, it)| (reach.len() as isize - 1) * it.pitch)
            .sum();
        (last as usize + 1).saturating_mul(self.dtype.size())
    }

    /// Writes what a block reads, and returns where its first point lies.
    ///
    /// # Safety
    /// The memory must be that of the launch, and `scratch` as large as stated above.
    pub unsafe fn fill(&self, memory: TaskMemory, block: &Block, scratch: *mut u8) -> *mut u8 {
        let reaches = self.reaches(&block.origin, &block.extents);
        // SAFETY: the caller's promise.
        unsafe {
            self.fill_part(
                &self.axes,
                &reaches,
                Some(memory.pointer(self.source)),
                scratch,
            )
        };
        let before = |(reach, axis): (&Range<isize>, &Axis)| {
            (axis.reach(&block.origin, [].into_iter()).start - reach.start) * axis.pitch
        };
        let skipped: isize = reaches.iter().zip(&self.axes).map(before).sum();
        scratch.wrapping_offset(skipped * self.dtype.size() as isize)
    }

    /// Takes the inner axes. There is no source if an outer position is outside the tensor.
    unsafe fn fill_part(
        &self,
        axes: &[Axis],
        reaches: &[Range<isize>],
        source: Option<*mut u8>,
        to: *mut u8,
    ) {
        let size = self.dtype.size() as isize;
        let [down, across] = axes else {
            for (number, position) in reaches[0].clone().enumerate() {
                let Axis {
                    inside,
                    stride,
                    pitch,
                    ..
                } = &axes[0];
                let source = source
                    .filter(|_| inside.contains(&position))
                    .map(|it| it.wrapping_offset(position * stride * size));
                // SAFETY: the promise of `fill`.
                unsafe {
                    self.fill_part(
                        &axes[1..],
                        &reaches[1..],
                        source,
                        to.offset(number as isize * pitch * size),
                    )
                };
            }
            return;
        };
        let [rows, columns] = [0, 1].map(|it| {
            reaches[it].start.max(axes[it].inside.start)..reaches[it].end.min(axes[it].inside.end)
        });
        let len = (reaches[0].len() - 1) * down.pitch as usize + reaches[1].len();
        // SAFETY: the promise of `fill`. Only positions that are inside on every axis are read.
        unsafe {
            to.write_bytes(0, len * size as usize);
            if let Some(source) = source.filter(|_| !rows.is_empty() && !columns.is_empty()) {
                (self.loader)(&Sheet {
                    tensor: source.wrapping_offset(
                        (rows.start * down.stride + columns.start * across.stride) * size,
                    ),
                    buffer: source,
                    stride: across.stride,
                    row_stride: down.stride,
                    listing: None,
                    lanes: to.offset(
                        ((rows.start - reaches[0].start) * down.pitch + columns.start
                            - reaches[1].start)
                            * size,
                    ),
                    pitch: down.pitch as usize,
                    len: columns.len(),
                    rows: rows.len(),
                });
            }
        }
    }
}
