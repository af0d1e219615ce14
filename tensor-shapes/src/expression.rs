//! Arithmetic on dims, written as types.
//!
//! An expression has two readings. [`ToNumber`] works under `cargo check`, for sizes in the table.
//! [`Value`] works for any `Const`, generic ones too, but only when the code is built.

use crate::Dim;
pub use crate::table::{ToDim, ToNumber};
use core::{
    marker::PhantomData,
    ops::{Add, Div, Mul, Rem, Sub},
};
use typenum::{IsEqual, IsLessOrEqual, Min, Quot, U0, UInt};

/// The value of an expression, or `None` if it holds a `Dyn`. A comparison is 1 or 0.
pub trait Value {
    const VALUE: Option<i128>;
}

impl<D: Dim> Value for D {
    const VALUE: Option<i128> = match D::SIZE {
        Some(size) => Some(size as i128),
        None => None,
    };
}

/// An expression whose result is in the size table.
pub trait Solve {
    type Out: Dim;
}

// Naming the result `O` keeps a failure from leaking past `do_not_recommend`.
#[diagnostic::do_not_recommend]
impl<X: ToNumber<Number: ToDim<Dim = O>>, O: Dim> Solve for X {
    type Out = O;
}

pub trait IsTrue {}
impl IsTrue for typenum::B1 {}

pub trait Same<T> {}
impl<T> Same<T> for T {}

// The divisor is `Self` on purpose: while it is still unknown, `Known: Div<?>` sends rustc through
// typenum's long division for a second or two, whereas an unknown `Self` just waits.
pub trait GoesInto<N> {
    type Output;
}

impl<U, B, N: Div<UInt<U, B>>> GoesInto<N> for UInt<U, B> {
    type Output = Quot<N, Self>;
}

pub trait Divides<N> {
    type Output;
}

impl<U, B, N: Div<UInt<U, B>> + Rem<UInt<U, B>, Output: Same<U0>>> Divides<N> for UInt<U, B> {
    type Output = Quot<N, Self>;
}

macro_rules! operators {
    ($($Name:ident $name:ident: $X:ident $Trait:ident $Y:ident, |$a:ident, $b:ident| $value:expr;)*) => {$(
        pub struct $Name<A, B>(PhantomData<(A, B)>);

        pub fn $name<A, B>(_: PhantomData<A>, _: PhantomData<B>) -> PhantomData<$Name<A, B>> {
            PhantomData
        }

        #[diagnostic::do_not_recommend]
        impl<A: ToNumber, B: ToNumber> ToNumber for $Name<A, B>
        where
            $X::Number: $Trait<$Y::Number>,
        {
            type Number = <$X::Number as $Trait<$Y::Number>>::Output;
        }

        impl<A: Value, B: Value> Value for $Name<A, B> {
            const VALUE: Option<i128> = match (A::VALUE, B::VALUE) {
                (Some($a), Some($b)) => $value,
                _ => None,
            };
        }
    )*};
}

operators! {
    Plus plus: A Add B, |a, b| a.checked_add(b);
    Minus minus: A Sub B, |a, b| a.checked_sub(b);
    Times times: A Mul B, |a, b| a.checked_mul(b);
    Over over: B GoesInto A, |a, b| a.checked_div(b);
    ExactlyOver exactly_over: B Divides A, |a, b| a.checked_div(b);
    Least least: A Min B, |a, b| Some(if a < b { a } else { b });
    AtMost at_most: A IsLessOrEqual B, |a, b| Some((a <= b) as i128);
    Equal equal: A IsEqual B, |a, b| Some((a == b) as i128);
}
