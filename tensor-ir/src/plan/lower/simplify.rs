//! Operations that constants make cheaper.

use super::*;

/// Up to this exponent, products of the base are as exact as the general power.
const MOST_EXPONENT: f64 = 4.0;

impl Lowering {
    fn known(&self, value: Value) -> Option<Scalar> {
        match self.draft.values[value].node {
            ValueNode::Const(constant) => Some(constant),
            _ => None,
        }
    }

    /// A cheaper form of a call, if there is one.
    pub(super) fn simplified(&mut self, op: Op, arguments: &[Value]) -> Option<Value> {
        let dtype = self.dtype(arguments[arguments.len() - 1]);
        if let Some(all) = arguments
            .iter()
            .map(|&it| self.known(it))
            .collect::<Option<Vec<_>>>()
        {
            return Some(
                self.draft
                    .values
                    .constant(op.apply(dtype, &all), op.result(dtype)),
            );
        }
        // Positions compare a run at a time, which a magnitude would spoil where it turns.
        if let (Op::Lt | Op::Le | Op::Gt | Op::Ge, DType::I64) = (op, dtype)
            && let ValueNode::Call(Op::Abs, inner) = &self.draft.values[arguments[0]].node
        {
            let (plus, limit) = (inner[0], arguments[1]);
            let minus = self.call(Op::Neg, [plus]);
            let both = [plus, minus].map(|side| self.call(op, [side, limit]));
            return Some(self.call(
                if matches!(op, Op::Lt | Op::Le) {
                    Op::And
                } else {
                    Op::Or
                },
                both,
            ));
        }
        if let Some(narrow) = self.narrowed(op, arguments) {
            return Some(narrow);
        }
        let second = self.known(*arguments.get(1)?)?.to_f64();
        match op {
            Op::Pow if second.abs() <= MOST_EXPONENT && (2.0 * second).fract() == 0.0 => {
                (dtype.is_float() || second >= 0.0).then(|| self.power(arguments[0], second))
            }
            // The reciprocal of a power of two is exact.
            Op::Div
                if dtype.is_float()
                    && (second as f32).is_normal()
                    && second.to_bits() << 12 == 0 =>
            {
                let factor = self.constant(second.recip(), dtype);
                Some(self.call(Op::Mul, [arguments[0], factor]))
            }
            _ => None,
        }
    }

    /// Compares an integer in its own type with a constant that the type holds.
    fn narrowed(&mut self, op: Op, arguments: &[Value]) -> Option<Value> {
        let (function::Class::Compare, &[left, right]) = (op.class(), arguments) else {
            return None;
        };
        let (side, constant) = [(0, right), (1, left)]
            .into_iter()
            .find_map(|(side, other)| Some((side, self.known(other)?)))?;
        let ValueNode::Cast(DType::I64, narrow) = self.draft.values[arguments[side]].node else {
            return None;
        };
        let own = self.dtype(narrow);
        let fits =
            own.is_integer() && own.size() < 8 && constant.cast(own).to_i64() == constant.to_i64();
        let mut both = [fits.then(|| self.draft.values.constant(constant, own))?; 2];
        both[side] = narrow;
        Some(self.call(op, both))
    }

    /// Takes a multiple of a half.
    fn power(&mut self, base: Value, exponent: f64) -> Value {
        let dtype = self.dtype(base);
        let count = exponent.abs() as u8;
        let one = self.constant(1.0, dtype);
        // The reciprocal comes first, since a power could overflow where its reciprocal does not vanish.
        let factor = match exponent < 0.0 {
            true => self.call(Op::Recip, [base]),
            false => base,
        };
        let square = self.call(Op::Square, [factor]);
        let whole = match count {
            0 => one,
            1 => factor,
            2 => square,
            3 => self.call(Op::Mul, [square, factor]),
            _ => self.call(Op::Square, [square]),
        };
        if exponent.fract() == 0.0 {
            return whole;
        }
        let root = self.call(Op::Sqrt, [base]);
        let power = match exponent < 0.0 {
            true => self.call(Op::Div, [whole, root]),
            false if count == 0 => root,
            false => self.call(Op::Mul, [whole, root]),
        };
        // Unlike a square root, such a power is positive at minus zero and a number at minus infinity.
        let limit = if exponent < 0.0 { 0.0 } else { f64::INFINITY };
        let [lowest, limit] = [f64::NEG_INFINITY, limit].map(|it| self.constant(it, dtype));
        let (is_lowest, power) = (
            self.call(Op::Eq, [base, lowest]),
            self.call(Op::Abs, [power]),
        );
        self.call(Op::Select, [is_lowest, limit, power])
    }
}
