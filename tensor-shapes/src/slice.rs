//! What a slice does to a shape. The `s!` macro writes its items as a list `(First, (Second, ()))`.

use crate::{
    Const, Dim, Dyn, Insert, Last, Lead, One, Shape,
    axis::First,
    expression::{Minus, Over, Plus, Solve},
};
use core::marker::PhantomData;

/// A shape that the slice `P` applies to.
#[diagnostic::on_unimplemented(
    message = "this slice does not fit `{Self}`",
    label = "too many subscripts, or a range leaves its axis",
    note = "a range with one end at each end of a generic or very large axis needs a variable or parentheses, as in `(1)..`"
)]
pub trait Sliced<P> {
    /// The shape of the view.
    type Out: Shape;
    /// Fails to evaluate if a literal position lies outside a `Const` axis.
    #[doc(hidden)]
    const FITS: () = ();
}

/// One position. `NEEDS` is the least size of an axis that has it, if it is a literal.
pub struct At<const NEEDS: usize>;
pub struct NewAxis;
/// Holds the items after `...`, last first.
pub struct Ellipsis<P>(PhantomData<P>);
/// An item that keeps its axis, with the dim that `C` gives.
pub struct Range<C>(PhantomData<C>);

pub struct Whole;
pub struct Unknown;
/// Both ends count from the same end of the axis.
pub struct Fixed<const LEN: usize, const NEEDS: usize>;
/// All but `CUT` positions, in steps.
pub struct Trimmed<const CUT: usize, const STEP: usize>;
/// The start counts from the end of the axis and the end from its start; the two add up to `SUM`.
pub struct Crossed<const SUM: usize, const STEP: usize>;

pub trait Cut<D> {
    type Out: Dim;
    const NEEDS: usize = 0;
}

impl<D: Dim> Cut<D> for Whole {
    type Out = D;
}

impl<D> Cut<D> for Unknown {
    type Out = Dyn<'_'>;
}

impl<D, const LEN: usize, const NEEDS: usize> Cut<D> for Fixed<LEN, NEEDS> {
    type Out = Const<LEN>;
    const NEEDS: usize = NEEDS;
}

/// The number of steps in a length, rounded up.
type Steps<Len, const STEP: usize> = Over<Minus<Plus<Len, Const<STEP>>, One>, Const<STEP>>;

macro_rules! computed_cuts {
    ($($Cut:ident: |$K:ident| $Len:ty;)*) => {$(
        impl<const N: usize, const $K: usize, const STEP: usize, O: Dim> Cut<Const<N>> for $Cut<$K, STEP>
        where
            Steps<$Len, STEP>: Solve<Out = O>,
        {
            type Out = O;
        }

        impl<const $K: usize, const STEP: usize> Cut<One> for $Cut<$K, STEP>
        where
            Self: Cut<Const<1>>,
        {
            type Out = <Self as Cut<Const<1>>>::Out;
        }

        impl<const L: char, const $K: usize, const STEP: usize> Cut<Dyn<L>> for $Cut<$K, STEP> {
            type Out = Dyn<'_'>;
        }
    )*};
}

computed_cuts! {
    Trimmed: |K| Minus<Const<N>, Const<K>>;
    Crossed: |K| Minus<Const<K>, Const<N>>;
}

const fn require(needs: usize, size: Option<usize>) {
    if let Some(size) = size
        && size < needs
    {
        let sizes = [Some(needs), Some(size)];
        panic!(
            "{}",
            crate::message::Message::fill(
                "a slice needs #0 positions, but its axis has #1",
                &sizes
            )
            .as_str()
        );
    }
}

/// The end of a shape that items are applied from.
pub trait Side<S> {
    type Dim: Dim;
    type Rest;
}

pub trait Attach<S, D> {
    type Out: Shape;
}

pub struct Front;
pub struct Back;

impl<S: First> Side<S> for Front {
    type Dim = S::Head;
    type Rest = S::Rest;
}

impl<S: Last> Side<S> for Back {
    type Dim = S::End;
    type Rest = S::Lead;
}

impl<S: Insert<0>, D: Dim> Attach<S, D> for Front {
    type Out = S::Out<D>;
}

impl<S: Lead, D: Dim> Attach<S, D> for Back {
    type Out = S::Push<D>;
}

/// A list of items, applied to the shape `S` from the side `E`.
pub trait Items<S, E> {
    type Out: Shape;
    const FITS: ();
}

impl<S: Shape, E> Items<S, E> for () {
    type Out = S;
    const FITS: () = ();
}

impl<S, P: Items<S, Back>> Items<S, Front> for Ellipsis<P> {
    type Out = P::Out;
    const FITS: () = P::FITS;
}

impl<S, E: Attach<P::Out, One>, P: Items<S, E>> Items<S, E> for (NewAxis, P) {
    type Out = E::Out;
    const FITS: () = P::FITS;
}

impl<S, E: Side<S>, P: Items<E::Rest, E>, const NEEDS: usize> Items<S, E> for (At<NEEDS>, P) {
    type Out = P::Out;
    const FITS: () = {
        require(NEEDS, E::Dim::SIZE);
        P::FITS
    };
}

impl<S, E, C, P, D: Dim, Rest> Items<S, E> for (Range<C>, P)
where
    E: Side<S, Dim = D, Rest = Rest> + Attach<P::Out, C::Out>,
    C: Cut<D>,
    P: Items<Rest, E>,
{
    type Out = <E as Attach<P::Out, C::Out>>::Out;
    const FITS: () = {
        require(C::NEEDS, D::SIZE);
        P::FITS
    };
}

#[diagnostic::do_not_recommend]
impl<S, P: Items<S, Front, Out = O>, O: Shape> Sliced<P> for S {
    type Out = O;
    const FITS: () = P::FITS;
}
