//! The methods of `Tensor`, each of which is called later.  `tables.rs` has those that come from tables.

use super::GraphTensor;
use crate::{
    Arithmetic, Complex, ComplexAbs, ComplexPart, Element, Float, Inexact, Integer, Numeric, Side,
    Slice, Tensor, operand::Subscripted,
};
use indicial_shapes::*;

type Any = Dyn<'_'>;

/// A row is a signature with the generics in brackets, and then the turbofish. `needs_values` says whether
/// the methods look at elements themselves.
macro_rules! deferred {
    (needs_values: $needs_values:literal; $(
        $name:ident [$($generics:tt)*] ($($argument:ident: $Type:ty),*) -> ($S:ty, $E:ty)
        $(where [$($bounds:tt)*])? $(= [$($turbofish:tt)*])?;
    )*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`](crate::Tensor::", stringify!($name), "), deferred.")]
        #[track_caller]
        #[must_use]
        pub fn $name<$($generics)*>(&self $(, $argument: $Type)*) -> $crate::GraphTensor<$S, $E> $(where $($bounds)*)? {
            self.unary(stringify!($name), $needs_values, move |x| x.$name$(::<$($turbofish)*>)?($($argument),*))
        }
    )*};
}
pub(super) use deferred;

impl<S: Shape, E: Element> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        cast[T: Element]() -> (S, T);
        contiguous[]() -> (S, E);
        transpose[const I: i32, const J: i32]() -> (<S as Transpose<I, J>>::Out, E) where [S: Transpose<I, J>] = [I, J];
        t[]() -> (<S as Reverse>::Out, E) where [S: Reverse];
        flip[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        diagonal[const I: i32, const J: i32]() -> (<S as Diagonal<I, J>>::Out, E) where [S: Diagonal<I, J>] = [I, J];
        unsqueeze[const I: i32]() -> (<S as Insert<I>>::Out<One>, E) where [S: Insert<I>] = [I];
        squeeze[const I: i32]() -> (<S as Squeeze<I>>::Out, E) where [S: Squeeze<I>] = [I];
        broadcast_to[T: Shape](shape: T) -> (T, E) where [S: BroadcastTo<T>];
        at[const I: i32](position: isize) -> (Reduced<S, I>, E) where [S: Axis<I>] = [I];
        narrow[const I: i32](start: usize, len: usize) -> (WithAxis<S, I, Any>, E) where [S: Axis<I>] = [I];
        narrow_as[const I: i32, D: Dim](start: usize, len: D) -> (WithAxis<S, I, D>, E) where [S: Axis<I>] = [I, D];
        reshape[T: ConstShape]() -> (T, E) where [S: Reshape<T>];
        reshape_to[T: Shape](shape: T) -> (T, E);
        reshape_infer[T: Shape]() -> (T, E);
        flatten[T: Shape]() -> (T, E) where [S: Flatten<0, Out = T>];
        flatten_from[const I: i32]() -> (<S as Flatten<I>>::Out, E) where [S: Flatten<I>] = [I];
        pad[const I: i32, const BEFORE: usize, const AFTER: usize](value: E)
            -> (<S as Padded<I, BEFORE, AFTER>>::Out, E) where [S: Padded<I, BEFORE, AFTER>] = [I, BEFORE, AFTER];
        pad_as[const I: i32, D: Dim](before: usize, after: usize, value: E) -> (WithAxis<S, I, D>, E) where [S: Axis<I>] = [I, D];
        sort[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        sort_descending[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        argsort[const I: i32]() -> (S, i64) where [S: Axis<I>] = [I];
        argsort_descending[const I: i32]() -> (S, i64) where [S: Axis<I>] = [I];
        roll[const I: i32](shift: isize) -> (S, E) where [S: Axis<I>] = [I];
        repeat[const I: i32](count: usize) -> (WithAxis<S, I, Any>, E) where [S: Axis<I>] = [I];
    }

    /// [`Tensor::slice`], deferred.
    #[track_caller]
    pub fn slice<P: 'static>(&self, part: Slice<P>) -> GraphTensor<<S as Sliced<P>>::Out, E>
    where
        S: Sliced<P>,
    {
        self.unary("slice", false, move |x| x.slice(part.clone()))
    }

    /// [`Tensor::assign`], deferred. Other handles of this tensor keep the old values.
    #[track_caller]
    pub fn assign<P: 'static>(
        &mut self,
        part: Slice<P>,
        value: &impl Subscripted<Shape = <S as Sliced<P>>::Out, Element = E>,
    ) where
        S: Sliced<P>,
    {
        *self = self.binary("assign", false, value, move |x, value| {
            let mut x = x.clone();
            x.assign(part.clone(), value);
            x
        });
    }

    /// [`Concat::concat_as`](crate::Concat::concat_as) of this tensor and another, deferred.
    #[track_caller]
    pub fn concat_as<const I: i32, D: Dim, R: Shape>(
        &self,
        other: &impl Subscripted<Shape = R, Element = E>,
    ) -> GraphTensor<<(S, R) as Aligned<I>>::With<D>, E>
    where
        (S, R): Aligned<I>,
    {
        self.binary("concat", false, other, |x, y| {
            crate::Concat::concat_as::<I, D>((x, y))
        })
    }

    /// [`Tensor::index_select`], deferred.
    #[track_caller]
    pub fn index_select<const I: i32, N: Dim>(
        &self,
        positions: &impl Subscripted<Shape = (N,), Element: Integer>,
    ) -> GraphTensor<WithAxis<S, I, N>, E>
    where
        S: Axis<I>,
    {
        self.binary("index_select", false, positions, |x, positions| {
            x.index_select::<I, N>(positions)
        })
    }

    /// [`Tensor::gather`], deferred.
    #[track_caller]
    pub fn gather<const I: i32, R: Shape>(
        &self,
        positions: &impl Subscripted<Shape = R, Element: Integer>,
    ) -> GraphTensor<R, E>
    where
        (S, R): Aligned<I>,
    {
        self.binary("gather", false, positions, |x, positions| {
            x.gather::<I, R>(positions)
        })
    }

    /// [`Tensor::masked_select`], deferred.
    #[track_caller]
    pub fn masked_select<M: Shape + BroadcastTo<S>>(
        &self,
        mask: &impl Subscripted<Shape = M, Element = bool>,
    ) -> GraphTensor<(Any,), E> {
        self.binary("masked_select", true, mask, Tensor::masked_select)
    }

    /// [`Tensor::digitize`], deferred.
    #[track_caller]
    pub fn digitize<N: Dim>(
        &self,
        edges: &impl Subscripted<Shape = (N,), Element = E>,
        side: Side,
    ) -> GraphTensor<S, i64> {
        self.binary("digitize", false, edges, move |x, edges| {
            x.digitize(edges, side)
        })
    }

    /// [`Tensor::topk`], deferred.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "values and their positions")]
    pub fn topk<const I: i32, const K: usize>(
        &self,
    ) -> (
        GraphTensor<WithAxis<S, I, Const<K>>, E>,
        GraphTensor<WithAxis<S, I, Const<K>>, i64>,
    )
    where
        S: Axis<I>,
    {
        (
            self.unary("topk", false, |x| x.topk::<I, K>().0),
            self.unary("topk positions", false, |x| x.topk::<I, K>().1),
        )
    }

    /// [`Tensor::chunk`], deferred.
    #[track_caller]
    pub fn chunk<const I: i32, const N: usize>(
        &self,
    ) -> [GraphTensor<crate::tensor::views::Chunk<S, I, N>, E>; N]
    where
        S: Axis<I, Dim: DimDiv<Const<N>>>,
    {
        std::array::from_fn(|part| {
            self.unary("chunk", false, move |x| x.chunk::<I, N>()[part].clone())
        })
    }
}

impl<N: Dim, E: Element> GraphTensor<(N,), E> {
    /// [`Tensor::searchsorted`], deferred.
    #[track_caller]
    pub fn searchsorted<R: Shape>(
        &self,
        values: &impl Subscripted<Shape = R, Element = E>,
        side: Side,
    ) -> GraphTensor<R, i64> {
        self.binary("searchsorted", false, values, move |x, values| {
            x.searchsorted(values, side)
        })
    }
}

impl<S: Shape, E: Numeric> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        abs[]() -> (S, E);
        cummax[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        cummin[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
    }
}

impl<S: Shape, E: Arithmetic> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        re[]() -> (S, E::RealPart);
        im[]() -> (S, E::RealPart);
        cumsum[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        cumprod[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
    }

    /// [`Tensor::matmul`], deferred.
    #[track_caller]
    pub fn matmul<R: Shape>(
        &self,
        other: &impl Subscripted<Shape = R, Element = E>,
    ) -> GraphTensor<<S as Matmul<R>>::Out, E>
    where
        S: Matmul<R>,
    {
        self.binary("matmul", false, other, Tensor::matmul)
    }
}

impl<S: Shape, E: Float> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        leaky_relu[](slope: f64) -> (S, E);
        inv_pow[](base: f64) -> (S, E);
        softmax[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        log_softmax[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        mean_norm[const I: i32]() -> (S, E) where [S: Axis<I>] = [I];
        std_norm[const I: i32](eps: f64) -> (S, E) where [S: Axis<I>] = [I];
        rms_norm[const I: i32](eps: f64) -> (S, E) where [S: Axis<I>] = [I];
        layer_norm[const I: i32](eps: f64) -> (S, E) where [S: Axis<I>] = [I];
    }
}

impl<S: Shape, E: Inexact> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        angle[]() -> (S, E::RealPart);
        is_nan[]() -> (S, bool);
        is_finite[]() -> (S, bool);
    }
}

impl<S: Shape, T: ComplexPart> ComplexAbs for GraphTensor<S, Complex<T>> {
    type Real = GraphTensor<S, T>;

    #[track_caller]
    fn abs(&self) -> Self::Real {
        self.unary("abs", false, ComplexAbs::abs)
    }
}

impl<S: Last2, E: Element> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        tril[](diagonal: isize) -> (S, E);
        triu[](diagonal: isize) -> (S, E);
    }
}

impl<S: Lead, E: Integer> GraphTensor<S, E> {
    deferred! {
        needs_values: false;
        one_hot[D: Dim](classes: D) -> (S::Push<D>, bool);
    }
}
