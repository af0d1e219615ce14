//! Rust's operators. Each panics if `Dyn` sizes differ, or on integer division by zero.

use super::{
    Tensor,
    operand::{Fill, IntoValue, Operand, binary, map},
};
use crate::{
    Arithmetic, Bitwise, Complex, Element, Integer, Numeric, bf16, error::or_panic, f16,
    ops::elementwise::Map,
};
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
    [E: Arithmetic] E:
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div,
}

operators! { [E: Numeric] E: Rem rem RemAssign rem_assign Rem, }

operators! {
    [E: Bitwise] E:
    BitAnd bitand BitAndAssign bitand_assign BitAnd,
    BitOr bitor BitOrAssign bitor_assign BitOr,
    BitXor bitxor BitXorAssign bitxor_assign BitXor,
}

operators! { [E: Integer] E: Shl shl ShlAssign shl_assign Shl, Shr shr ShrAssign shr_assign Shr, }

/// Negation, and the operators with a number on the left, for the type `$T`. `$map` applies an operation.
macro_rules! one_sided {
    ($T:ident, $map:ident) => {
        indicial_ir::element_types!(crate::tensor::operators::one_sided, $T $map);
        $crate::tensor::operators::one_sided!(
            @unary $T $map: [E: Arithmetic] E, $T<S, E>, Neg neg Map::Op(Op::Neg);
            [E: Arithmetic] E, &$T<S, E>, Neg neg Map::Op(Op::Neg);
            [E: Bitwise] E, $T<S, E>, Not not $crate::tensor::operators::complement::<E>();
            [E: Bitwise] E, &$T<S, E>, Not not $crate::tensor::operators::complement::<E>();
        );
    };
    ([$T:ident $map:ident] $($Variant:ident $E:ident $Family:ident;)*) => {
        $($crate::tensor::operators::one_sided!(@numbers $T $map $Family $E);)*
    };
    (@numbers $T:ident $map:ident Bool $E:ident) => {};
    (@numbers $T:ident $map:ident Complex $Part:ident) => {
        $crate::tensor::operators::one_sided!(@number $T $map Complex<$Part>, Complex<$Part>, Add add Sub sub Mul mul Div div);
        $crate::tensor::operators::one_sided!(@number $T $map $Part, Complex<$Part>, Add add Sub sub Mul mul Div div);
    };
    (@numbers $T:ident $map:ident Float $E:ident) => {
        $crate::tensor::operators::one_sided!(@number $T $map $E, $E);
    };
    // Half types have no literals, so `f32` meets them too.
    (@numbers $T:ident $map:ident Half $E:ident) => {
        $crate::tensor::operators::one_sided!(@number $T $map $E, $E);
        $crate::tensor::operators::one_sided!(@number $T $map f32, $E);
    };
    (@numbers $T:ident $map:ident $Integer:ident $E:ident) => {
        $crate::tensor::operators::one_sided!(@number $T $map $E, $E);
        $crate::tensor::operators::one_sided!(@number $T $map $E, $E, BitAnd bitand BitOr bitor BitXor bitxor Shl shl Shr shr);
    };
    (@number $T:ident $map:ident $Number:ty, $E:ty) => {
        $crate::tensor::operators::one_sided!(@number $T $map $Number, $E, Add add Sub sub Mul mul Div div Rem rem);
    };
    (@number $T:ident $map:ident $Number:ty, $E:ty, $($operators:tt)*) => {
        $crate::tensor::operators::one_sided!(@left $T $map $Number, $E, $T<S, $E>, $($operators)*);
        $crate::tensor::operators::one_sided!(@left $T $map $Number, $E, &$T<S, $E>, $($operators)*);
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
    (@unary $T:ident $map:ident: $([$($generics:tt)*] $E:ty, $Type:ty, $Trait:ident $method:ident $function:expr;)*) => {$(
        impl<S: Shape, $($generics)*> $Trait for $Type {
            type Output = $T<S, $E>;

            #[track_caller]
            fn $method(self) -> Self::Output {
                $map($function, [self.into_value()])
            }
        }
    )*};
}
pub(crate) use one_sided;

/// Rust's `!`, which flips every bit of an integer.
pub(crate) fn complement<E: Bitwise>() -> Map {
    match E::DTYPE.is_integer() {
        true => Map::Formula("~", |mut operands| {
            Op::BitXor.of([operands.remove(0), indicial_ir::Expr::int(-1)])
        }),
        false => Map::Op(Op::Not),
    }
}

one_sided!(Tensor, map);

/// Tensors are equal if their sizes and all their elements are. [`Tensor::eq`] compares each element.
impl<S: Shape, E: Element> PartialEq for Tensor<S, E> {
    fn eq(&self, other: &Self) -> bool {
        self.sizes() == other.sizes() && binary::<S, bool>(Op::Eq, self, other).all()
    }
}
