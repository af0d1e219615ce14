//! The values that are the same at every point of a call.

use indicial_ir::{
    DType, Int, Scalar,
    formula::{Formula, Instruction},
    plan::{Host, Plan},
};
use smallvec::SmallVec;

/// Each value is in its own type at the start of a word.
pub enum Uniforms {
    /// They follow from sizes alone.
    Known(Vec<u64>),
    /// Each is one of the hosts, converted twice.
    Converted(Vec<(HostValue, [DType; 2])>),
    Computed(Formula, Vec<HostValue>),
}

#[derive(Clone, Copy)]
pub enum HostValue {
    Number(usize),
    Known(i64),
}

impl HostValue {
    #[inline(always)]
    fn get(self, number: impl Fn(usize) -> Scalar) -> Scalar {
        match self {
            Self::Number(slot) => number(slot),
            Self::Known(value) => Scalar::Int(value),
        }
    }
}

impl Uniforms {
    pub fn new(plan: &Plan, int: impl Fn(&Int) -> i64) -> Self {
        let host = |host: &Host| match host {
            Host::Number(slot) => HostValue::Number(*slot),
            Host::Int(size) => HostValue::Known(int(size)),
        };
        let hosts: Vec<_> = plan.hosts.iter().map(host).collect();
        let formula = &plan.uniforms;
        if hosts.iter().all(|host| matches!(host, HostValue::Known(_))) {
            return Self::Known(
                evaluate(formula, &hosts, &|_| unreachable!("no host is a number")).to_vec(),
            );
        }
        let converted = |&output: &usize| match formula.steps[output] {
            (Instruction::Input(input), dtype) => Some((hosts[input], [dtype; 2])),
            (Instruction::Cast(to, from), dtype)
                if let (Instruction::Input(input), own) = formula.steps[from] =>
            {
                (to == dtype).then_some((hosts[input], [own, to]))
            }
            _ => None,
        };
        match formula.outputs.iter().map(converted).collect() {
            Some(conversions) => Self::Converted(conversions),
            None => Self::Computed(formula.clone(), hosts),
        }
    }

    #[inline(always)]
    pub fn values<'a>(
        &'a self,
        number: impl Fn(usize) -> Scalar,
        room: &'a mut SmallVec<[u64; 8]>,
    ) -> &'a [u64] {
        match self {
            Self::Known(values) => return values,
            Self::Converted(conversions) => {
                for &(host, [first, second]) in conversions {
                    room.push(host.get(&number).cast(first).to_word(second));
                }
            }
            Self::Computed(formula, hosts) => *room = evaluate(formula, hosts, &number),
        }
        room
    }
}

fn evaluate(
    formula: &Formula,
    hosts: &[HostValue],
    number: &dyn Fn(usize) -> Scalar,
) -> SmallVec<[u64; 8]> {
    let values = formula.evaluate(|input| hosts[input].get(number));
    values
        .iter()
        .zip(formula.output_types())
        .map(|(value, dtype)| value.to_word(dtype))
        .collect()
}
