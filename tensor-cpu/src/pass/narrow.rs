//! Computes in 16 bits what a formula widens bytes for, wherever the values cannot leave that range.

use indicial_ir::{
    DType, Op, Scalar,
    formula::{Formula, Instruction},
};

/// The least and the greatest value.
type Bounds = [i64; 2];

fn of_type(dtype: DType) -> Bounds {
    [f64::MIN, f64::MAX].map(|limit| Scalar::Float(limit).cast(dtype).to_i64())
}

/// Takes the bounds of the arguments, which are those of 16 bits. A flag has none.
fn of_call(op: Op, arguments: &[Option<Bounds>]) -> Option<Bounds> {
    let (&last, earlier) = arguments.split_last()?;
    let ([c, d], [a, b]) = (last?, earlier.last().map_or(last, |&it| it)?);
    let corners = |apply: fn(i64, i64) -> i64| {
        let all = [apply(a, c), apply(a, d), apply(b, c), apply(b, d)];
        Some([*all.iter().min()?, *all.iter().max()?])
    };
    match op {
        Op::Add => corners(|x, y| x + y),
        Op::Sub => corners(|x, y| x - y),
        Op::Mul => corners(|x, y| x * y),
        Op::Minimum => corners(i64::min),
        Op::Maximum => corners(i64::max),
        Op::Div if c > 0 => corners(|x, y| x / y),
        Op::Shl if c >= 0 && d < 16 => corners(|x, y| x << y),
        Op::Shr if c >= 0 && d < 16 => corners(|x, y| x >> y),
        Op::Select => Some([a.min(c), b.max(d)]),
        Op::Clamp => earlier[0].map(|[least, most]| [least.max(a).min(c), most.max(b).min(d)]),
        Op::Neg => Some([-d, -c]),
        Op::Abs => Some([0, d.max(-c)]),
        Op::BitAnd | Op::BitOr | Op::BitXor if a.min(c) >= 0 => {
            Some([0, (b.max(d) as u64 + 1).next_power_of_two() as i64 - 1])
        }
        _ => None,
    }
}

/// For each step, its bounds if it is a wider integer that the narrow type holds, and is made only from such.
fn bounds(formula: &Formula, narrow: DType) -> Vec<Option<Bounds>> {
    let ([least, most], mut all) = (of_type(narrow), Vec::with_capacity(formula.steps.len()));
    for (step, dtype) in &formula.steps {
        let found = match step {
            _ if !dtype.is_integer() || dtype.size() <= 2 || *dtype == DType::U64 => None,
            Instruction::Const(value) => Some([value.to_i64(); 2]),
            Instruction::Cast(_, from) if formula.steps[*from].1.size() == 1 => {
                match formula.steps[*from].1 {
                    DType::Bool => Some([0, 1]),
                    byte => Some(of_type(byte)),
                }
            }
            Instruction::Call(op, arguments) => {
                of_call(*op, &Vec::from_iter(arguments.iter().map(|&it| all[it])))
            }
            _ => None,
        };
        // The wider type must not have wrapped either.
        all.push(found.filter(|&[low, high]| low >= least.max(of_type(*dtype)[0]) && high <= most));
    }
    all
}

/// The same formula with narrower steps, if any operation gains by that.
pub fn narrowed(formula: &Formula) -> Option<Formula> {
    let calls = |bounds: &[Option<Bounds>]| {
        let steps = formula.steps.iter().zip(bounds);
        steps
            .filter(|it| it.1.is_some() && matches!(it.0.0, Instruction::Call(..)))
            .count()
    };
    let both = [DType::U16, DType::I16].map(|it| (it, bounds(formula, it)));
    let (narrow, bounds) = both
        .into_iter()
        .max_by_key(|it| calls(&it.1))
        .filter(|it| calls(&it.1) > 1)?;

    // Each step in the narrow type and in its own. Those that nothing reads are dropped afterwards.
    let (mut steps, mut numbers) = (Vec::new(), Vec::<[usize; 2]>::new());
    for ((step, dtype), own) in formula.steps.iter().zip(&bounds) {
        let is_narrow = own.is_some()
            || step.operands().iter().all(|&it| bounds[it].is_some()) && *dtype == DType::Bool;
        let renumbered = match step {
            Instruction::Call(op, arguments) => Instruction::Call(
                *op,
                arguments
                    .iter()
                    .map(|&it| numbers[it][usize::from(!is_narrow)])
                    .collect(),
            ),
            Instruction::Cast(to, from) => {
                Instruction::Cast(own.map_or(*to, |_| narrow), numbers[*from][0])
            }
            leaf => leaf.clone(),
        };
        let first = steps.len();
        steps.push((renumbered, own.map_or(*dtype, |_| narrow)));
        steps.extend(own.map(|_| match step {
            Instruction::Const(_) => (step.clone(), *dtype),
            _ => (Instruction::Cast(*dtype, first), *dtype),
        }));
        numbers.push([first, steps.len() - 1]);
    }
    let outputs = formula.outputs.iter().map(|&it| numbers[it][1]).collect();
    Some(without_unused(Formula { steps, outputs }))
}

fn without_unused(Formula { steps, outputs }: Formula) -> Formula {
    let mut is_used = Vec::from_iter(steps.iter().map(|it| matches!(it.0, Instruction::Input(_))));
    outputs.iter().for_each(|&it| is_used[it] = true);
    for (number, (step, _)) in steps.iter().enumerate().rev() {
        for &operand in step.operands() {
            is_used[operand] |= is_used[number];
        }
    }
    let (mut kept, mut numbers) = (Vec::new(), Vec::new());
    for ((mut step, dtype), is_used) in steps.into_iter().zip(is_used) {
        match &mut step {
            Instruction::Call(_, arguments) => {
                arguments.iter_mut().for_each(|it| *it = numbers[*it])
            }
            Instruction::Cast(_, from) => *from = numbers[*from],
            _ => {}
        }
        numbers.push(kept.len());
        kept.extend(is_used.then_some((step, dtype)));
    }
    Formula {
        steps: kept,
        outputs: outputs.iter().map(|&it| numbers[it]).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random(rng: &mut fastrand::Rng) -> Formula {
        use Op::*;
        let wide = rng.choice([DType::I32, DType::U32, DType::I64]).unwrap();
        let mut steps = vec![
            (Instruction::Input(0), DType::U8),
            (Instruction::Input(1), DType::I8),
        ];
        steps.extend([0, rng.usize(..2)].map(|it| (Instruction::Cast(wide, it), wide)));
        steps.extend(
            [rng.i64(0..17), rng.i64(0..300)].map(|it| (Instruction::Const(Scalar::Int(it)), wide)),
        );
        for _ in 0..rng.usize(2..7) {
            let values = Vec::from_iter((0..steps.len()).filter(|&it| steps[it].1 == wide));
            let op = rng
                .choice([
                    Add, Sub, Mul, Div, Shl, Shr, Minimum, Maximum, Clamp, Neg, Abs, BitAnd,
                    BitXor, Select,
                ])
                .unwrap();
            let mut pick =
                |count: usize| Vec::from_iter((0..count).map(|_| *rng.choice(&values).unwrap()));
            let mut arguments = pick(op.arity());
            if op == Select {
                arguments[0] = steps.len();
                steps.push((Instruction::Call(Lt, pick(2)), DType::Bool));
            }
            steps.push((Instruction::Call(op, arguments), wide));
        }
        let (last, to) = (
            steps.len() - 1,
            rng.choice([DType::U8, DType::F32, DType::U64]).unwrap(),
        );
        steps.push((Instruction::Cast(to, last), to));
        Formula {
            outputs: vec![last + 1, last - 1],
            steps,
        }
    }

    #[test]
    fn narrow_formulas_give_the_same_values() {
        let (mut rng, mut count) = (fastrand::Rng::with_seed(3), 0);
        for _ in 0..3000 {
            let formula = random(&mut rng);
            let Some(narrow) = narrowed(&formula) else {
                continue;
            };
            count += 1;
            for x in [0, 1, 255, rng.i64(0..256)] {
                for y in [-128, -1, 0, 127, rng.i64(-128..128)] {
                    let input = |number: usize| Scalar::Int([x, y][number]);
                    assert_eq!(
                        narrow.evaluate(input),
                        formula.evaluate(input),
                        "{formula:?} at {x}, {y}"
                    );
                }
            }
        }
        assert!(count > 500, "only {count} were narrowed");
    }
}
