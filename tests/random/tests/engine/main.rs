//! The engine against the `f64` evaluator, on random programs, sizes and layouts.
//! `SEEDS=0..100000 cargo test -p indicial-random-tests` searches further.

mod attention;
mod gradients;
mod recurrences;

use fastrand::Rng;
use indicial_ir::{
    DType, Expr, IndexId, Program, Role, Scalar,
    evaluate::{DenseValues, evaluate},
};
use indicial_random_tests::{CLASSES, Case, POSITIONS};
use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
};
use tensors::{
    __private::{
        self as __indicial, Argument, Bodies, Number, RawTensor, Settings, Site, no_bodies,
    },
    Device, Dyn, Element, KernelKind, Numeric, Tensor, bf16, f16,
    sparse::Csr,
    trace,
};

static BODIES: &[Bodies] = include!(concat!(env!("OUT_DIR"), "/bodies.rs"));

/// Evaluates an expression with `$E` as the Rust type of a `DType`.
macro_rules! with_element {
    ($dtype:expr, $E:ident => $value:expr) => {
        with_element!($dtype, $E, $value, F32 f32, F64 f64, F16 f16, BF16 bf16, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, Bool bool)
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
        let inside = expr
            .children()
            .iter()
            .fold(1usize, |sum, child| sum.saturating_add(of(child, volume)));
        match expr {
            Expr::Reduce(_, indices, _) | Expr::Along(_, indices, _) => {
                inside.saturating_mul(volume(indices))
            }
            _ => inside,
        }
    }
    let volume = |indices: &[IndexId]| {
        indices.iter().fold(1usize, |all, &index| {
            all.saturating_mul(sizes[case.classes[index]].max(1))
        })
    };
    let statements = case
        .program
        .statements
        .iter()
        .map(|it| volume(&it.target.ordered_indices()).saturating_mul(of(&it.value, &volume)));
    let tensors = case.tensors.iter().map(|it| {
        it.extents
            .iter()
            .fold(1usize, |all, extent| all.saturating_mul(extent.size(sizes)))
    });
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
fn operand(case: &Case, tensor: usize, classes: &[usize], mut rng: Rng) -> RawTensor {
    let description = &case.tensors[tensor];
    let edges = Case::edges_of(description.dtype);
    let sizes: Vec<_> = description
        .extents
        .iter()
        .map(|extent| extent.size(classes))
        .collect();
    let (is_plain, mut order) = (rng.bool(), (0..sizes.len()).rev().collect::<Vec<_>>());
    if !is_plain {
        rng.shuffle(&mut order);
    }
    let (mut strides, mut offset, mut len) = (vec![0; sizes.len()], 0, 1);
    for axis in order {
        let step = if is_plain {
            len
        } else {
            [0, 1, len + 1, 2 * len, len, len, len, len][rng.usize(..8)]
        };
        let (span, is_reversed) = (
            step * sizes[axis].saturating_sub(1),
            !is_plain && rng.u32(..5) == 0,
        );
        strides[axis] = if is_reversed {
            -(step as isize)
        } else {
            step as isize
        };
        (offset, len) = (offset + if is_reversed { span } else { 0 }, len + span);
    }
    let mut value = || match description.dtype {
        _ if description.holds_positions => Scalar::Int(rng.usize(..POSITIONS) as i64),
        _ if description.is_sparse && rng.u32(..3) > 0 => Scalar::Int(0),
        _ if case.is_at_edges => edges[rng.usize(..edges.len())],
        dtype if dtype.is_float() => Scalar::Float(f64::from(rng.i32(-8..=8)) / 8.0),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 | DType::Bool => {
            Scalar::Int(rng.i64(0..4))
        }
        _ => Scalar::Int(rng.i64(-5..=5) | i64::from(rng.u32(..50) > 0)),
    };
    let storage = with_element!(description.dtype, E => RawTensor::from_vec((0..len).map(|_| E::from_scalar(value())).collect(), &[len]));
    storage
        .unwrap()
        .to(&device())
        .unwrap()
        .view(&sizes, &strides, offset)
        .unwrap()
}

/// What the program is given for an operand with these values.
fn passed(case: &Case, tensor: usize, dense: &RawTensor) -> RawTensor {
    fn stand_in<E: Numeric>(dense: &RawTensor) -> RawTensor {
        let dense = __indicial::into_any(dense.clone())
            .try_into_tensor::<(Dyn<'_'>, Dyn<'_'>), E>()
            .unwrap();
        __indicial::operand(&Csr::from_dense(&dense)).0.clone()
    }
    match dense.dtype() {
        _ if !case.tensors[tensor].is_sparse => dense.clone(),
        DType::F32 => stand_in::<f32>(dense),
        DType::F64 => stand_in::<f64>(dense),
        _ => stand_in::<i32>(dense),
    }
}

/// Reads element by element, so that the engine's own copy has no part in it.
fn array(tensor: &RawTensor) -> DenseValues {
    let (sizes, tensor) = (tensor.sizes().to_vec(), tensor.to(&Device::cpu()).unwrap());
    let mut position = vec![0; sizes.len()];
    let element = |mut rest: usize| {
        position
            .iter_mut()
            .zip(&sizes)
            .rev()
            .for_each(|(at, size)| (*at, rest) = (rest % size, rest / size));
        with_element!(tensor.dtype(), E => tensor.get::<E>(&position).unwrap().scalar())
    };
    DenseValues {
        values: (0..sizes.iter().product()).map(element).collect(),
        sizes,
    }
}

fn compare(found: &DenseValues, expected: &DenseValues, case: &Case) -> Result<(), String> {
    let dtype = case.dtype;
    let tolerance = match dtype {
        _ if case.is_at_edges => 0.0,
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
    match found
        .values
        .iter()
        .zip(&expected.values)
        .position(|(&a, &b)| !agree(a, b))
    {
        _ if found.sizes != expected.sizes => Err(format!(
            "sizes {:?}, expected {:?}",
            found.sizes, expected.sizes
        )),
        Some(at) => Err(format!(
            "element {at} is {:?}, expected {:?}",
            found.values[at], expected.values[at]
        )),
        None => Ok(()),
    }
}

/// Any instruction set, with thresholds so low that small tensors meet threads, packing, streams, prefetching and blocks.
fn lowered(rng: &mut Rng) -> Settings {
    rng.choice(Vec::from_iter(Settings::all()))
        .unwrap()
        .lowered(rng.u8(6..=16))
}

/// The kinds of kernel that ran, and whether each was compiled.
type Kernels = HashSet<(KernelKind, bool)>;

fn check(
    case: &Case,
    (site, bodies): (&'static Site, Bodies),
    classes: [usize; CLASSES],
    rng: &mut Rng,
) -> Result<Kernels, String> {
    let layouts = rng.u64(..);
    let make = |role| -> Vec<_> {
        let tensors = case
            .program
            .operands()
            .filter(|&tensor| case.program.tensors[tensor].role == role);
        tensors
            .map(|tensor| {
                operand(
                    case,
                    tensor,
                    &classes,
                    Rng::with_seed(layouts ^ tensor as u64),
                )
            })
            .collect()
    };
    let inputs = make(Role::Input);
    let arrays: Vec<_> = inputs.iter().chain(&make(Role::Place)).map(array).collect();
    let inputs: Vec<_> = case
        .program
        .operands()
        .zip(&inputs)
        .map(|(tensor, it)| passed(case, tensor, it))
        .collect();
    let float = if case.is_at_edges {
        rng.choice(Case::edges_of(DType::F64)).unwrap().to_f64()
    } else {
        1.25
    };
    let numbers: Vec<_> = classes
        .iter()
        .map(|size| size.scalar())
        .chain([Scalar::Float(float)])
        .collect();
    let arguments: Vec<_> = classes
        .into_iter()
        .map(Argument::new)
        .chain([Argument::new(float)])
        .collect();
    let expected = evaluate(&case.typed(), &arrays, &numbers);

    let mut kernels = Kernels::new();
    let usual = Settings::all().take(if device().is_cpu() { usize::MAX } else { 1 });
    for settings in usual.chain([lowered(rng)]) {
        let (inputs, mut places) = (inputs.iter().collect::<Vec<_>>(), make(Role::Place));
        let run = || {
            site.call(
                &inputs,
                &mut places.iter_mut().collect::<Vec<_>>(),
                &arguments,
                bodies,
            )
        };
        let (found, trace) = settings.apply(|| trace(run));
        let context = |fault| format!("{fault}\nsizes {classes:?}, {settings:?}\n{trace}");
        let (results, expected) = match (found, &expected) {
            (Ok(results), Ok(expected)) => (results, expected),
            (Err(_), Err(_)) => continue,
            (found, _) => {
                return Err(context(format!(
                    "{:?}, expected {:?}",
                    found.err(),
                    expected.as_ref().err()
                )));
            }
        };
        let written = case.program.operands().skip(inputs.len()).zip(&places);
        for (tensor, found) in case
            .program
            .results
            .iter()
            .copied()
            .zip(&results)
            .chain(written)
        {
            compare(&array(found), &expected[tensor], case)
                .map_err(|fault| context(format!("tensor {tensor}: {fault}")))?;
        }
        kernels.extend(
            trace
                .kernels()
                .iter()
                .map(|kernel| (kernel.kind, kernel.compiled)),
        );
    }
    Ok(kernels)
}

fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(asked) = std::env::var("SEEDS") else {
        return usual;
    };
    let (from, to) = asked
        .split_once("..")
        .expect("SEEDS is a range, such as 0..1000");
    from.parse().unwrap()..to.parse().unwrap()
}

fn site_of(case: &Case) -> &'static Site {
    let program = Program::from_bytes(&case.program.to_bytes()).unwrap();
    assert_eq!(program, case.program);
    Box::leak(Site::of(program).into())
}

/// Runs the program of each seed at each of its sizes.
fn require_all(
    seeds: std::ops::Range<u64>,
    make: impl Fn(u64) -> (Case, Bodies),
    sizes: impl Fn(u64, &Case, &mut Rng) -> Vec<[usize; CLASSES]>,
) -> Kernels {
    let (mut seen, mut faults) = (Kernels::new(), Vec::new());
    for seed in seeds {
        let (case, bodies) = make(seed);
        let (site, mut rng) = (site_of(&case), Rng::with_seed(seed));
        for classes in sizes(seed, &case, &mut rng) {
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                check(&case, (site, bodies), classes, &mut rng)
            }));
            match outcome.unwrap_or_else(|_| Err("the panic above".into())) {
                Ok(kernels) => seen.extend(kernels),
                Err(fault) => faults.push(format!(
                    "seed {seed}, {}: {fault}\n{:?}",
                    case.dtype, case.program.statements
                )),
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
    seen
}

fn small_and_middling(_: u64, case: &Case, rng: &mut Rng) -> Vec<[usize; CLASSES]> {
    [2_000, 30_000]
        .map(|budget| class_sizes(case, budget, rng))
        .into()
}

#[test]
fn random_programs_match_the_evaluator() {
    let make = |seed| {
        (
            Case::new(seed),
            BODIES.get(seed as usize).copied().unwrap_or(no_bodies),
        )
    };
    let seen = require_all(seeds(0..900), make, |seed, case, rng| {
        let largest = class_sizes(case, if seed % 4 == 0 { 1_000_000 } else { 300 }, rng);
        [small_and_middling(seed, case, rng), vec![largest]].concat()
    });
    if std::env::var("SEEDS").is_err() && device().is_cpu() {
        use KernelKind::*;
        assert!(
            [Map, Row, Contraction, Tile, Scatter, Copy]
                .iter()
                .all(|&kind| seen.contains(&(kind, false)))
        );
        let can_compile = Settings::all().any(|settings| settings.isa.has_fma());
        assert!(
            [Map, Row, Contraction, Tile]
                .iter()
                .all(|&kind| seen.contains(&(kind, true)) == can_compile)
        );
    }
}

#[test]
fn extreme_values_match_the_evaluator() {
    require_all(
        seeds(0..250),
        |seed| (Case::at_edges(seed), no_bodies),
        small_and_middling,
    );
}

#[test]
fn guarded_sparse_sums_match_the_evaluator() {
    let dtype = |seed| [DType::F32, DType::F64, DType::I32][seed as usize % 3];
    require_all(
        seeds(0..200),
        |seed| (Case::sparse(seed, dtype(seed)), no_bodies),
        small_and_middling,
    );
}

#[test]
fn the_macro_works_when_the_dependency_is_renamed() {
    let x = tensors::Tensor::from([1.0f32, 2.0]);
    assert_eq!(
        tensors::tensor!(y[i] = x[i] * x[i] + 1.0).to_vec(),
        [2.0, 5.0]
    );
}
