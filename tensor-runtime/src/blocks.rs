//! Cuts a box of loop points into smaller boxes, one per task.

use indicial_ir::sizes::Dims;

/// A regular grid of blocks.
#[derive(Clone, Debug)]
pub struct Blocks {
    pub sizes: Dims,
    /// The size of a block along each axis. Those at the far edges are clipped.
    pub extents: Dims,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub origin: Dims,
    pub extents: Dims,
}

impl Blocks {
    /// One block per point.
    pub fn points(sizes: Dims) -> Self {
        Self {
            extents: sizes.iter().map(|_| 1).collect(),
            sizes,
        }
    }

    /// Widens blocks along `axes`, innermost first, until they span about `points` along those. The
    /// axis that ends up cut is cut evenly, at multiples of `multiple` points.
    pub fn grow(&mut self, axes: impl IntoIterator<Item = usize>, points: usize, multiple: usize) {
        let mut spanned = 1usize;
        for axis in axes {
            let size = self.sizes[axis].max(1);
            let pieces = size.div_ceil(points.div_ceil(spanned).max(1));
            self.extents[axis] = size
                .div_ceil(pieces)
                .next_multiple_of(multiple.div_ceil(spanned))
                .min(size);
            if self.extents[axis] < size {
                break;
            }
            spanned = spanned.saturating_mul(size);
        }
    }

    pub fn pieces(&self, axis: usize) -> usize {
        self.sizes[axis].div_ceil(self.extents[axis]).max(1)
    }

    pub fn count(&self) -> usize {
        (0..self.sizes.len()).fold(1, |count, axis| count.saturating_mul(self.pieces(axis)))
    }

    /// The number of points in a full block, along `axes`.
    pub fn span(&self, axes: impl IntoIterator<Item = usize>) -> usize {
        axes.into_iter()
            .fold(1, |span, axis| span.saturating_mul(self.extents[axis]))
    }

    /// Blocks are numbered in row-major order.
    pub fn get(&self, mut number: usize) -> Block {
        let mut block = Block {
            origin: Dims::from_elem(0, self.sizes.len()),
            extents: self.sizes.clone(),
        };
        for axis in (0..self.sizes.len())
            .rev()
            .filter(|&axis| self.extents[axis] < self.sizes[axis])
        {
            let pieces = self.pieces(axis);
            block.origin[axis] = number % pieces * self.extents[axis];
            block.extents[axis] = self.extents[axis].min(self.sizes[axis] - block.origin[axis]);
            number /= pieces;
        }
        block
    }
}
