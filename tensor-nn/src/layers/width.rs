//! Compares the width of a layer with that of its input.
//!
//! A bound such as `End = Width` would do that too, but rustc words its error by itself and hides the sizes in it.

use crate::prelude::*;

/// Holds for `()` if both dims are the same. With a dim as `Self`, neither could be inferred from the other.
pub trait SameWidth<Width, Given> {
    fn vector<E>(weights: &Tensor<(Width,), E>) -> &Tensor<(Given,), E>;

    fn matrix<Rows, E>(weights: &Tensor<(Rows, Width), E>) -> &Tensor<(Rows, Given), E>;
}

impl<D> SameWidth<D, D> for () {
    fn vector<E>(weights: &Tensor<(D,), E>) -> &Tensor<(D,), E> {
        weights
    }

    fn matrix<Rows, E>(weights: &Tensor<(Rows, D), E>) -> &Tensor<(Rows, D), E> {
        weights
    }
}

/// A shape whose axis `I` is `Width`.
#[diagnostic::on_unimplemented(
    message = "sizes differ: the layer takes `{Width}` on axis {I}, but its input has shape `{Self}`",
    label = "not as wide as the layer"
)]
pub trait HasWidth<const I: i32, Width>: Axis<I> {
    type Proof: SameWidth<Width, <Self as Axis<I>>::Dim>;
}

#[diagnostic::do_not_recommend]
impl<S: Axis<I>, const I: i32, Width> HasWidth<I, Width> for S
where
    (): SameWidth<Width, S::Dim>,
{
    type Proof = ();
}
