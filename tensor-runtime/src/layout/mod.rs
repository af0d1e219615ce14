//! Where the elements of a tensor lie in its storage.

mod indices;

mod words;

use crate::{Error, ErrorKind, Result};
use smallvec::SmallVec;
use std::fmt;
use words::Words;

pub type Sizes = SmallVec<[usize; 4]>;
pub type Strides = SmallVec<[isize; 4]>;

/// The order in which a dense tensor's axes lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order<'a> {
    /// The last axis varies fastest, as in C and by default in NumPy.
    RowMajor,
    /// The first axis varies fastest, as in Fortran.
    ColumnMajor,
    /// Every axis once, from the slowest to the fastest.
    Axes(&'a [usize]),
}

impl Order<'_> {
    /// The axes from the slowest to the fastest.
    #[doc(hidden)]
    pub fn axes(self, rank: usize) -> Result<Sizes> {
        match self {
            Self::RowMajor => Ok((0..rank).collect()),
            Self::ColumnMajor => Ok((0..rank).rev().collect()),
            Self::Axes(axes)
                if axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis)) =>
            {
                Ok(axes.into())
            }
            Self::Axes(axes) => Err(Error::new(
                ErrorKind::Shape,
                format!("{axes:?} is not an order of {rank} axes"),
            )),
        }
    }
}

/// Sizes, strides and an offset, all counted in elements.
///
/// The element at `index` has the address `offset + Σ index[n] * strides[n]`. Every layout obeys these
/// rules, which [`Layout::new`] checks:
/// 1. There is one stride per size.
/// 2. The product of the sizes that are not zero fits an `isize`.
/// 3. Each element has an address in `0..=isize::MAX`.
///
/// ```
/// # use indicial_runtime::Layout;
/// let flipped = Layout::new(&[2, 3], &[3, -1], 2)?;
/// assert_eq!(flipped.address(&[1, 0]), Some(5));
/// assert!(flipped.is_dense() && !flipped.is_row_major());
/// # Ok::<(), indicial_runtime::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Layout {
    /// The sizes, and then the bits of the strides. One list keeps a tensor small, and is quick to compare.
    axes: Words,
    offset: usize,
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Layout");
        fields
            .field("sizes", &self.sizes())
            .field("strides", &self.strides())
            .field("offset", &self.offset)
            .finish()
    }
}

impl Layout {
    /// A layout with any strides.
    ///
    /// # Errors
    /// If it breaks one of the rules above.
    pub fn new(sizes: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        check_count(sizes)?;
        let layout = Self::unchecked(sizes, strides, offset);
        let fault = match (sizes.len() == strides.len()).then(|| layout.reach()) {
            None => "each axis needs one stride".into(),
            _ if layout.is_empty() => return Ok(layout),
            Some((low, _)) if low < 0 => format!("it reaches the address {low}"),
            Some((_, high)) if high > isize::MAX as i128 => {
                format!("it reaches the address {high}")
            }
            _ => return Ok(layout),
        };
        Err(Error::new(
            ErrorKind::Shape,
            format!("sizes {sizes:?} with strides {strides:?} and offset {offset}: {fault}"),
        ))
    }

    /// A layout with no gaps, with its axes in the given order.
    ///
    /// # Errors
    /// If there are too many elements to address, or the order does not list each axis once.
    pub fn dense(sizes: &[usize], order: Order) -> Result<Self> {
        check_count(sizes)?;
        let (mut strides, mut stride) = (Strides::from_elem(0, sizes.len()), 1);
        for &axis in order.axes(sizes.len())?.iter().rev() {
            strides[axis] = stride;
            stride *= sizes[axis].max(1) as isize;
        }
        Ok(Self::unchecked(sizes, &strides, 0))
    }

    #[doc(hidden)]
    pub fn row_major(sizes: &[usize]) -> Result<Self> {
        Self::dense(sizes, Order::RowMajor)
    }

    fn unchecked(sizes: &[usize], strides: &[isize], offset: usize) -> Self {
        let axes = Words::joined(sizes, strides);
        Self { axes, offset }
    }

    /// The same sizes and strides, with the least address at zero.
    pub(crate) fn from_lowest(sizes: &[usize], strides: &[isize]) -> Result<Self> {
        let (low, _) = Self::unchecked(sizes, strides, 0).reach();
        Self::new(sizes, strides, low.unsigned_abs() as usize)
    }

    /// The caller has proved the third rule for this offset.
    pub(crate) fn with_offset(&self, offset: usize) -> Self {
        Self {
            offset,
            ..self.clone()
        }
    }

    #[inline(always)]
    pub(crate) fn is_same_but_offset(&self, other: &Self) -> bool {
        self.axes == other.axes
    }

    /// The size of each axis.
    #[inline]
    pub fn sizes(&self) -> &[usize] {
        &self.axes[..self.axes.len() / 2]
    }

    /// The distance between neighbours along each axis. It means nothing on an axis of size 0 or 1.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        let bits = &self.axes[self.axes.len() / 2..];
        // SAFETY: the two types have the same size and alignment, and any bits are a value of each.
        unsafe { std::slice::from_raw_parts(bits.as_ptr().cast(), bits.len()) }
    }

    /// The address of the element at index zero.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.sizes().iter().product()
    }

    /// Whether some axis has size zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sizes().contains(&0)
    }

    /// The axes that have more than one position.
    fn long_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.sizes()
            .iter()
            .copied()
            .zip(self.strides().iter().copied())
            .filter(|&(size, _)| size > 1)
    }

    /// Those axes by the length of their strides, which are made positive.
    fn finest_first(&self) -> impl Iterator<Item = (usize, isize)> {
        let mut axes: SmallVec<[_; 8]> = self
            .long_axes()
            .map(|(size, stride)| (size, stride.saturating_abs()))
            .collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        axes.into_iter()
    }

    /// The least and greatest address.
    fn reach(&self) -> (i128, i128) {
        self.long_axes().fold(
            (self.offset as i128, self.offset as i128),
            |(low, high), (size, stride)| {
                let span = (size as i128 - 1) * stride as i128;
                (low + span.min(0), high + span.max(0))
            },
        )
    }

    /// How many elements a storage must hold.
    pub fn required_len(&self) -> usize {
        if self.is_empty() {
            0
        } else {
            self.reach().1 as usize + 1
        }
    }

    fn is_packed(&self, mut fastest_first: impl Iterator<Item = (usize, isize)>) -> bool {
        let next = |expected: isize, (size, stride)| {
            (stride == expected).then(|| expected * size as isize)
        };
        self.is_empty() || fastest_first.try_fold(1, next).is_some()
    }

    /// Whether the elements are adjacent, with the last axis varying fastest.
    pub fn is_row_major(&self) -> bool {
        self.is_packed(self.long_axes().rev())
    }

    /// Whether the elements are adjacent, with the first axis varying fastest.
    pub fn is_column_major(&self) -> bool {
        self.is_packed(self.long_axes())
    }

    /// Whether the elements fill a range of addresses once each, in any order and direction of the axes.
    pub fn is_dense(&self) -> bool {
        self.is_packed(self.finest_first())
    }

    /// Whether some axis repeats its elements with a stride of zero.
    pub fn is_broadcast(&self) -> bool {
        !self.is_empty() && self.long_axes().any(|(_, stride)| stride == 0)
    }

    /// Whether two indices might share an address. `false` is certain; `true` may also come from axes
    /// that interleave without meeting.
    pub fn may_alias(&self) -> bool {
        let next = |reach: isize, (size, stride)| {
            (stride > reach).then(|| reach + stride * (size as isize - 1))
        };
        // The commonest layout needs no sorting.
        !self.is_row_major() && self.finest_first().try_fold(0, next).is_none()
    }

    /// Strides that show the same elements, in row-major order, under `sizes`, which must hold as many.
    #[doc(hidden)]
    pub fn strides_for(&self, sizes: &[usize]) -> Option<Strides> {
        if self.is_row_major() {
            return Self::row_major(sizes)
                .ok()
                .map(|layout| layout.strides().into());
        }
        let (mut strides, mut old) = (Strides::from_elem(0, sizes.len()), self.long_axes().rev());
        // What is left of a run of old axes that can be walked as one.
        let (mut left, mut stride) = (1, 0isize);
        for (axis, &size) in sizes
            .iter()
            .enumerate()
            .rev()
            .filter(|&(_, &size)| size > 1)
        {
            while left % size != 0 {
                let (next_size, next_stride) = old.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if stride.checked_mul(left as isize) != Some(next_stride) {
                    return None;
                }
                left *= next_size;
            }
            strides[axis] = stride;
            (left, stride) = (left / size, stride.wrapping_mul(size as isize));
        }
        Some(strides)
    }
}

fn check_count(sizes: &[usize]) -> Result<()> {
    match sizes.iter().try_fold(1isize, |count, &size| {
        count.checked_mul(size.max(1).try_into().ok()?)
    }) {
        Some(_) => Ok(()),
        None => Err(Error::new(
            ErrorKind::OutOfMemory,
            format!("a tensor of shape {sizes:?} is too large to address"),
        )),
    }
}

/// The one stride with which several axes, outermost first, can be walked as a single axis.
pub fn even_stride(axes: impl Iterator<Item = (usize, isize)>) -> Option<isize> {
    let mut axes = axes.filter(|&(size, _)| size > 1);
    let outermost = axes.next().map_or(0, |(_, stride)| stride);
    axes.try_fold(outermost, |outer, (size, stride)| {
        (stride.checked_mul(size as isize) == Some(outer)).then_some(stride)
    })
}
