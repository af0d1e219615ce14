//! Programs for the extreme values of each type. Floats are only compared and chosen from, so no result is rounded.

use super::{Case, is_real_number, types_where};
use fastrand::Rng;
use indicial_ir::*;

impl Case {
    pub fn at_edges(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let dtype = rng.choice(types_where(is_real_number)).unwrap();
        Self {
            is_at_edges: true,
            ..Self::empty(rng, dtype)
        }
        .with_statements()
    }

    /// Values of a type at which arithmetic changes its ways, and a few ordinary ones.
    pub fn edges_of(dtype: DType) -> Vec<Scalar> {
        let floats = |least: f64, most: f64| {
            let magnitudes = [0.0, least, 0.5, 1.0, 2.5, most, f64::INFINITY];
            magnitudes
                .into_iter()
                .flat_map(|it| [it, -it])
                .chain([f64::NAN])
                .map(Scalar::Float)
                .collect()
        };
        let integers = |least: i64, most: i64| {
            [least, least + 1, -1, 1, 2, 3, most - 1, most]
                .map(Scalar::Int)
                .into()
        };
        let all: Vec<Scalar> = match dtype {
            DType::F64 => floats(f64::from_bits(1), f64::MAX),
            DType::F32 => floats(f32::from_bits(1).into(), f32::MAX.into()),
            DType::F16 => floats(2f64.powi(-24), 65504.0),
            DType::BF16 => floats(2f64.powi(-133), 255.0 * 2f64.powi(120)),
            DType::I8 => integers(i8::MIN.into(), i8::MAX.into()),
            DType::I16 => integers(i16::MIN.into(), i16::MAX.into()),
            DType::U16 => integers(0, u16::MAX.into()),
            DType::U32 => integers(0, u32::MAX.into()),
            DType::U64 => [0, 1, 2, 3, 1 << 63, u64::MAX - 1, u64::MAX]
                .map(Scalar::Unsigned)
                .into(),
            DType::I32 => integers(i32::MIN.into(), i32::MAX.into()),
            DType::I64 => integers(i64::MIN, i64::MAX),
            _ => integers(0, u8::MAX.into()),
        };
        all.into_iter().map(|value| value.cast(dtype)).collect()
    }

    pub(super) fn must_not_round(&self) -> bool {
        self.is_at_edges && self.dtype.is_float()
    }

    pub(super) fn chosen_value(&mut self, depth: usize) -> Expr {
        use {Op::*, Reducer::*};
        match self.rng.u32(..8) {
            0 | 1 => self.reduce(&[Max, Min], |this, _| this.value(depth, true)),
            2 => {
                let position = self.reduce(&[ArgMax, ArgMin], |this, _| this.value(depth, true));
                Rem.of([position, Expr::int(7)]).cast(self.dtype)
            }
            3 => Select.of([
                self.condition(depth),
                self.value(depth, true),
                self.value(depth, true),
            ]),
            4 => {
                let integers = types_where(|it| it.is_integer() || it == DType::Bool);
                let integer = self.pick(&integers).unwrap();
                self.value(depth, true).cast(integer).cast(self.dtype)
            }
            _ => {
                let op = self
                    .pick(&[
                        Minimum, Maximum, Clamp, Abs, Neg, Relu, Sign, Floor, Ceil, Round,
                    ])
                    .unwrap();
                Expr::Call(
                    op,
                    (0..op.arity()).map(|_| self.value(depth, true)).collect(),
                )
            }
        }
    }

    /// An operation on integers and a literal that may not fit their type.
    pub(super) fn with_extreme_literal(&mut self, depth: usize) -> Expr {
        use Op::*;
        let dtype = self
            .pick(&[self.dtype, self.dtype, DType::I32, DType::I64])
            .unwrap();
        let literal = Expr::Literal(self.pick(&Self::edges_of(dtype)).unwrap());
        let mut arguments = [self.value(depth, true), literal];
        self.rng.shuffle(&mut arguments);
        self.pick(&[Add, Sub, Mul, Div, Rem, Pow, Minimum, Maximum])
            .unwrap()
            .of(arguments)
    }
}
