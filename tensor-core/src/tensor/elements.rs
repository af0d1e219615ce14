//! Plain Rust on the elements: iterators, `[…]` and closures.

use super::Tensor;
use crate::{
    Element, Result,
    error::or_panic,
    exchange::prepare_write,
    fallible,
    ops::range_error,
    raw::{RawTensor, track},
};
use indicial_shapes::{Dyn, Shape};
use std::{
    fmt,
    iter::FusedIterator,
    ops::{Index, IndexMut},
};

/// The elements of a tensor in row-major order. See [`Tensor::iter`].
#[derive(Clone)]
pub struct Iter<'a, E>(Cursor<'a, E>);

#[derive(Clone)]
enum Cursor<'a, E> {
    Adjacent(std::slice::Iter<'a, E>),
    /// With the row-major numbers of the elements that are left.
    Strided(&'a RawTensor, std::ops::Range<usize>),
}

impl<'a, E: Element> Iterator for Iter<'a, E> {
    type Item = &'a E;

    #[inline]
    fn next(&mut self) -> Option<&'a E> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<&'a E> {
        match &mut self.0 {
            Cursor::Adjacent(elements) => elements.nth(skipped),
            Cursor::Strided(tensor, numbers) => tensor.nth(numbers.nth(skipped)?),
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            Cursor::Adjacent(elements) => elements.size_hint(),
            Cursor::Strided(_, numbers) => numbers.size_hint(),
        }
    }

    #[inline]
    fn fold<B, F: FnMut(B, &'a E) -> B>(self, start: B, step: F) -> B {
        match self.0 {
            Cursor::Adjacent(elements) => elements.fold(start, step),
            Cursor::Strided(tensor, numbers) => numbers
                .filter_map(|number| tensor.nth(number))
                .fold(start, step),
        }
    }
}

impl<E: Element> DoubleEndedIterator for Iter<'_, E> {
    fn next_back(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Cursor::Adjacent(elements) => elements.next_back(),
            Cursor::Strided(tensor, numbers) => tensor.nth(numbers.next_back()?),
        }
    }
}

impl<E: Element> ExactSizeIterator for Iter<'_, E> {}

impl<E: Element> FusedIterator for Iter<'_, E> {}

impl<E: Element> fmt::Debug for Iter<'_, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// # Elements and closures
///
/// These run plain Rust, on one thread of the CPU. The notation and `function!` are quicker, have gradients and run on
/// every device.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// The elements in row-major order, whatever the strides.
    ///
    /// # Panics
    /// If the tensor is on a GPU.
    #[track_caller]
    pub fn iter(&self) -> Iter<'_, E> {
        or_panic(self.raw.require_cpu("iter"));
        Iter(match self.as_slice() {
            Some(elements) => Cursor::Adjacent(elements.iter()),
            None => Cursor::Strided(&self.raw, 0..self.len()),
        })
    }

    /// The elements in row-major order, to be written.
    ///
    /// # Panics
    /// Where [`as_mut_slice`](Self::as_mut_slice) fails.
    #[track_caller]
    pub fn iter_mut(&mut self) -> std::slice::IterMut<'_, E> {
        or_panic(self.as_mut_slice()).iter_mut()
    }

    /// A function of each element, which is called in row-major order.
    ///
    /// # Panics
    /// If the tensor is on a GPU, or is tracked and this is outside [`no_grad`](crate::no_grad).
    #[track_caller]
    pub fn map<T: Element>(&self, mut function: impl FnMut(E) -> T) -> Tensor<S, T> {
        let ordered = self.for_closure("map");
        let results = ordered
            .iter()
            .as_slice()
            .iter()
            .map(|&element| function(element));
        self.shaped_like(results)
    }

    /// A function of each element and of the one at its position in `other`.
    ///
    /// # Panics
    /// As [`map`](Self::map) does for either tensor, and if `Dyn` sizes differ.
    #[track_caller]
    pub fn zip_map<U: Element, T: Element>(
        &self,
        other: &Tensor<S, U>,
        mut function: impl FnMut(E, U) -> T,
    ) -> Tensor<S, T> {
        let (own, theirs) = (self.sizes(), other.sizes());
        assert!(
            own == theirs,
            "`zip_map`: the tensors are {own:?} and {theirs:?}"
        );
        let (left, right) = (self.for_closure("zip_map"), other.for_closure("zip_map"));
        let pairs = left.iter().as_slice().iter().zip(right.iter().as_slice());
        self.shaped_like(pairs.map(|(&left, &right)| function(left, right)))
    }

    /// The tensor in row-major order, if a closure may see it.
    #[track_caller]
    fn for_closure(&self, name: &str) -> Self {
        or_panic(self.raw.require_cpu(name));
        assert!(
            !track::is_recorded(&self.raw),
            "`{name}`: a closure has no gradient, but the tensor is tracked; `detach` it, or define the function with `function!`"
        );
        self.contiguous()
    }

    #[track_caller]
    fn shaped_like<T: Element>(&self, results: impl Iterator<Item = T>) -> Tensor<S, T> {
        let mut all = or_panic(fallible::reserved(self.len(), "results"));
        all.extend(results);
        Tensor::made(RawTensor::from_vec(all, self.raw.sizes()))
    }
}

impl<'a, E> Iter<'a, E> {
    /// Takes an iterator over a row-major tensor.
    fn as_slice(&self) -> &'a [E] {
        match &self.0 {
            Cursor::Adjacent(elements) => elements.as_slice(),
            Cursor::Strided(..) => unreachable!("the tensor is row-major"),
        }
    }
}

impl<'a, S: Shape, E: Element> IntoIterator for &'a Tensor<S, E> {
    type Item = &'a E;
    type IntoIter = Iter<'a, E>;

    #[track_caller]
    fn into_iter(self) -> Iter<'a, E> {
        self.iter()
    }
}

/// `x[[i, j]]`. It panics outside the tensor, and on a GPU, where [`Tensor::get`] works.
impl<S: Shape, E: Element> Index<S::Sizes> for Tensor<S, E> {
    type Output = E;

    #[inline]
    #[track_caller]
    fn index(&self, position: S::Sizes) -> &E {
        or_panic(self.raw.element(position.as_ref()))
    }
}

/// Shared storage is copied first. A tracked tensor can be written only inside [`no_grad`](crate::no_grad).
impl<S: Shape, E: Element> IndexMut<S::Sizes> for Tensor<S, E> {
    #[track_caller]
    fn index_mut(&mut self, position: S::Sizes) -> &mut E {
        or_panic(self.raw.element::<E>(position.as_ref()));
        or_panic(prepare_write(&mut self.raw));
        or_panic(self.raw.element_mut(position.as_ref()))
    }
}

impl<const LABEL: char, E: Element> FromIterator<E> for Tensor<(Dyn<LABEL>,), E> {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = E>>(elements: I) -> Self {
        let elements = or_panic(fallible::collected(elements, "elements"));
        let shape = (Dyn(elements.len()),);
        or_panic(Self::from_vec(elements, shape))
    }
}

impl<S: Shape> Tensor<S, i64> {
    /// Positions for gathers and scatters, in row-major order, from the `usize`s that Rust counts in.
    ///
    /// ```
    /// # use indicial_core::Tensor;
    /// # use indicial_shapes::Dyn;
    /// let order: Vec<usize> = vec![2, 0];
    /// let ids = Tensor::from_positions(&order, (Dyn::<'n'>(2),))?;
    /// assert_eq!(Tensor::from([5, 6, 7]).index_select::<0, _>(&ids).to_vec(), [7, 5]);
    /// # Ok::<(), indicial_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If their number is not what the shape holds, or one is beyond `i64::MAX`.
    pub fn from_positions(positions: &[usize], shape: S) -> Result<Self> {
        if let Some(huge) = positions.iter().find(|&&it| i64::try_from(it).is_err()) {
            return range_error(format!("the position {huge} does not fit i64"));
        }
        Self::from_vec(
            fallible::collected(positions.iter().map(|&it| it as i64), "positions")?,
            shape,
        )
    }
}
