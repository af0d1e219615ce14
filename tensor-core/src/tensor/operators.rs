//! Rust's operators. Each panics if `Dyn` sizes differ, or on integer division by zero.

use super::{
    Tensor,
    operand::{Fill, IntoValue, Operand, binary, map},
};
use crate::{Element, Numeric, bf16, error::or_panic, f16, ops::elementwise::Map};
use indicial_ir::Op;
use indicial_shapes::Shape;
use std::ops::*;

/// `$E` is the element type, which `$generics` declares if it is a parameter.
macro_rules! operators {
    ([$($generics:tt)*] $E:ty:) => {};
    ([$($generics:tt)*] $E:ty: $Trait:ident $method:ident $Assign:ident $assign:ident $op:ident, $($rest:tt)*) => {
        operators!(@for [$($generics)*] $E, Tensor<S, $E>, $Trait $method $op);
        operators!(@for [$($generics)*] $E, &Tensor<S, $E>, $Trait $method $op);

        impl<S: Shape, R: Fill<S, $E>, $($generics)*> $Assign<R> for Tensor<S, $E> {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                or_panic(Map::Op(Op::$op).update(&mut self.raw, S::DIMS, right.into_value()));
            }
        }

        operators!([$($generics)*] $E: $($rest)*);
    };
    (@for [$($generics:tt)*] $E:ty, $Left:ty, $Trait:ident $method:ident $op:ident) => {
        impl<S: Shape, R: Operand<S, $E>, $($generics)*> $Trait<R> for $Left {
            type Output = Tensor<R::Out, $E>;

            #[track_caller]
            fn $method(self, right: R) -> Self::Output {
                binary(Op::$op, self, right)
            }
        }
    };
}

operators! {
    [E: Numeric] E:
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div,
    Rem rem RemAssign rem_assign Rem,
}

operators! {
    [] bool:
    BitAnd bitand BitAndAssign bitand_assign And,
    BitOr bitor BitOrAssign bitor_assign Or,
    BitXor bitxor BitXorAssign bitxor_assign Ne,
}

/// Negation, and the operators with a number on the left, for the type `$T`. `$map` applies an operation.
macro_rules! one_sided {
    ($T:ident, $map:ident) => {
        indicial_ir::element_types!(crate::tensor::operators::one_sided, $T $map);
        $crate::tensor::operators::one_sided!(
            @unary $T $map: [E: Numeric] E, $T<S, E>, Neg neg; [E: Numeric] E, &$T<S, E>, Neg neg;
            [] bool, $T<S, bool>, Not not; [] bool, &$T<S, bool>, Not not;
        );
    };
    ([$T:ident $map:ident] $($Variant:ident $E:ident $Family:ident;)*) => {
        $($crate::tensor::operators::one_sided!(@numbers $T $map $Family $E);)*
    };
    (@numbers $T:ident $map:ident Bool $E:ident) => {};
    // Half types have no literals, so `f32` meets them too.
    (@numbers $T:ident $map:ident Half $E:ident) => {
        $crate::tensor::operators::one_sided!(@number $T $map $E, $E);
        $crate::tensor::operators::one_sided!(@number $T $map f32, $E);
    };
    (@numbers $T:ident $map:ident $Family:ident $E:ident) => {
        $crate::tensor::operators::one_sided!(@number $T $map $E, $E);
    };
    (@number $T:ident $map:ident $Number:ty, $E:ty) => {
        $crate::tensor::operators::one_sided!(@left $T $map $Number, $E, $T<S, $E>, Add add Sub sub Mul mul Div div Rem rem);
        $crate::tensor::operators::one_sided!(@left $T $map $Number, $E, &$T<S, $E>, Add add Sub sub Mul mul Div div Rem rem);
    };
    (@left $T:ident $map:ident $Number:ty, $E:ty, $Right:ty, $($Trait:ident $method:ident)*) => {$(
        #[doc(hidden)]
        impl<S: Shape> $Trait<$Right> for $Number {
            type Output = $T<S, $E>;

            #[track_caller]
            fn $method(self, right: $Right) -> Self::Output {
                $map(Map::Op(Op::$Trait), [self.into_value(), right.into_value()])
            }
        }
    )*};
    (@unary $T:ident $map:ident: $([$($generics:tt)*] $E:ty, $Type:ty, $Trait:ident $method:ident;)*) => {$(
        impl<S: Shape, $($generics)*> $Trait for $Type {
            type Output = $T<S, $E>;

            #[track_caller]
            fn $method(self) -> Self::Output {
                $map(Map::Op(Op::$Trait), [self.into_value()])
            }
        }
    )*};
}
pub(crate) use one_sided;
one_sided!(Tensor, map);

/// Tensors are equal if their sizes and all their elements are. [`Tensor::eq`] compares each element.
impl<S: Shape, E: Element> PartialEq for Tensor<S, E> {
    fn eq(&self, other: &Self) -> bool {
        self.sizes() == other.sizes() && binary::<S, bool>(Op::Eq, self, other).all()
    }
}
