//! What `tensor!` asks of dims. Each rule is a marker type, and `Marker: Rule<Arguments>` says that it
//! holds. The macro wraps every use in a local trait that carries the message.

use crate::{
    Const, Dim, Dyn, Last, Last2, Lead, Lead2, One, Shape,
    expression::{Solve, ToNumber, Value},
    message::Message,
    sealed::IsDim,
};
use core::marker::PhantomData;
use typenum::B1;

pub trait Rule<Arguments> {}

/// `(A, B, Both, Passed)`: two dims, shapes or element types are one. After a failure `Both` and `Passed`
/// stay unknown, which keeps the checks that depend on them quiet.
pub struct Agree;
impl<T> Rule<(T, T, T, ())> for Agree {}
impl Rule<(One, Const<1>, Const<1>, ())> for Agree {}
impl Rule<(Const<1>, One, Const<1>, ())> for Agree {}

/// `(A, B)`: the two types are identical.
pub struct Is;
impl<T> Rule<(T, T)> for Is {}

/// `(Expression, Result)`.
pub struct Computes;
impl<X: Solve<Out = O>, O> Rule<(X, O)> for Computes {}

/// `(Whole, Leading, (Last, ..))`: takes axes off the end of a shape.
pub struct Splits;
impl<S: Last<Lead = L, End = A>, L, A> Rule<(S, L, (A,))> for Splits {}
impl<S: Last2<Batch = L, Rows = A, Cols = B>, L: Lead2, A: Dim, B: Dim> Rule<(S, L, (A, B))>
    for Splits
{
}

/// `(Leading, (Last, ..), Whole)`: adds axes to the end of a shape.
pub struct Joins;
impl<L: Lead<Push<A> = S>, A: Dim, S> Rule<(L, (A,), S)> for Joins {}
impl<L: Lead2<Push2<A, B> = S>, A: Dim, B: Dim, S> Rule<(L, (A, B), S)> for Joins {}

/// `(Verdict, Passed)`: a [`Claim`] is true, or cannot be decided yet.
pub struct Holds;
impl Rule<(B1, ())> for Holds {}

/// What may follow `<` in a range.
#[diagnostic::on_unimplemented(
    message = "a range is a `usize` or a dim, but this is `{Self}`",
    label = "convert it, as in `{{n as usize}}`"
)]
pub trait Range: Copy {
    type Dim;
    fn count(self) -> usize;
}

#[diagnostic::do_not_recommend]
impl Range for usize {
    type Dim = Dyn<'_'>;
    fn count(self) -> usize {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<D: Dim> Range for D {
    type Dim = <D as IsDim>::Itself;
    fn count(self) -> usize {
        self.size()
    }
}

/// A tuple of `PhantomData`s.
pub trait Pack {
    type Tuple;
}

pub fn pack<T: Pack>(_: T) -> PhantomData<T::Tuple> {
    PhantomData
}

/// A shape whose dims can be seen, unlike a generic one.
pub trait Tuple {
    type Rank;
}

/// Finds a shape's rank for a message. For a generic shape it falls back to [`Unranked`], which leaves
/// the rank unknown instead of adding an error.
pub struct Ranked<S>(pub PhantomData<S>);

impl<S: Tuple> Ranked<S> {
    pub fn __indicial_rank(self) -> PhantomData<S::Rank> {
        PhantomData
    }
}

pub trait Unranked: Sized {
    fn __indicial_rank<const N: usize>(self) -> PhantomData<Const<N>> {
        PhantomData
    }
}

impl<S> Unranked for Ranked<S> {}

/// The size of a dim that [`Computes`] gave, which is always a `Const`.
pub fn computed_size<D: Dim>(_: PhantomData<D>) -> usize {
    D::SIZE.unwrap_or(0)
}

/// A comparison of sizes that must not add a bound to generic code.
///
/// Method lookup prefers the inherent method, which exists only if the table can decide, and
/// otherwise falls back to [`Undecided`].
pub struct Claim<X>(pub PhantomData<X>);

impl<X: ToNumber> Claim<X> {
    pub fn __indicial_verdict<Sizes, W>(
        self,
        _: PhantomData<Sizes>,
        _: W,
    ) -> PhantomData<X::Number> {
        PhantomData
    }
}

/// The message of a failed [`Claim`], in the form that [`Message::fill`] takes.
pub trait Wording {
    const TEMPLATE: &'static str;
}

pub trait Undecided: Sized {
    type Expression: Value;

    /// Leaves the claim to a constant assertion, and to run time if it holds a `Dyn`.
    fn __indicial_verdict<Sizes: Shape, W: Wording>(
        self,
        _: PhantomData<Sizes>,
        _: W,
    ) -> PhantomData<B1> {
        const {
            if let Some(0) = <Self::Expression as Value>::VALUE {
                panic!("{}", Message::fill(W::TEMPLATE, Sizes::DIMS).as_str());
            }
        }
        PhantomData
    }
}

impl<X: Value> Undecided for Claim<X> {
    type Expression = X;
}
