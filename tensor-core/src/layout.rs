//! Where the elements of a tensor lie in its storage.

use crate::{Error, ErrorKind, Result};
use smallvec::SmallVec;

pub type Sizes = SmallVec<[usize; 4]>;
pub type Strides = SmallVec<[isize; 4]>;

/// Sizes, strides and an offset, all in elements.
///
/// Invariants, established by [`Layout::new`]:
/// 1. There is one stride per size.
/// 2. The product of the non-zero sizes fits an `isize`.
/// 3. If there are elements, each has an address in `0..=isize::MAX`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    sizes: Sizes,
    strides: Strides,
    offset: usize,
}

impl Layout {
    pub fn new(sizes: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        check_count(sizes)?;
        let layout = Self { sizes: sizes.into(), strides: strides.into(), offset };
        let (low, high) = layout.reach();
        if sizes.len() != strides.len() || (!layout.is_empty() && (low < 0 || high > isize::MAX as i128)) {
            let message = format!(
                "sizes {sizes:?} with strides {strides:?} and offset {offset} are not a valid layout"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(layout)
    }

    pub fn row_major(sizes: &[usize]) -> Result<Self> {
        check_count(sizes)?;
        let mut strides = Strides::from_elem(1, sizes.len());
        for axis in (1..sizes.len()).rev() {
            strides[axis - 1] = strides[axis] * sizes[axis].max(1) as isize;
        }
        Ok(Self { sizes: sizes.into(), strides, offset: 0 })
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn len(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn is_empty(&self) -> bool {
        self.sizes.contains(&0)
    }

    /// The axes that have more than one position.
    fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.sizes.iter().copied().zip(self.strides.iter().copied()).filter(|&(size, _)| size > 1)
    }

    /// The least and greatest address.
    fn reach(&self) -> (i128, i128) {
        self.long_axes().fold((self.offset as i128, self.offset as i128), |(low, high), (size, stride)| {
            let span = (size as i128 - 1) * stride as i128;
            (low + span.min(0), high + span.max(0))
        })
    }

    /// How many elements a storage must hold.
    pub fn required_len(&self) -> usize {
        if self.is_empty() { 0 } else { self.reach().1 as usize + 1 }
    }

    pub fn is_row_major(&self) -> bool {
        let next = |expected: isize, (size, stride)| (stride == expected).then(|| expected * size as isize);
        self.is_empty() || self.long_axes().rev().try_fold(1, next).is_some()
    }

    /// Whether two positions might share an address. `false` is certain.
    pub fn may_overlap(&self) -> bool {
        let mut axes: SmallVec<[_; 8]> =
            self.long_axes().map(|(size, stride)| (stride.unsigned_abs(), size)).collect();
        axes.sort_unstable();
        let next = |reach: usize, (stride, size): (usize, usize)| {
            (stride > reach).then(|| reach + stride * (size - 1))
        };
        !self.is_empty() && axes.into_iter().try_fold(0, next).is_none()
    }

    /// The address of the element at `position`, if there is one.
    pub fn address(&self, position: &[usize]) -> Option<usize> {
        let is_inside = position.len() == self.sizes.len()
            && position.iter().zip(&self.sizes).all(|(at, size)| at < size);
        let steps = position.iter().zip(&self.strides).map(|(&at, &stride)| at as isize * stride);
        is_inside.then(|| self.offset.wrapping_add_signed(steps.sum()))
    }
}

fn check_count(sizes: &[usize]) -> Result<()> {
    match sizes.iter().try_fold(1isize, |count, &size| count.checked_mul(size.max(1).try_into().ok()?)) {
        Some(_) => Ok(()),
        None => Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("a tensor of shape {sizes:?} is too large to address"),
        )),
    }
}
