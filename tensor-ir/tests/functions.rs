//! Each `f32` function against its `f64` form, and each derivative against finite differences.

use indicial_ir::{
    function::{Class, Function, Visitor},
    *,
};

const MOST_ULP: f64 = 4.0;

/// The error in units in the last place of the exact result, or infinity if they differ in kind.
fn ulp_error(found: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if exact == 0.0 || !rounded.is_finite() || !found.is_finite() {
        let is_same = found.to_bits() == rounded.to_bits() || (found.is_nan() && rounded.is_nan());
        let overflows_early =
            found.abs().min(rounded.abs()) > f32::MAX * 0.999_999 && found * rounded > 0.0;
        return if is_same || overflows_early {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let below = rounded.abs().next_down().max(0.0);
    (f64::from(found) - exact).abs() / f64::from(below.next_up() - below)
}

struct Forms;

impl Visitor for Forms {
    type Output = ([fn([f32; 3]) -> f32; 2], fn([f64; 3]) -> f64);

    fn visit<F: Function>(self) -> Self::Output {
        ([F::single::<false>, F::single::<true>], F::double)
    }
}

fn special() -> impl Iterator<Item = f32> + Clone {
    let magnitudes = [
        0.0,
        1e-45,
        f32::MIN_POSITIVE,
        0.5,
        1.0,
        2.0,
        3.0,
        88.5,
        104.0,
        1e10,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    magnitudes.into_iter().flat_map(|x| [x, -x])
}

/// Tries one in `step` of all floats, and reports every function that is too far off.
fn sweep(step: usize) {
    let mut faults = Vec::new();
    for &op in Op::ALL
        .iter()
        .filter(|op| op.is_named() && op.arity() < 3 && **op != Op::Polygamma)
    {
        let (singles, double) = op.visit(Forms);
        let mut rng = fastrand::Rng::with_seed(1);
        let mut second = move || {
            if rng.bool() {
                rng.i32(-6..=6) as f32
            } else {
                (rng.f32() - 0.5) * 2f32.powi(rng.i32(-4..12))
            }
        };
        let everywhere = (0..=u32::MAX)
            .step_by(step)
            .map(|bits| [f32::from_bits(bits), second(), 0.0]);
        let edges = special().flat_map(|x| special().map(move |y| [x, y, 0.0]));
        let errors = everywhere.chain(edges).flat_map(|arguments| {
            let exact = double(arguments.map(f64::from));
            singles.map(|single| (ulp_error(single(arguments), exact), arguments))
        });
        let (worst, arguments) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{} {worst:.2}", op.name());
        if worst > MOST_ULP {
            faults.push(format!(
                "{} is off by {worst} ULP at {arguments:?}",
                op.name()
            ));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn functions_are_within_four_ulp() {
    sweep(4093);
}

#[test]
#[ignore = "takes minutes"]
fn functions_are_within_four_ulp_in_a_dense_sweep() {
    sweep(31);
}

fn value(expr: &Expr) -> f64 {
    match expr {
        Expr::Literal(value) => value.to_f64(),
        Expr::Call(op, arguments) => {
            let values: Vec<_> = arguments
                .iter()
                .map(|argument| Scalar::Float(value(argument)))
                .collect();
            op.apply(DType::F64, &values).to_f64()
        }
        other => panic!("a derivative has only calls and literals, not {other:?}"),
    }
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-6;
    let mut rng = fastrand::Rng::with_seed(2);
    for &op in Op::ALL.iter().filter(|&&op| {
        matches!(
            op.class(),
            Class::Arithmetic | Class::Numeric | Class::Inexact | Class::Float
        ) && op != Op::Complex
            && op != Op::Detach
    }) {
        let call = |point: &[f64]| Expr::Call(op, point.iter().map(|&x| Expr::float(x)).collect());
        let mut compared = 0;
        for _ in 0..200 {
            let point: Vec<f64> = (0..op.arity()).map(|_| rng.f64() * 6.0 - 3.0).collect();
            let slopes = op.slopes(call(&point).children(), &call(&point));
            for argument in (0..op.arity()).filter(|_| value(&call(&point)).abs() < 1e3) {
                let moved = |by: f64| {
                    let mut point = point.clone();
                    point[argument] += by;
                    value(&call(&point))
                };
                let (numeric, exact) = (
                    (moved(STEP) - moved(-STEP)) / (2.0 * STEP),
                    slopes.get(argument).map_or(0.0, value),
                );
                assert!(
                    (numeric - exact).abs() < 1e-5 * (1.0 + exact.abs()),
                    "{op:?} at {point:?}: {exact}, not {numeric}"
                );
                compared += 1;
            }
        }
        assert!(compared > 40, "{op:?}");
    }
}
