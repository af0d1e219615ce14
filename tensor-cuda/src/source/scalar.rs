//! Prints types, constants and formulas.

use super::Printer;
use indicial_ir::DType;
use indicial_ir::{
    Op, Scalar,
    formula::{Formula, Instruction},
    function::Class,
};

/// The type that elements have in memory, or once they are decoded.
pub fn stored(dtype: DType) -> &'static str {
    if dtype == DType::Bool {
        "flag"
    } else {
        dtype.as_read().name()
    }
}

/// The type that they have in arithmetic.
pub fn computed(dtype: DType) -> &'static str {
    dtype.compute().name()
}

/// The value that the low bytes of an integer hold.
pub fn from_bits(dtype: DType, bits: &str) -> String {
    match dtype.compute() {
        DType::F32 => format!("__uint_as_float((u32){bits})"),
        DType::F64 => format!("__longlong_as_double((i64){bits})"),
        DType::Bool => format!("((u8){bits} != 0)"),
        integer => format!("({integer}){bits}"),
    }
}

/// Floats are given as bits, so that nothing rounds them again.
pub fn constant(value: Scalar, dtype: DType) -> String {
    let bits = match dtype.compute() {
        DType::F32 => (value.cast(dtype).to_f64() as f32).to_bits().into(),
        DType::F64 => value.to_f64().to_bits(),
        _ => value.cast(dtype).to_i128() as u64,
    };
    from_bits(dtype, &format!("{bits:#X}ull"))
}

pub fn greatest_finite(dtype: DType) -> String {
    let most = if dtype == DType::F64 {
        f64::MAX
    } else {
        f32::MAX.into()
    };
    constant(Scalar::Float(most), dtype)
}

/// Rust's `as`.
fn cast(value: &str, from: DType, to: DType) -> String {
    match to {
        DType::Bool => format!("{value} != 0"),
        DType::F16 | DType::BF16 => format!("widen(narrow<{to}>((f32){value}))"),
        _ if to.is_integer() && from.is_float() => {
            let [low, high] =
                [f64::NEG_INFINITY, f64::INFINITY].map(|end| constant(Scalar::Float(end), to));
            format!("saturate({value}, {low}, {high})")
        }
        _ => format!("({to}){value}"),
    }
}

impl Printer<'_> {
    /// A call of an operation on values of `dtype`. Narrow integers are computed as `i64`, and wrap.
    pub(super) fn call(&mut self, op: Op, dtype: DType, arguments: &[String]) -> String {
        let (dtype, (names, form)) = (dtype.compute(), op.cuda(dtype.is_float()));
        let quick = match op {
            Op::Exp => Some("quick_exp"),
            Op::Tanh => Some("quick_tanh"),
            Op::Div => Some("__fdividef"),
            _ => None,
        };
        if let Some(name) = quick.filter(|_| self.is_quick && dtype == DType::F32) {
            return format!("{name}({})", arguments.join(", "));
        }
        let wide = if dtype.is_integer() && !matches!(op.class(), Class::Compare | Class::Select) {
            dtype.widest()
        } else {
            dtype
        };
        let parameter = |(number, name): (usize, &&str)| match op.class() {
            Class::Select if number == 0 => format!("bool {name}"),
            _ => format!("{wide} {name}"),
        };
        let parameters = names
            .iter()
            .enumerate()
            .map(parameter)
            .collect::<Vec<_>>()
            .join(", ");
        let (name, result) = (format!("{op:?}_{dtype}"), op.result(dtype));
        self.functions.insert(format!(
            "inline {result} {name}({parameters}) {{ typedef {wide} T; return {form}; }}\n"
        ));
        format!("{name}({})", arguments.join(", "))
    }

    /// Declares every step of a formula.
    pub(super) fn steps(
        &mut self,
        formula: &Formula,
        input: &dyn Fn(&Self, usize, DType) -> String,
    ) {
        self.steps_with(formula, &[], input)
    }

    /// The same, where the values of some steps are known.
    pub(super) fn steps_with(
        &mut self,
        formula: &Formula,
        known: &[(usize, String)],
        input: &dyn Fn(&Self, usize, DType) -> String,
    ) {
        for (number, (step, dtype)) in formula.steps.iter().enumerate() {
            let value = match step {
                _ if let Some((_, value)) = known.iter().find(|it| it.0 == number) => value.clone(),
                Instruction::Input(slot) => input(self, *slot, *dtype),
                Instruction::Const(value) => constant(*value, *dtype),
                Instruction::Cast(to, from) => {
                    cast(&format!("v{from}"), formula.steps[*from].1, *to)
                }
                Instruction::Call(op, arguments) => {
                    let names: Vec<_> = arguments.iter().map(|step| format!("v{step}")).collect();
                    self.call(*op, formula.steps[arguments[arguments.len() - 1]].1, &names)
                }
            };
            put!(self, "const {} v{number} = {value};", computed(*dtype));
        }
    }
}
