//! The deferred forms of the methods that come from tables: functions of each element, reductions and permutations.

use super::{GraphTensor, methods::deferred};
use crate::{
    Arithmetic, Element, Float, Inexact, Numeric,
    tensor::{reduce::reduction_tables, views::ranks},
};
use indicial_shapes::{axes::AxisList, *};

macro_rules! functions {
    ($($Class:ident $Op:ident $name:ident $doc:literal;)*) => {$(
        impl<S: Shape, E: $Class> GraphTensor<S, E> {
            deferred! { needs_values: false; $name[]() -> (S, E); }
        }
    )*};
}

indicial_ir::function_methods!(functions);

macro_rules! reductions {
    ($(#[$heading:meta])* impl[$($generics:tt)*] $E:ty; $(
        $what:literal $(panics $panics:literal)? [$($names:ident)*] $arguments:tt -> $Out:ty = $reduction:expr;
    )*) => {
        impl<$($generics)*> GraphTensor<S, $E> {$(
            reductions!(@deferred [$($names)*] $arguments $Out);
        )*}
    };
    (@deferred [$one:ident $one_kept:ident $some:ident $some_kept:ident $($all:ident)?] $arguments:tt $Out:ty) => {
        deferred! {
            needs_values: false;
            $one[const I: i32] $arguments -> (Reduced<S, I>, $Out) where [S: Axis<I>] = [I];
            $one_kept[const I: i32] $arguments -> (Kept<S, I>, $Out) where [S: Axis<I>] = [I];
            $some[A: AxisList + 'static] $arguments -> (<S as Axes<A>>::Reduced, $Out) where [S: Axes<A>] = [A];
            $some_kept[A: AxisList + 'static] $arguments -> (<S as Axes<A>>::Kept, $Out) where [S: Axes<A>] = [A];
            $($all[] $arguments -> (R0, $Out);)?
        }
    };
}

reduction_tables!(reductions);

macro_rules! permutations {
    ($(($($D:ident $I:ident)*))*) => {$(
        impl<$($D: Dim,)* E: Element> GraphTensor<($($D,)*), E> {
            deferred! {
                needs_values: false;
                permute[$(const $I: i32),*]() -> (<($($D,)*) as Permute<($(Ax<$I>,)*)>>::Out, E)
                    where [($($D,)*): Permute<($(Ax<$I>,)*)>] = [$($I),*];
            }
        }
    )*};
}

ranks!(permutations);
