//! Dims computed from dims. The operands and the result must be in the size table.

use crate::{
    Const, Dim, Dyn, One,
    expression::{ExactlyOver, Least, Minus, Over, Plus, Solve, Times, ToDim},
};

/// A typenum number as a dim: `DimOf<U3>` is `Const<3>`.
pub type DimOf<U> = <U as ToDim>::Dim;

macro_rules! operations {
    ($($(#[$doc:meta])* $Trait:ident, $Expression:ident, $message:literal;)*) => {$(
        $(#[$doc])*
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "no size can be computed",
            note = "both sizes and the result must be `Const`s in the size table"
        )]
        pub trait $Trait<R>: Dim {
            /// The resulting dim.
            type Out: Dim;
        }

        #[diagnostic::do_not_recommend]
        impl<L: Dim, R, O: Dim> $Trait<R> for L
        where
            $Expression<L, R>: Solve<Out = O>,
        {
            type Out = O;
        }
    )*};
}

operations! {
    /// The sum of two dims.
    DimAdd, Plus, "cannot compute `{Self}` + `{R}`";
    /// The product of two dims.
    DimMul, Times, "cannot compute `{Self}` * `{R}`";
    /// The quotient of two dims, if there is no remainder.
    DimDiv, ExactlyOver, "cannot divide `{Self}` exactly by `{R}`";
}

/// The lesser of two dims, as in the factors of a thin SVD. It is `Dyn<'_'>` if either is a `Dyn`.
#[diagnostic::on_unimplemented(
    message = "cannot compute the lesser of `{Self}` and `{R}`",
    note = "two `Const`s must be in the size table; otherwise, make one a `Dyn` with `try_into_shape`"
)]
pub trait DimMin<R>: Dim {
    /// The resulting dim.
    type Out: Dim;
}

#[diagnostic::do_not_recommend]
impl<const LABEL: char, R: Dim> DimMin<R> for Dyn<LABEL> {
    type Out = Dyn<'_'>;
}

macro_rules! lesser {
    ($([$($generics:tt)*] $L:ty, $R:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<O: Dim, $($generics)*> DimMin<$R> for $L
        where
            Least<$L, $R>: Solve<Out = O>,
        {
            type Out = O;
        }
    )*};
}

lesser! {
    [const L: usize, const R: usize] Const<L>, Const<R>;
    [const L: usize] Const<L>, One;
    [const R: usize] One, Const<R>;
    [] One, One;
}

#[diagnostic::do_not_recommend]
impl<const L: usize, const LABEL: char> DimMin<Dyn<LABEL>> for Const<L> {
    type Out = Dyn<'_'>;
}

#[diagnostic::do_not_recommend]
impl<const LABEL: char> DimMin<Dyn<LABEL>> for One {
    type Out = Dyn<'_'>;
}

/// How many windows of `SIZE` positions, `STRIDE` apart, fit an axis with `PADDING` on each side.
#[diagnostic::on_unimplemented(
    message = "a window of {SIZE} (stride {STRIDE}, padding {PADDING}) does not fit `{Self}`",
    label = "the window is too large, or a size is not a `Const` in the size table"
)]
pub trait DimWindow<const SIZE: usize, const STRIDE: usize, const PADDING: usize>: Dim {
    /// The number of windows.
    type Out: Dim;
}

#[diagnostic::do_not_recommend]
impl<D: Dim, O: Dim, const SIZE: usize, const STRIDE: usize, const PADDING: usize>
    DimWindow<SIZE, STRIDE, PADDING> for D
where
    Plus<
        Over<Minus<Plus<D, Times<Const<2>, Const<PADDING>>>, Const<SIZE>>, Const<STRIDE>>,
        Const<1>,
    >: Solve<Out = O>,
{
    type Out = O;
}
