//! A product of strided operands, seen as a batch of matrix products.

use crate::{
    blocks::{Block, Blocks},
    settings::Settings,
};
use indicial_ir::{DType, IndexId, sizes::Dims};
use indicial_runtime::{
    bind::{Frame, Sides, Strided},
    layout::{Strides, even_stride},
};
use smallvec::SmallVec;

/// Axes are positions in a list of indices: first those of the result, then those summed over. Each
/// group of axes is outermost first, and is walked as one flat axis.
pub struct Geometry {
    pub sizes: Dims,
    /// The number of the result's axes.
    pub kept: usize,
    pub operands: SmallVec<[Strided; 2]>,
    /// Bit `n` says that operand `n` varies along the columns; the others vary along the rows.
    pub sides: u32,
    pub settings: Settings,
    pub batch: Dims,
    pub rows: Dims,
    pub columns: Dims,
    pub depth: Dims,
}

impl Geometry {
    /// No size may be zero.
    pub fn new(
        frame: &Frame,
        indices: &[IndexId],
        kept: usize,
        operands: SmallVec<[Strided; 2]>,
        sides: &Sides,
        settings: Settings,
    ) -> Self {
        let axes = |group: &Dims| {
            (0..kept)
                .filter(|&axis| group.contains(&indices[axis]))
                .collect()
        };
        let mut geometry = Self {
            sizes: indices.iter().map(|&index| frame.size(index)).collect(),
            kept,
            operands,
            sides: sides.inputs,
            settings,
            batch: axes(&sides.batch),
            rows: axes(&sides.rows),
            columns: axes(&sides.columns),
            depth: (kept..indices.len())
                .filter(|&axis| frame.size(indices[axis]) > 1)
                .collect(),
        };
        geometry.orient();
        geometry
    }

    /// Orders the depth as it lies in the operands of the larger side.
    fn orient(&mut self) {
        let is_column = self.volume(&self.columns) > self.volume(&self.rows);
        let mut depth = std::mem::take(&mut self.depth);
        depth.sort_by_key(|&axis| {
            std::cmp::Reverse(
                self.side(is_column)
                    .map(|(_, it)| it.strides[axis].unsigned_abs())
                    .max(),
            )
        });
        self.depth = depth;
    }

    /// Swaps the two factors of a product, and so its rows and columns.
    pub fn transpose(&mut self) {
        self.operands.swap(0, 1);
        std::mem::swap(&mut self.rows, &mut self.columns);
    }

    /// Counts each two adjacent 16-bit elements along the depth as one `f32`, which may be misaligned, if all strides allow.
    pub fn join_pairs(&mut self) -> bool {
        let Some(&last) = self.depth.last() else {
            return false;
        };
        let suits = |operand: &Strided| {
            let mut strides = operand.strides.iter().enumerate();
            strides.all(|(axis, &stride)| {
                if axis == last {
                    stride == 1
                } else {
                    stride % 2 == 0
                }
            })
        };
        if !(self.sizes[last].is_multiple_of(2) && self.operands.iter().all(suits)) {
            return false;
        }
        self.sizes[last] /= 2;
        for operand in &mut self.operands {
            operand.dtype = DType::F32;
            operand.strides.iter_mut().for_each(|it| *it /= 2);
            operand.strides[last] = 1;
        }
        true
    }

    pub fn is_column(&self, operand: usize) -> bool {
        self.sides >> operand & 1 == 1
    }

    /// The rows or the columns, whichever an operand varies along.
    pub fn lines(&self, operand: usize) -> &[usize] {
        match self.is_column(operand) {
            true => &self.columns,
            false => &self.rows,
        }
    }

    pub fn side(&self, is_column: bool) -> impl Iterator<Item = (usize, &Strided)> {
        self.operands
            .iter()
            .enumerate()
            .filter(move |&(number, _)| self.is_column(number) == is_column)
    }

    pub fn volume(&self, axes: &[usize]) -> usize {
        axes.iter()
            .fold(1, |volume, &axis| volume.saturating_mul(self.sizes[axis]))
    }

    /// The stride of an operand along a group, if it has just one.
    pub fn even_stride(&self, operand: usize, axes: &[usize]) -> Option<isize> {
        even_stride(
            axes.iter()
                .map(|&axis| (self.sizes[axis], self.operands[operand].strides[axis])),
        )
    }

    /// The positions of a group within a block. Only its outermost moving axis is ever clipped, so
    /// they are the first so many of the flat axis.
    pub fn len(&self, axes: &[usize], block: &Block) -> usize {
        axes.iter().map(|&axis| block.extents[axis]).product()
    }

    /// An operand's offsets at `range` of a flat group, counted from a point where all its axes but the
    /// outermost moving one are at zero.
    pub fn offsets(
        &self,
        operand: usize,
        axes: &[usize],
        range: std::ops::Range<usize>,
        offsets: &mut Vec<isize>,
    ) {
        self.offsets_by(&self.operands[operand].strides, axes, range, offsets);
    }

    /// The same for any strides.
    pub fn offsets_by(
        &self,
        strides: &[isize],
        axes: &[usize],
        range: std::ops::Range<usize>,
        offsets: &mut Vec<isize>,
    ) {
        offsets.clear();
        let stride =
            |axes: &[usize]| even_stride(axes.iter().map(|&it| (self.sizes[it], strides[it])));
        if let Some(stride) = stride(axes) {
            return offsets.extend(range.map(|at| at as isize * stride));
        }
        let (outer, inner, stride) = (1..axes.len())
            .find_map(|first| {
                Some((
                    &axes[..first],
                    self.volume(&axes[first..]),
                    stride(&axes[first..])?,
                ))
            })
            .expect("the last axis has one stride");
        let mut at = range.start;
        while at < range.end {
            let (mut rest, mut first) = (at / inner, (at % inner) as isize * stride);
            for &axis in outer.iter().rev() {
                first += (rest % self.sizes[axis]) as isize * strides[axis];
                rest /= self.sizes[axis];
            }
            let count = (inner - at % inner).min(range.end - at);
            offsets.extend((0..count as isize).map(|n| first + n * stride));
            at += count;
        }
    }

    /// The distance between the rows of the result, if each block of it is a matrix with adjacent columns.
    pub fn pitch_in(&self, result: &Strided, blocks: &Blocks) -> Option<usize> {
        let stride = |axes: &[usize]| {
            even_stride(
                axes.iter()
                    .map(|&axis| (blocks.extents[axis], result.strides[axis])),
            )
        };
        stride(&self.rows)
            .filter(|_| stride(&self.columns) == Some(1))?
            .try_into()
            .ok()
    }

    /// The strides of the result's axes in a block's memory.
    pub fn block_strides(&self, blocks: &Blocks, pitch: usize) -> Strides {
        let mut strides = Strides::from_elem(0, self.kept);
        for (axes, mut stride) in [(&self.rows, pitch), (&self.columns, 1)] {
            for &axis in axes.iter().rev() {
                strides[axis] = stride as isize;
                stride *= blocks.extents[axis];
            }
        }
        strides
    }
}
