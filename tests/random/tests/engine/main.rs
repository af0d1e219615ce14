//! The engine against the `f64` evaluator, on random programs, sizes and layouts.
//! `SEEDS=0..100000 cargo test -p indicial-random-tests` searches further.

mod gradients;

use fastrand::Rng;
use indicial_ir::{
    DType, Expr, IndexId, Program, Role, Scalar,
    evaluate::{Array, evaluate},
};
use indicial_random_tests::{CLASSES, Case, Description, POSITIONS};
use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
};
use tensors::{
    __private::{self as __indicial, Argument, Body, Number, RawTensor, Settings, Site},
    Device, Element, KernelKind, Tensor, bf16, f16, trace,
};

static BODIES: &[&[Body]] = include!(concat!(env!("OUT_DIR"), "/bodies.rs"));

/// Evaluates an expression with `$E` as the Rust type of a `DType`.
macro_rules! with_element {
    ($dtype:expr, $E:ident => $value:expr) => {
        with_element!($dtype, $E, $value, F32 f32, F64 f64, F16 f16, BF16 bf16, I8 i8, U8 u8, I32 i32, I64 i64, Bool bool)
    };
    ($dtype:expr, $E:ident, $value:expr, $($Variant:ident $Type:ty),*) => {
        match $dtype {
            $(DType::$Variant => { type $E = $Type; $value })*
            other => panic!("no test data for {other}"),
        }
    };
}

/// The device under test.
fn device() -> Device {
    Tensor::from(0).device()
}

/// About how many steps the evaluator takes, which also bounds the size of every tensor.
fn cost(case: &Case, sizes: &[usize]) -> usize {
    fn of(expr: &Expr, volume: &dyn Fn(&[IndexId]) -> usize) -> usize {
        let inside = expr.children().iter().fold(1usize, |sum, child| sum.saturating_add(of(child, volume)));
        match expr {
            Expr::Reduce(_, indices, _) | Expr::Along(_, indices, _) => {
                inside.saturating_mul(volume(indices))
            }
            _ => inside,
        }
    }
    let volume = |indices: &[IndexId]| {
        indices.iter().fold(1usize, |all, &index| all.saturating_mul(sizes[case.classes[index]].max(1)))
    };
    let statements = case
        .program
        .statements
        .iter()
        .map(|it| volume(&it.target.ordered_indices()).saturating_mul(of(&it.value, &volume)));
    let tensors = case
        .tensors
        .iter()
        .map(|it| it.extents.iter().fold(1usize, |all, extent| all.saturating_mul(extent.size(sizes))));
    statements.chain(tensors).fold(0, usize::saturating_add)
}

fn class_sizes(case: &Case, budget: usize, rng: &mut Rng) -> [usize; CLASSES] {
    let mut sizes = [(); CLASSES].map(|()| match rng.u32(..40) {
        0 => 0,
        1..=3 => 1,
        4..=14 => rng.usize(2..10),
        15..=29 => rng.usize(10..80),
        30..=36 => rng.usize(80..1500),
        _ => rng.usize(1500..200_000),
    });
    while cost(case, &sizes) > budget && sizes.iter().any(|&size| size > 1) {
        let size = &mut sizes[rng.usize(..CLASSES)];
        *size -= *size / 3 + usize::from(*size == 2);
    }
    sizes
}

/// Random values in a random layout: permuted, reversed, gapped, broadcast or overlapping.
fn operand(description: &Description, classes: &[usize], mut rng: Rng) -> RawTensor {
    let sizes: Vec<_> = description.extents.iter().map(|extent| extent.size(classes)).collect();
    let (is_plain, mut order) = (rng.bool(), (0..sizes.len()).rev().collect::<Vec<_>>());
    if !is_plain {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut offset, mut len) = (vec![0; sizes.len()], 0, 1);
    for axis in order {
        let step = if is_plain { len } else { [0, 1, len + 1, 2 * len, len, len, len, len][rng.usize(..8)] };
        let (span, is_reversed) = (step * sizes[axis].saturating_sub(1), !is_plain && rng.u32(..5) == 0);
        strides[axis] = if is_reversed { -(step as isize) } else { step as isize };
        (offset, len) = (offset + if is_reversed { span } else { 0 }, len + span);
    }
    let mut value = || match description.dtype {
        _ if description.holds_positions => Scalar::Int(rng.usize(..POSITIONS) as i64),
        dtype if dtype.is_float() => Scalar::Float(f64::from(rng.i32(-8..=8)) / 8.0),
        DType::U8 | DType::Bool => Scalar::Int(rng.i64(0..4)),
        _ => Scalar::Int(rng.i64(-5..=5) | i64::from(rng.u32(..50) > 0)),
    };
    let storage = with_element!(description.dtype, E => RawTensor::from_vec((0..len).map(|_| E::from_scalar(value())).collect(), &[len]));
    storage.unwrap().to(&device()).unwrap().view(&sizes, &strides, offset).unwrap()
}

/// Reads element by element, so that the engine's own copy has no part in it.
fn array(tensor: &RawTensor) -> Array {
    let (sizes, tensor) = (tensor.sizes().to_vec(), tensor.to(&Device::cpu()).unwrap());
    let mut position = vec![0; sizes.len()];
    let element = |mut rest: usize| {
        position.iter_mut().zip(&sizes).rev().for_each(|(at, size)| (*at, rest) = (rest % size, rest / size));
        with_element!(tensor.dtype(), E => tensor.get::<E>(&position).unwrap().scalar())
    };
    Array { values: (0..sizes.iter().product()).map(element).collect(), sizes }
}

fn compare(found: &Array, expected: &Array, dtype: DType) -> Result<(), String> {
    let tolerance = match dtype {
        DType::F64 => 1e-9,
        DType::F32 => 2e-4,
        DType::F16 => 2e-2,
        _ => 1e-1,
    };
    let scale = expected
        .values
        .iter()
        .map(|value| value.to_f64().abs())
        .filter(|it| it.is_finite())
        .fold(1.0, f64::max);
    let agree = |a: Scalar, b: Scalar| match (a, b) {
        _ if a == b.cast(dtype) => true,
        (Scalar::Float(a), Scalar::Float(b)) => {
            a == b || (a - b).abs() <= tolerance * scale || (a.is_nan() && b.is_nan())
        }
        _ => a == b,
    };
    match found.values.iter().zip(&expected.values).position(|(&a, &b)| !agree(a, b)) {
        _ if found.sizes != expected.sizes => {
            Err(format!("sizes {:?}, expected {:?}", found.sizes, expected.sizes))
        }
        Some(at) => {
            Err(format!("element {at} is {:?}, expected {:?}", found.values[at], expected.values[at]))
        }
        None => Ok(()),
    }
}

/// Returns the kinds of kernel that ran, and whether each was compiled.
fn check(case: &Case, site: &Site, budget: usize, rng: &mut Rng) -> Result<Vec<(KernelKind, bool)>, String> {
    let (classes, layouts) = (class_sizes(case, budget, rng), rng.u64(..));
    let make = |role| -> Vec<_> {
        let tensors = case.program.operands().filter(|&tensor| case.program.tensors[tensor].role == role);
        tensors
            .map(|tensor| operand(&case.tensors[tensor], &classes, Rng::with_seed(layouts ^ tensor as u64)))
            .collect()
    };
    let inputs = make(Role::Input);
    let arrays: Vec<_> = inputs.iter().chain(&make(Role::Place)).map(array).collect();
    let numbers: Vec<_> = classes.iter().map(|size| size.scalar()).chain([Scalar::Float(1.25)]).collect();
    let arguments: Vec<_> = classes.into_iter().map(Argument::new).chain([Argument::new(1.25f64)]).collect();
    let expected = evaluate(&case.typed(), &arrays, &numbers);

    let mut kernels = Vec::new();
    for settings in Settings::all().take(if device().is_cpu() { usize::MAX } else { 1 }) {
        let (inputs, mut places) = (inputs.iter().collect::<Vec<_>>(), make(Role::Place));
        let run = || site.run(&inputs, &mut places.iter_mut().collect::<Vec<_>>(), &arguments);
        let (found, trace) = settings.apply(|| trace(run));
        let context = |fault| format!("{fault}\nsizes {classes:?}, {settings:?}\n{trace}");
        let (results, expected) = match (found, &expected) {
            (Ok(results), Ok(expected)) => (results, expected),
            (Err(_), Err(_)) => continue,
            (found, _) => {
                return Err(context(format!("{:?}, expected {:?}", found.err(), expected.as_ref().err())));
            }
        };
        let written = case.program.operands().skip(inputs.len()).zip(&places);
        for (tensor, found) in case.program.results.iter().copied().zip(&results).chain(written) {
            compare(&array(found), &expected[tensor], case.dtype)
                .map_err(|fault| context(format!("tensor {tensor}: {fault}")))?;
        }
        kernels.extend(trace.kernels().iter().map(|kernel| (kernel.kind, kernel.compiled)));
    }
    Ok(kernels)
}

fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(asked) = std::env::var("SEEDS") else { return usual };
    let (from, to) = asked.split_once("..").expect("SEEDS is a range, such as 0..1000");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn random_programs_match_the_evaluator() {
    let (mut seen, mut faults) = (HashSet::new(), Vec::new());
    for seed in seeds(0..1200) {
        let case = Case::new(seed);
        let program = Program::from_bytes(&case.program.to_bytes()).unwrap();
        assert_eq!(program, case.program);
        let (site, mut rng) =
            (Site::of(program, BODIES.get(seed as usize).unwrap_or(&&[][..])), Rng::with_seed(seed));
        for budget in [2_000, 30_000, if seed % 4 == 0 { 1_000_000 } else { 300 }] {
            let outcome = catch_unwind(AssertUnwindSafe(|| check(&case, &site, budget, &mut rng)));
            match outcome.unwrap_or_else(|_| Err("the panic above".into())) {
                Ok(kernels) => seen.extend(kernels),
                Err(fault) => faults
                    .push(format!("seed {seed}, {}: {fault}\n{:?}", case.dtype, case.program.statements)),
            }
        }
    }
    faults.sort_by_key(String::len);
    assert!(
        faults.is_empty(),
        "{} faults; the shortest:\n{}",
        faults.len(),
        faults[..faults.len().min(5)].join("\n\n")
    );
    if std::env::var("SEEDS").is_err() && device().is_cpu() {
        use KernelKind::*;
        assert!(
            [Map, Row, Contraction, Tile, Scatter, Copy].iter().all(|&kind| seen.contains(&(kind, false)))
        );
        let can_compile = Settings::all().any(|settings| settings.isa.has_fma());
        assert!(
            [Map, Row, Contraction, Tile].iter().all(|&kind| seen.contains(&(kind, true)) == can_compile)
        );
    }
}

#[test]
fn the_macro_works_when_the_dependency_is_renamed() {
    let x = tensors::Tensor::from([1.0f32, 2.0]);
    assert_eq!(tensors::tensor!(y[i] = x[i] * x[i] + 1.0).to_vec(), [2.0, 5.0]);
}
