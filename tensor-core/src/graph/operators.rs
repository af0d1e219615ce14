//! Operators and other elementwise functions of several operands.

use super::{GraphTensor, record};
use crate::{
    Arithmetic, Bitwise, Complex, Element, Float, Integer, Numeric, Tensor, bf16,
    element::{Fits, Number},
    error::or_panic,
    f16,
    ops::elementwise::{Dims, Map, Value},
    raw::RawTensor,
    site::Argument,
    tensor::operand::IntoValue,
};
use indicial_ir::{Op, Scalar};
use indicial_shapes::{Broadcast, BroadcastTo, Shape};
use smallvec::smallvec;
use std::{borrow::Cow, ops::*};

/// What can meet a `GraphTensor<S, E>`: any [`Operand`](crate::Operand), which becomes a constant, and a
/// [`GraphTensor`] or a reference to one, by the same rules.
#[diagnostic::on_unimplemented(
    message = "cannot broadcast `{Self}` with a tensor of shape `{S}` and element `{E}`",
    label = "shapes or element types do not match"
)]
pub trait GraphOperand<S, E>: IntoValue {
    /// The shape of the result.
    type Out: Shape;
}

#[diagnostic::do_not_recommend]
impl<S: Shape, E, N: Number<Kind: Fits<E>>> GraphOperand<S, E> for N {
    type Out = S;
}

macro_rules! operands {
    ($($Type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<S: Broadcast<R, Out = O>, R: Shape, O: Shape, E> GraphOperand<S, E> for $Type {
            type Out = O;
        }
    )*};
}
operands!(Tensor<R, E>, &Tensor<R, E>, GraphTensor<R, E>, &GraphTensor<R, E>);

impl<R: Shape, E> IntoValue for GraphTensor<R, E> {
    fn into_value<'a>(self) -> Value<'a> {
        Value::Tensor(Cow::Owned(self.raw), R::DIMS)
    }
}

impl<R: Shape, E> IntoValue for &GraphTensor<R, E> {
    fn into_value<'a>(self) -> Value<'a> {
        Value::Tensor(Cow::Owned(self.raw.clone()), R::DIMS)
    }
}

#[track_caller]
fn map<S: Shape, E: Element, const N: usize>(map: Map, values: [Value; N]) -> GraphTensor<S, E> {
    let (mut name, mut inputs, mut forms) = (
        map.name().to_string(),
        Vec::new(),
        Vec::<Result<Dims, Argument>>::new(),
    );
    for value in &values {
        forms.push(match value {
            Value::Tensor(tensor, dims) => {
                inputs.push(&**tensor);
                Ok(*dims)
            }
            Value::Number(number) => Err(*number),
        });
    }
    if inputs.len() < values.len() {
        let shown = |form: &Result<Dims, Argument>| match form.map_err(|number| number.value) {
            Ok(_) => "_".into(),
            Err(value @ (Scalar::Int(_) | Scalar::Unsigned(_))) => value.to_i128().to_string(),
            Err(Scalar::Complex(re, im)) => Complex::new(re, im).to_string(),
            Err(value) => value.to_f64().to_string(),
        };
        name = format!(
            "{name}({})",
            forms.iter().map(shown).collect::<Vec<_>>().join(", ")
        );
    }
    let run = move |inputs: &[RawTensor]| {
        let mut inputs = inputs.iter();
        let value = |form: &Result<Dims, Argument>| match *form {
            Ok(dims) => Value::Tensor(
                Cow::Borrowed(inputs.next().expect("one input per tensor")),
                dims,
            ),
            Err(number) => Value::Number(number),
        };
        Ok(smallvec![map.apply(
            &mut forms.iter().map(value).collect::<Vec<_>>(),
            E::DTYPE
        )?])
    };
    GraphTensor::typed(or_panic(record(name, &inputs, 1, false, run)).remove(0))
}

macro_rules! two_sided {
    ($Out:ty: $($name:ident $Op:ident),*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`], deferred.")]
        #[track_caller]
        pub fn $name<R: GraphOperand<S, E>>(&self, other: R) -> GraphTensor<R::Out, $Out> {
            map(Map::Op(Op::$Op), [self.into_value(), other.into_value()])
        }
    )*};
}

impl<S: Shape, E: Element> GraphTensor<S, E> {
    two_sided!(bool: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    /// [`Tensor::masked_fill`], deferred.
    #[track_caller]
    #[must_use]
    pub fn masked_fill<M: Shape + BroadcastTo<S>>(
        &self,
        mask: &GraphTensor<M, bool>,
        value: impl GraphOperand<S, E, Out = S>,
    ) -> Self {
        map(
            Map::Op(Op::Select),
            [mask.into_value(), value.into_value(), self.into_value()],
        )
    }
}

impl<S: Shape, E: Arithmetic> GraphTensor<S, E> {
    two_sided!(E: pow Pow);
}

impl<S: Shape, E: Float> GraphTensor<S, E> {
    two_sided!(E: atan2 Atan2, hypot Hypot);
}

impl<S: Shape, E: Numeric> GraphTensor<S, E> {
    two_sided!(E: minimum Minimum, maximum Maximum);

    /// [`Tensor::clamp`], deferred.
    #[track_caller]
    #[must_use]
    pub fn clamp(
        &self,
        low: impl GraphOperand<S, E, Out = S>,
        high: impl GraphOperand<S, E, Out = S>,
    ) -> Self {
        map(
            Map::Op(Op::Clamp),
            [self.into_value(), low.into_value(), high.into_value()],
        )
    }
}

impl<S: Shape> GraphTensor<S, bool> {
    /// [`Tensor::select`], deferred.
    #[track_caller]
    pub fn select<E: Element, A: GraphOperand<S, E>, B: GraphOperand<A::Out, E>>(
        &self,
        yes: A,
        no: B,
    ) -> GraphTensor<B::Out, E> {
        map(
            Map::Op(Op::Select),
            [self.into_value(), yes.into_value(), no.into_value()],
        )
    }
}

macro_rules! operators {
    (@for [$($generics:tt)*] $E:ty, $Left:ty, $Trait:ident $method:ident $op:ident) => {
        impl<S: Shape, R: GraphOperand<S, $E>, $($generics)*> $Trait<R> for $Left {
            type Output = GraphTensor<R::Out, $E>;

            #[track_caller]
            fn $method(self, right: R) -> Self::Output {
                map(Map::Op(Op::$op), [self.into_value(), right.into_value()])
            }
        }
    };
    (@assign [$($generics:tt)*] $E:ty, $Assign:ident $assign:ident $op:ident) => {
        impl<S: Shape, R: GraphOperand<S, $E, Out = S>, $($generics)*> $Assign<R> for GraphTensor<S, $E> {
            #[track_caller]
            fn $assign(&mut self, right: R) {
                *self = map(Map::Op(Op::$op), [(&*self).into_value(), right.into_value()]);
            }
        }
    };
    ($generics:tt $E:ty: $($Trait:ident $method:ident $Assign:ident $assign:ident $op:ident),*) => {$(
        operators!(@for $generics $E, GraphTensor<S, $E>, $Trait $method $op);
        operators!(@for $generics $E, &GraphTensor<S, $E>, $Trait $method $op);
        operators!(@assign $generics $E, $Assign $assign $op);
    )*};
}
operators! {
    [E: Arithmetic] E:
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div
}

operators! { [E: Numeric] E: Rem rem RemAssign rem_assign Rem }

operators! {
    [E: Bitwise] E:
    BitAnd bitand BitAndAssign bitand_assign BitAnd,
    BitOr bitor BitOrAssign bitor_assign BitOr,
    BitXor bitxor BitXorAssign bitxor_assign BitXor
}

operators! { [E: Integer] E: Shl shl ShlAssign shl_assign Shl, Shr shr ShrAssign shr_assign Shr }

crate::tensor::operators::one_sided!(GraphTensor, map);
