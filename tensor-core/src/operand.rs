//! What may be subscripted in `tensor!`, and what kind of tensor the call then gives.

use crate::{Element, Tensor, raw::RawTensor};
use indicial_shapes::Shape;
use std::ops::Deref;

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor",
    label = "only a tensor takes subscripts"
)]
pub trait Subscripted {
    type Shape;
    type Element;
    /// [`Eager`], unless the operand defers the call.
    type Timing;

    /// The operand, of whatever kind.
    fn raw(&self) -> &RawTensor;
}

#[diagnostic::do_not_recommend]
impl<S, E> Subscripted for Tensor<S, E> {
    type Shape = S;
    type Element = E;
    type Timing = Eager;

    fn raw(&self) -> &RawTensor {
        self.raw()
    }
}

#[diagnostic::do_not_recommend]
impl<P: Deref<Target: Subscripted>> Subscripted for P {
    type Shape = <P::Target as Subscripted>::Shape;
    type Element = <P::Target as Subscripted>::Element;
    type Timing = <P::Target as Subscripted>::Timing;

    fn raw(&self) -> &RawTensor {
        (**self).raw()
    }
}

/// A list of the operands' timings, nested to the right. It gives the type of the results.
pub trait Timings {
    type Tensor<S, E>;

    fn typed<S: Shape, E: Element>(raw: RawTensor) -> Self::Tensor<S, E>;
}

#[derive(Clone, Copy, Default)]
pub struct Eager;

impl Timings for () {
    type Tensor<S, E> = Tensor<S, E>;

    #[inline]
    fn typed<S: Shape, E: Element>(raw: RawTensor) -> Tensor<S, E> {
        Tensor::from_raw(raw)
    }
}

impl<Rest: Timings> Timings for (std::marker::PhantomData<Eager>, Rest) {
    type Tensor<S, E> = Rest::Tensor<S, E>;

    #[inline]
    fn typed<S: Shape, E: Element>(raw: RawTensor) -> Self::Tensor<S, E> {
        Rest::typed(raw)
    }
}
