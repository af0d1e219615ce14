//! Between an index, its place in row-major order, and its address.

use super::Layout;

impl Layout {
    #[inline]
    fn contains(&self, index: &[usize]) -> bool {
        index.len() == self.sizes().len()
            && index.iter().zip(self.sizes()).all(|(at, size)| at < size)
    }

    /// The address of the element at `index`, if there is one.
    #[inline]
    pub fn address(&self, index: &[usize]) -> Option<usize> {
        let steps = index
            .iter()
            .zip(self.strides())
            .map(|(&at, &stride)| at as isize * stride);
        self.contains(index)
            .then(|| self.offset.wrapping_add_signed(steps.sum()))
    }

    /// The place of `index` in row-major order, if it is inside. It does not depend on the strides.
    pub fn ravel(&self, index: &[usize]) -> Option<usize> {
        self.contains(index).then(|| {
            index
                .iter()
                .zip(self.sizes())
                .fold(0, |linear, (at, size)| linear * size + at)
        })
    }

    /// The index at a place in row-major order, if there are that many elements.
    pub fn unravel(&self, mut linear: usize) -> Option<Vec<usize>> {
        (linear < self.len()).then(|| {
            let mut index = self.sizes().to_vec();
            index
                .iter_mut()
                .rev()
                .for_each(|at| (*at, linear) = (linear % *at, linear / *at));
            index
        })
    }

    /// Every index, in row-major order.
    pub fn indices(&self) -> impl ExactSizeIterator<Item = Vec<usize>> + DoubleEndedIterator {
        (0..self.len()).map(|linear| self.unravel(linear).unwrap_or_default())
    }
}
