//! The engine's gradients against finite differences of the evaluator.

use crate::{array, class_sizes, lowered, operand, passed, seeds, site_of};
use fastrand::Rng;
use indicial_ir::{
    DType, Expr, Role, Scalar,
    evaluate::{DenseValues, evaluate},
};
use indicial_random_tests::{CLASSES, Case};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tensors::{
    __private::{Argument, Number, RawTensor, Site, from_any, into_any},
    prelude::*,
};

const STEP: f64 = 1e-6;

type Flat = Tensor<(Dyn<'_'>,), f64>;

fn random(len: usize, rng: &mut Rng) -> Flat {
    Tensor::from_fn_of((Dyn(len),), |_| rng.f64() * 2.0 - 1.0)
}

pub fn flat(tensor: RawTensor) -> Flat {
    let any = into_any(tensor).cast(DType::F64);
    any.reshape(&[any.layout().len()])
        .unwrap()
        .try_into_tensor()
        .unwrap()
}

fn check(seed: u64) -> bool {
    let (case, mut rng) = (Case::of_type(seed, DType::F64), Rng::with_seed(seed));
    let classes = class_sizes(
        &case,
        if seed.is_multiple_of(16) {
            100_000
        } else {
            1500
        },
        &mut rng,
    );
    check_case(&case, classes, rng)
}

/// Tracks a random subset of the operands. Returns whether the program ran and was smooth there, so that the two could
/// be compared.
pub fn check_case(case: &Case, classes: [usize; CLASSES], mut rng: Rng) -> bool {
    let ids: Vec<_> = case.program.operands().collect();
    let mut operands: Vec<_> = ids
        .iter()
        .map(|&id| operand(case, id, &classes, rng.fork()))
        .collect();
    // Each leaf, with the operand that it became and a direction to move it in.
    let mut leaves = Vec::new();
    let tracked_of_four = rng.choice([2, 3, 3, 4]).unwrap();
    for (position, operand) in operands
        .iter_mut()
        .enumerate()
        .filter(|(_, operand)| operand.dtype() == DType::F64)
    {
        let (len, is_tracked) = (
            operand.sizes().iter().product(),
            rng.u32(..4) < tracked_of_four,
        );
        let leaf = if is_tracked {
            random(len, &mut rng).requires_grad()
        } else {
            random(len, &mut rng)
        };
        *operand = from_any(
            AnyTensor::from(leaf.clone())
                .reshape(operand.sizes())
                .unwrap(),
        );
        leaves.extend(is_tracked.then(|| (leaf, position, random(len, &mut rng))));
    }
    let arrays: Vec<_> = operands.iter().map(array).collect();

    let count = ids
        .iter()
        .filter(|&&id| case.program.tensors[id].role == Role::Input)
        .count();
    let arguments: Vec<_> = classes
        .into_iter()
        .map(Argument::new)
        .chain([Argument::new(1.25f64)])
        .collect();
    let (inputs, places) = operands.split_at_mut(count);
    let inputs: Vec<_> = ids
        .iter()
        .zip(&*inputs)
        .map(|(&id, dense)| passed(case, id, dense))
        .collect();
    let Ok(results) = site_of(case).call(
        &Vec::from_iter(&inputs),
        &mut Vec::from_iter(&mut *places),
        &arguments,
        tensors::__private::no_bodies,
    ) else {
        return false;
    };
    let outputs: Vec<_> = results
        .into_iter()
        .chain(places.iter().cloned())
        .map(flat)
        .collect();
    let weights: Vec<_> = outputs
        .iter()
        .map(|output| random(output.len(), &mut rng))
        .collect();
    let loss = outputs
        .iter()
        .zip(&weights)
        .fold(Tensor::from(0.0), |loss, (output, weights)| {
            loss + output.matmul(weights)
        });
    let gradients = if loss.is_tracked() {
        loss.backward()
    } else {
        Gradients::new()
    };
    let found: f64 = leaves
        .iter()
        .map(|(leaf, _, direction)| gradients.of(leaf).matmul(direction).item())
        .sum();

    let numbers: Vec<_> = classes
        .iter()
        .map(|size| size.scalar())
        .chain([Scalar::Float(1.25)])
        .collect();
    // An infinity on the way, such as the `logsumexp` of nothing, times a slope of zero is rightly NaN.
    // Those that the program itself spells out are masks.
    let mut is_masked = false;
    for statement in &case.program.statements {
        statement
            .value
            .walk(&mut |expr| is_masked |= *expr == Expr::float(f64::NEG_INFINITY));
    }
    let tensors = evaluate(&case.typed(), &arrays, &numbers).unwrap();
    if !is_masked
        && tensors
            .iter()
            .flat_map(|tensor| &tensor.values)
            .any(|value| value.to_f64().is_infinite())
    {
        return false;
    }
    let moved = |by: f64| -> f64 {
        let mut arrays: Vec<DenseValues> = arrays.clone();
        for (leaf, position, direction) in &leaves {
            arrays[*position].values = (direction * by + leaf.detach())
                .to_vec()
                .into_iter()
                .map(Scalar::Float)
                .collect();
        }
        let tensors = evaluate(&case.typed(), &arrays, &numbers).unwrap();
        let outputs = case
            .program
            .results
            .iter()
            .chain(&ids[count..])
            .flat_map(|&id| &tensors[id].values);
        outputs
            .zip(weights.iter().flat_map(Tensor::to_vec))
            .map(|(value, weight)| value.to_f64() * weight)
            .sum()
    };
    let (below, here, above) = (moved(-STEP), moved(0.0), moved(STEP));
    let (left, right) = ((here - below) / STEP, (above - here) / STEP);
    let tolerance = 1e-4 * (1.0 + left.abs()) + 1e-8 * here.abs();
    let is_smooth = (left - right).abs() < tolerance;
    assert!(
        !is_smooth || (found - (left + right) / 2.0).abs() < tolerance,
        "{found}, not {left}: {:?}",
        case.program.statements
    );
    is_smooth && found != 0.0
}

#[test]
fn gradients_match_finite_differences() {
    require_most(seeds(0..1400), check);
}

#[test]
fn gradients_of_guarded_sparse_sums_match_finite_differences() {
    require_most(seeds(0..200), |seed| {
        let (case, mut rng) = (Case::sparse(seed, DType::F64), Rng::with_seed(seed));
        let classes = [(); CLASSES].map(|()| rng.usize(2..8));
        lowered(&mut rng).apply(|| check_case(&case, classes, rng))
    });
}

#[test]
fn derivatives_match_finite_differences_on_the_fast_paths() {
    require_most(seeds(1400..2000), |seed| {
        lowered(&mut Rng::with_seed(seed)).apply(|| check(seed))
    });
    require_most(seeds(850..1000), |seed| {
        lowered(&mut Rng::with_seed(seed)).apply(|| check_second(seed))
    });
}

/// No seed may fail, and most must give something to compare.
pub fn require_most(seeds: std::ops::Range<u64>, check: fn(u64) -> bool) {
    let outcomes: Vec<_> = seeds
        .map(|seed| (seed, catch_unwind(AssertUnwindSafe(|| check(seed))).ok()))
        .collect();
    let failed: Vec<_> = outcomes
        .iter()
        .filter(|(_, outcome)| outcome.is_none())
        .map(|(seed, _)| seed)
        .collect();
    assert!(failed.is_empty(), "seeds {failed:?}");
    assert!(
        outcomes
            .iter()
            .filter(|(_, outcome)| *outcome == Some(true))
            .count()
            > outcomes.len() / 2
    );
}

/// Whether the program ran, and its gradient was smooth and not constant there.
fn check_second(seed: u64) -> bool {
    let (case, mut rng) = (Case::of_type(seed, DType::F64), Rng::with_seed(seed));
    let classes = class_sizes(&case, 1500, &mut rng);
    let operands: Vec<_> = case
        .program
        .operands()
        .map(|id| operand(&case, id, &classes, rng.fork()))
        .collect();
    let lengths: Vec<usize> = operands
        .iter()
        .map(|it| {
            if it.dtype() == DType::F64 {
                it.sizes().iter().product()
            } else {
                0
            }
        })
        .collect();
    let count = case
        .program
        .tensors
        .iter()
        .filter(|tensor| tensor.role == Role::Input)
        .count();
    let arguments: Vec<_> = classes
        .into_iter()
        .map(Argument::new)
        .chain([Argument::new(1.25f64)])
        .collect();
    let (site, [point, direction, other]) = (
        Site::of(case.program.clone()),
        [(); 3].map(|()| random(lengths.iter().sum(), &mut rng)),
    );

    // The slope along `other`, as a function of all floats at once.
    let slope = |x: &Flat| {
        let mut operands = operands.clone();
        for (operand, part) in operands
            .iter_mut()
            .zip(x.split::<0>(&lengths))
            .filter(|(it, _)| it.dtype() == DType::F64)
        {
            *operand = from_any(AnyTensor::from(part).reshape(operand.sizes()).unwrap());
        }
        let (inputs, places) = operands.split_at_mut(count);
        let results = site
            .run(
                &inputs.iter().collect::<Vec<_>>(),
                &mut places.iter_mut().collect::<Vec<_>>(),
                &arguments,
            )
            .ok()?;
        let mut weights = Rng::with_seed(seed);
        let term = |output: Flat| output.sin().matmul(&random(output.len(), &mut weights));
        let loss = results
            .into_iter()
            .chain(places.iter().cloned())
            .map(flat)
            .map(term)
            .fold(x.sum_all(), |sum, term| sum + term);
        Some(loss.backward_tracked().of(x).matmul(&other))
    };
    let moved = |by: f64| {
        slope(&(&direction * by + &point).requires_grad()).map_or(f64::NAN, |slope| slope.item())
    };
    let (below, here, above, leaf) = (
        moved(-STEP),
        moved(0.0),
        moved(STEP),
        point.clone().requires_grad(),
    );
    let (left, right) = ((here - below) / STEP, (above - here) / STEP);
    let tolerance = 1e-3 * (1.0 + left.abs());
    let Some(slope) =
        slope(&leaf).filter(|slope| slope.is_tracked() && (left - right).abs() < tolerance)
    else {
        return false;
    };
    let found = slope.backward().of(&leaf).matmul(&direction).item();
    assert!(
        (found - (left + right) / 2.0).abs() < tolerance,
        "{found}, not {left}: {:?}",
        case.program.statements
    );
    found != 0.0
}

#[test]
fn second_derivatives_match_finite_differences() {
    require_most(seeds(0..850), check_second);
}
