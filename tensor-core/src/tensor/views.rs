//! Other arrangements of the same storage.

use super::{Tensor, axis};
use crate::{
    Element,
    error::or_panic,
    ops::view::{self, View},
};
use indicial_shapes::*;

type WithDiagonal<S, const I: i32, const J: i32, D> =
    <<S as Axes<(Ax<I>, Ax<J>)>>::Reduced as Lead>::Push<D>;
pub type Chunk<S, const I: i32, const N: usize> =
    WithAxis<S, I, <<S as Axis<I>>::Dim as DimDiv<Const<N>>>::Out>;

/// # Views
///
/// None of these copies. Axes count from 0, and from the end if they are negative.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Swaps the axes `I` and `J`.
    pub fn transpose<const I: i32, const J: i32>(&self) -> Tensor<<S as Transpose<I, J>>::Out, E>
    where
        S: Transpose<I, J>,
    {
        Tensor::made(view::transpose(
            &self.raw,
            axis(I, S::RANK),
            axis(J, S::RANK),
        ))
    }

    /// Reverses the order of all axes, as NumPy's `.T`.
    pub fn t(&self) -> Tensor<<S as Reverse>::Out, E>
    where
        S: Reverse,
    {
        Tensor::made(view::permute(
            &self.raw,
            &[7, 6, 5, 4, 3, 2, 1, 0][8 - S::RANK..],
        ))
    }

    /// Reverses the positions along axis `I`.
    #[must_use]
    pub fn flip<const I: i32>(&self) -> Self
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Self::made(view::flip(&x, axis))
    }

    /// The diagonal of two axes with one dim. As in NumPy, it becomes the last axis.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn diagonal<const I: i32, const J: i32>(&self) -> Tensor<<S as Diagonal<I, J>>::Out, E>
    where
        S: Diagonal<I, J>,
    {
        let (axes, sizes) = ([I, J].map(|number| axis(number, S::RANK)), self.raw.sizes());
        assert!(
            sizes[axes[0]] == sizes[axes[1]],
            "`diagonal`: axes {I} and {J} of {sizes:?} differ in size"
        );
        Tensor::made(view::diagonal(&self.raw, axes, 0))
    }

    /// A diagonal of two axes of any sizes, as the last axis, with the dim `D`. A positive `offset` starts
    /// further along axis `J`, and a negative one along `I`.
    ///
    /// # Panics
    /// If `D` is a `Const` of another size.
    #[track_caller]
    pub fn diagonal_as<const I: i32, const J: i32, D: Dim>(
        &self,
        offset: isize,
    ) -> Tensor<WithDiagonal<S, I, J, D>, E>
    where
        S: Axes<(Ax<I>, Ax<J>), Reduced: Lead>,
    {
        Tensor::named(
            "diagonal_as",
            view::diagonal(
                &self.raw,
                [I, J].map(|number| axis(number, S::RANK)),
                offset,
            ),
        )
    }

    /// Inserts a unit axis, which is axis `I` of the result.
    pub fn unsqueeze<const I: i32>(&self) -> Tensor<<S as Insert<I>>::Out<One>, E>
    where
        S: Insert<I>,
    {
        Tensor::made(view::unsqueeze(&self.raw, axis(I, S::RANK + 1)))
    }

    /// Removes the unit axis `I`.
    pub fn squeeze<const I: i32>(&self) -> Tensor<<S as Squeeze<I>>::Out, E>
    where
        S: Squeeze<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::made(view::at(&x, axis, 0))
    }

    /// Repeats the tensor along new leading axes and along its unit axes.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn broadcast_to<T: Shape>(&self, shape: T) -> Tensor<T, E>
    where
        S: BroadcastTo<T>,
    {
        Tensor::made(view::broadcast(
            "broadcast_to",
            &self.raw,
            S::DIMS,
            shape.sizes().as_ref(),
            T::DIMS,
        ))
    }

    /// One position of axis `I`, without that axis. A negative position counts from the end.
    ///
    /// # Panics
    /// If the position is out of range.
    #[track_caller]
    pub fn at<const I: i32>(&self, position: impl crate::Position) -> Tensor<Reduced<S, I>, E>
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::made(view::at(&x, axis, position.scalar().to_i64()))
    }

    /// Each position of axis `I` in turn, without that axis.
    pub fn axis_iter<const I: i32>(
        &self,
    ) -> impl ExactSizeIterator<Item = Tensor<Reduced<S, I>, E>> + DoubleEndedIterator
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        (0..x.sizes()[axis]).map(move |position| Tensor::made(view::at(&x, axis, position as i64)))
    }

    /// `len` positions of axis `I`, from `start` on.
    ///
    /// # Panics
    /// If they do not fit.
    #[track_caller]
    pub fn narrow<const I: i32>(
        &self,
        start: usize,
        len: usize,
    ) -> Tensor<WithAxis<S, I, Dyn<'_'>>, E>
    where
        S: Axis<I>,
    {
        self.narrow_as::<I, _>(start, Dyn(len))
    }

    /// [`narrow`](Self::narrow), with the length as a dim: `x.narrow_as::<1, _>(2, Const::<3>)`.
    ///
    /// # Panics
    /// If the positions do not fit.
    #[track_caller]
    pub fn narrow_as<const I: i32, D: Dim>(
        &self,
        start: usize,
        len: D,
    ) -> Tensor<WithAxis<S, I, D>, E>
    where
        S: Axis<I>,
    {
        let (x, axis) = self.along(I);
        Tensor::made(or_panic(View::narrowed("narrow", x.sizes(), axis, start, len.size())).of(&x))
    }

    /// Consecutive parts of axis `I` with the given lengths.
    ///
    /// # Panics
    /// If they do not add up to the axis.
    #[track_caller]
    pub fn split<const I: i32>(&self, lengths: &[usize]) -> Vec<Tensor<WithAxis<S, I, Dyn<'_'>>, E>>
    where
        S: Axis<I>,
    {
        let (total, mut start) = (
            lengths
                .iter()
                .try_fold(0usize, |total, &len| total.checked_add(len)),
            0,
        );
        assert!(
            total == Some(self.size(I)),
            "`split`: the lengths {lengths:?} do not add up to axis {I} of {:?}",
            self.raw.sizes()
        );
        let part = |&len: &usize| {
            start += len;
            self.narrow::<I>(start - len, len)
        };
        lengths.iter().map(part).collect()
    }

    /// Consecutive parts of axis `I` with `len` positions each. The last may be shorter.
    ///
    /// # Panics
    /// If `len` is zero.
    #[track_caller]
    pub fn chunks<const I: i32>(
        &self,
        len: usize,
    ) -> impl ExactSizeIterator<Item = Tensor<WithAxis<S, I, Dyn<'_'>>, E>>
    where
        S: Axis<I>,
    {
        assert!(len > 0, "`chunks` needs a length above 0");
        let size = self.size(I);
        (0..size)
            .step_by(len)
            .map(move |start| self.narrow::<I>(start, len.min(size - start)))
    }

    /// `N` equal parts of axis `I`: `let [q, k, v] = x.chunk::<-1, 3>()`.
    pub fn chunk<const I: i32, const N: usize>(&self) -> [Tensor<Chunk<S, I, N>, E>; N]
    where
        S: Axis<I, Dim: DimDiv<Const<N>>>,
    {
        self.chunk_as::<I, N, _>()
    }

    /// [`chunk`](Self::chunk) for an axis of any dim, into parts with the dim `D`.
    ///
    /// # Panics
    /// If `N` such parts do not make up the axis.
    #[track_caller]
    pub fn chunk_as<const I: i32, const N: usize, D: Dim>(
        &self,
    ) -> [Tensor<WithAxis<S, I, D>, E>; N]
    where
        S: Axis<I>,
    {
        let size = self.size(I);
        let Some(len) = size
            .checked_div(N)
            .filter(|len| len * N == size)
            .and_then(D::from_size)
        else {
            let each = D::SIZE.map_or(String::new(), |len| format!(" of {len}"));
            panic!(
                "`chunk`: axis {I} of {:?} is not {N} equal parts{each}",
                self.raw.sizes()
            );
        };
        std::array::from_fn(|part| self.narrow_as::<I, D>(part * len.size(), len))
    }
}

macro_rules! permutations {
    ($(($($D:ident $I:ident)*))*) => {$(
        impl<$($D: Dim,)* E: Element> Tensor<($($D,)*), E> {
            /// A view whose axes are the listed ones of this tensor: `x.permute::<2, 0, 1>()`.
            pub fn permute<$(const $I: i32),*>(&self) -> Tensor<<($($D,)*) as Permute<($(Ax<$I>,)*)>>::Out, E>
            where
                ($($D,)*): Permute<($(Ax<$I>,)*)>,
            {
                let order = [$($I),*];
                Tensor::made(view::permute(&self.raw, &order.map(|number| axis(number, order.len()))))
            }
        }
    )*};
}

/// Hands a macro names for the dims and for the axes of each rank.
macro_rules! ranks {
    ($then:ident) => {
        $then! {
            (A I)
            (A I B J)
            (A I B J C K)
            (A I B J C K D L)
            (A I B J C K D L F M)
            (A I B J C K D L F M G N)
            (A I B J C K D L F M G N H O)
            (A I B J C K D L F M G N H O X P)
        }
    };
}

pub(crate) use ranks;
ranks!(permutations);
