//! Dims computed from dims. The operands and the result must be in the size table.

use crate::{
    Const, Dim,
    expression::{ExactlyOver, Minus, Over, Plus, Solve, Times, ToDim},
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
