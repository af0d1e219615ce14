//! Constant exponents and divisors, and the vector forms of `f64` functions, against Rust's own.

use crate::support::*;
use indicial::prelude::*;

fn vector<E: Element>(values: &[E]) -> Tensor<(Dyn<'_'>,), E> {
    Tensor::from_vec(values.to_vec(), (Dyn(values.len()),)).unwrap()
}

/// The special values, and others of every size.
fn doubles() -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(1);
    let special = [
        0.0,
        5e-324,
        f64::MIN_POSITIVE,
        1.0,
        709.7,
        710.4,
        745.0,
        1024.0,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut all: Vec<_> = special.into_iter().flat_map(|x| [x, -x]).collect();
    all.extend((0..4000).map(|_| f64::from_bits(rng.u64(..))));
    all.extend((0..30_000).map(|_| (rng.f64() - 0.5) * 2f64.powi(rng.i32(-8..12))));
    all.extend((1..2000).map(|turns| f64::from(turns * 37) * std::f64::consts::FRAC_PI_2));
    all
}

/// How many values lie between the two, plus one. Zeros of two signs are far apart.
fn distance(found: f64, exact: f64) -> u64 {
    match found.is_nan() && exact.is_nan() {
        true => 0,
        false => found.to_bits().abs_diff(exact.to_bits()),
    }
}

#[test]
fn double_functions_are_within_four_ulp() {
    let values = doubles();
    let x = vector(&values);
    macro_rules! sweep {
        ($($name:ident => $exact:expr),*) => {$(
            on_every_path(|| {
                for (&x, found) in values.iter().zip(tensor!(y[i] = $name(x[i])).to_vec()) {
                    let exact = $exact(x);
                    assert!(distance(found, exact) <= 4, "{}({x:e}) is {exact:e}, not {found:e}", stringify!($name));
                }
            });
        )*};
    }
    let sigmoid = |x: f64| x.min(0.0).exp() / (1.0 + (-x.abs()).exp());
    sweep!(
        exp => f64::exp, exp2 => f64::exp2, expm1 => f64::exp_m1,
        ln => f64::ln, log2 => f64::log2, log10 => f64::log10, ln_1p => f64::ln_1p,
        sin => f64::sin, cos => f64::cos, tan => f64::tan,
        sinh => f64::sinh, cosh => f64::cosh, tanh => f64::tanh,
        sigmoid => sigmoid, softplus => |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p()
    );
}

#[test]
fn constant_exponents_keep_the_special_cases_of_pow() {
    let special = [0.0, 1e-30, 1e30, 1e-44, f32::INFINITY, f32::NAN];
    let mut values: Vec<f32> = special.into_iter().flat_map(|x| [x, -x]).collect();
    values.extend(random::<R1<2000>>(1).to_vec().iter().map(|x| x * 9.0));
    let x = vector(&values);
    let check = |found: Tensor<(Dyn<'_'>,)>, exponent: f32| {
        for (&x, found) in values.iter().zip(found.to_vec()) {
            let exact = f64::from(x).powf(exponent.into()) as f32;
            let is_close = found.to_bits().abs_diff(exact.to_bits()) <= 4;
            assert!(
                is_close || (found.is_nan() && exact.is_nan()),
                "pow({x:e}, {exponent}) is {exact:e}, not {found:e}"
            );
        }
    };
    macro_rules! powers {
        ($($exponent:tt)*) => {$(
            let exponent: f32 = $exponent;
            check(tensor!(y[i] = pow(x[i], $exponent)), exponent);
            check(x.pow(exponent), exponent);
            check(tensor!(y[i] = pow(x[i], -$exponent)), -exponent);
            check(x.pow(-exponent), -exponent);
        )*};
    }
    on_every_path(|| {
        powers!(0.0 0.5 1.0 1.5 2.0 2.5 3.0 4.0 7.0 0.3);
    });
}

#[test]
fn constant_divisors_divide_as_rust_does() {
    let mut rng = fastrand::Rng::with_seed(2);
    macro_rules! divide {
        ($($E:ty),*) => {$(
            let mut values = vec![<$E>::MIN, <$E>::MAX, 0];
            values.extend((0..3000).map(|_| (rng.i64(..) >> rng.u32(..64)) as $E));
            let x = vector(&values);
            for by in [1, 2, 3, 10, 64, -1i64 as $E, -7i64 as $E, <$E>::MAX, <$E>::MIN | 1] {
                let quotients: Vec<_> = values.iter().map(|x| x.wrapping_div(by)).collect();
                let remainders: Vec<_> = values.iter().map(|x| x.wrapping_rem(by)).collect();
                on_every_path(|| {
                    assert_eq!(tensor!(y[i] = x[i] / by).to_vec(), quotients, "{by}");
                    assert_eq!(tensor!(y[i] = x[i] % by).to_vec(), remainders, "{by}");
                });
            }
        )*};
    }
    divide!(u8, i16, i32, u32, i64, u64);
}

#[test]
fn products_of_bf16_and_f64_in_odd_sizes() {
    for (rows, depth, columns) in [(67, 129, 95), (13, 700, 33), (130, 1, 70)] {
        let a = random_of((Dyn::<'r'>(rows), Dyn::<'k'>(depth)), 1).cast::<bf16>();
        let b = random_of((Dyn::<'c'>(columns), Dyn::<'k'>(depth)), 2).cast::<bf16>();
        let (left, right) = (reader(&a.cast()), reader(&b.cast()));
        let expected = Tensor::from_fn_of((a.shape().0, b.shape().0), |[i, j]| {
            sum(depth, |k| left([i, k]) * right([j, k]))
        });
        on_every_path(|| {
            let unrounded = tensor!(y[i, j] = (a[i, k] * b[j, k]) as f64);
            assert!(unrounded.allclose(&expected, 1e-5, 1e-4));
            let wide = a.cast::<f64>().matmul(&b.cast().t());
            assert!(wide.allclose(&expected, 1e-13, 1e-13));
        });
    }
}

#[test]
fn sorting_is_stable_at_every_length() {
    for length in [2, 3, 8, 9, 100, 5000] {
        let mut values = random_of((Dyn::<'_'>(4 * length),), 1).to_vec();
        values
            .iter_mut()
            .for_each(|x| *x = (*x * 40.0).round() + 0.0);
        values[1] = f32::NAN;
        let x = Tensor::from_vec(values.clone(), (Dyn::<'_'>(4), Dyn::<'_'>(length))).unwrap();
        let order = |row: &[f32], sign: f32| {
            let key = |at: &i64| {
                sign * if row[*at as usize].is_nan() {
                    99.0
                } else {
                    row[*at as usize]
                }
            };
            let mut order: Vec<_> = (0..length as i64).collect();
            order.sort_by(|a, b| key(a).partial_cmp(&key(b)).unwrap());
            order
        };
        let rows = || values.chunks(length);
        let ascending: Vec<_> = rows().flat_map(|row| order(row, 1.0)).collect();
        assert_eq!(x.argsort::<1>().to_vec(), ascending);
        let top: Vec<_> = rows()
            .flat_map(|row| order(row, -1.0)[..2].to_vec())
            .collect();
        assert_eq!(x.topk::<1, 2>().1.to_vec(), top);
    }
}

#[test]
fn pairs_of_bf16_are_read_at_any_offset() {
    let any = Dyn::<'_'>;
    let [a, b] = [(45, 1), (70, 2)]
        .map(|(rows, seed)| random_of((any(rows), any(902)), seed).cast::<bf16>());
    let [left, right] = [&a, &b].map(|it| reader(&it.cast::<f32>()));
    for (start, depth) in [(0usize, 900usize), (1, 900), (3, 34), (2, 33)] {
        on_every_path(|| {
            let c =
                tensor!(c[i, j] = sum[k](a[i, k + {start}] * b[j, k + 1]) as f32 where k < depth);
            assert_matches(&c, 1e-4, |[i, j]| {
                sum(depth, |k| left([i, k + start]) * right([j, k + 1]))
            });
        });
    }
}

#[test]
fn narrowing_to_bf16_rounds_as_the_half_crate_does() {
    let ends = [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff];
    let values = Vec::from_iter(
        (0..1 << 16).flat_map(|high| ends.map(|low| f32::from_bits(high << 16 | low))),
    );
    let x = vector(&values);
    on_every_path(|| {
        for (&value, found) in values.iter().zip(x.cast::<bf16>().to_vec()) {
            assert!(
                found.to_bits() == bf16::from_f32(value).to_bits()
                    || found.is_nan() && value.is_nan(),
                "{value:e}"
            );
        }
    });
}

#[test]
fn whole_exponents_that_vary_keep_the_special_cases_of_pow() {
    let bases = [
        0.0,
        -0.0,
        1.5,
        -0.7,
        3e38,
        -1e-30,
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
    ];
    let x = vector(&bases);
    for last in [15, 16] {
        on_every_path(|| {
            let y = tensor!(y[i, p < {last + 1}] = pow(x[i], index(p) as f32)).to_vec();
            for (at, found) in y.into_iter().enumerate() {
                let exact = f64::from(bases[at / (last + 1)]).powi((at % (last + 1)) as i32) as f32;
                assert!(
                    found.to_bits().abs_diff(exact.to_bits()) <= 4
                        || found.is_nan() && exact.is_nan(),
                    "{at}: {found}, not {exact}"
                );
            }
        });
    }
}

#[test]
fn bytes_of_any_length_compare_and_blend_as_wide_integers_do() {
    for len in [15, 64, 80, 131, 4097, 9000] {
        let [xs, ys] = [1, 2].map(|seed| {
            Vec::from_iter((0..len).scan(fastrand::Rng::with_seed(seed), |rng, _| Some(rng.u8(..))))
        });
        let (x, y) = (vector(&xs), vector(&ys));
        let each = |function: fn(i32, i32) -> i32| {
            Vec::from_iter(
                xs.iter()
                    .zip(&ys)
                    .map(|(&x, &y)| function(x.into(), y.into()) as u8),
            )
        };
        on_every_path(|| {
            let found = tensor!(
                z[i] = if x[i] > 100 && 200 != y[i] && x[i] < 300 && y[i] > -1 {
                    x[i] >> 1
                } else {
                    y[i]
                }
            );
            assert_eq!(
                found.to_vec(),
                each(|x, y| if x > 100 && y != 200 { x >> 1 } else { y })
            );
            let found = tensor!(z[i] = clamp((x[i] as i32 * 5 - y[i] as i32) / 3, 0, 255) as u8);
            assert_eq!(found.to_vec(), each(|x, y| ((x * 5 - y) / 3).clamp(0, 255)));
            let found = tensor!(z[i] = ((x[i] as i32 * y[i] as i32 * 3 + 1) >> 10) as u8);
            assert_eq!(found.to_vec(), each(|x, y| (x * y * 3 + 1) >> 10));
            let mut sum = vector(&xs);
            tensor!(mut sum[i] += y[i]);
            assert_eq!(sum.to_vec(), each(|x, y| x + y));
        });
    }
}
