//! Numbers that do not fit the type that they meet.

use crate::support::*;
use indicial::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Line<E> = Tensor<(Dyn<'_'>,), E>;

const NUMBERS: [i64; 14] = [
    -(1 << 40),
    -(1 << 31) - 1,
    -300,
    -129,
    -128,
    -3,
    2,
    127,
    128,
    255,
    256,
    300,
    1 << 31,
    i64::MAX,
];

/// An operation in the notation and as a method, what it is in `i64`, and whether every number leaves it a result.
type Case<E> = (
    fn(&Line<E>, i64) -> Line<E>,
    fn(&Line<E>, i64) -> Line<E>,
    fn(i64, i64) -> i64,
    bool,
);

fn check_against_wide_arithmetic<E: Integer + Into<i64>>(elements: [E; 4]) {
    let x = Line::from_vec(elements.into(), (Dyn(4),)).unwrap();
    let range = elements[0].into().min(0)..=elements[3].into();
    let is_signed = *range.start() < 0;
    let in_place = |x: &Line<E>, n| {
        let mut y = x.clone();
        tensor!(mut y[i] /= n);
        y
    };
    let cases: [Case<E>; 10] = [
        (
            |x, n| tensor!(y[i] = x[i] / n),
            |x, n| x / n,
            |x, n| x / n,
            is_signed,
        ),
        (in_place, |x, n| x.clone() / n, |x, n| x / n, is_signed),
        (
            |x, n| tensor!(y[i] = x[i] % n),
            |x, n| x % n,
            |x, n| x % n,
            true,
        ),
        (
            |x, n| tensor!(y[i] = n / x[i]),
            |x, n| tensor!(y[i] = (n + 0) / x[i]),
            |x, n| n / x,
            false,
        ),
        (
            |x, n| tensor!(y[i] = n % x[i]),
            |x, n| tensor!(y[i] = (n + 0) % x[i]),
            |x, n| n % x,
            is_signed,
        ),
        (
            |x, n| tensor!(y[i] = minimum(n, x[i])),
            |x, n| x.minimum(n),
            i64::min,
            false,
        ),
        (
            |x, n| tensor!(y[i] = maximum(x[i], n)),
            |x, n| x.maximum(n),
            i64::max,
            false,
        ),
        (
            |x, n| tensor!(y[i] = clamp(x[i], n, 100)),
            |x, n| x.clamp(n, 100),
            |x, n| x.max(n).min(100),
            true,
        ),
        (
            |x, n| tensor!(y[i] = clamp(x[i], 1, n)),
            |x, n| x.clamp(1, n),
            |x, n| x.max(1).min(n),
            false,
        ),
        (
            |x, n| tensor!(y[i] = clamp(n, x[i], n)),
            |x, n| x.clamp(n, n),
            |_, n| n,
            false,
        ),
    ];
    for (case, (notation, method, wide, always_fits)) in cases.into_iter().enumerate() {
        for (number, operation) in NUMBERS
            .into_iter()
            .flat_map(|number| [(number, notation), (number, method)])
        {
            let expected = elements.map(|element| wide(element.into(), number));
            let context = format!("case {case} of {} with {number}", E::DTYPE);
            match catch_unwind(AssertUnwindSafe(|| operation(&x, number))) {
                Ok(found) => assert_eq!(found.cast::<i64>().to_vec(), expected, "{context}"),
                Err(_) => assert!(
                    !always_fits && !range.contains(&number),
                    "{context} is refused"
                ),
            }
        }
    }
}

#[test]
fn divisions_and_bounds_give_the_true_result_or_an_error() {
    check_against_wide_arithmetic([1u8, 7, 200, 255]);
    check_against_wide_arithmetic([i8::MIN, -7, 100, i8::MAX]);
    check_against_wide_arithmetic([i32::MIN, -7, 1000, i32::MAX]);
}

#[test]
fn literals_and_choices_between_numbers_do_not_wrap_either() {
    let (x, limit) = (Tensor::from([0u8, 1, 200, 255]), usize::MAX);
    assert_eq!(
        tensor!(y[i] = clamp(x[i], -5, 300)).to_vec(),
        [0, 1, 200, 255]
    );
    assert_eq!(
        tensor!(y[i] = minimum(x[i], limit)).to_vec(),
        [0, 1, 200, 255]
    );
    assert_eq!(
        tensor!(y[i] = x[i] / 300 + x[i] % 256).to_vec(),
        [0, 1, 200, 255]
    );
    assert_eq!(
        tensor!(y[i] = minimum(x[i], if i < 3 { 256 } else { 9 })).to_vec(),
        [0, 1, 200, 9]
    );
    assert_eq!(
        tensor!(y[i] = x[i] + (if i < 1 { 300 } else { 0 }) / 2).to_vec(),
        [150, 1, 200, 255]
    );
    assert_eq!(tensor!(y[i] = pow(x[i], 256)).to_vec(), [0, 1, 0, 1]);
    assert_eq!(tensor!(y[i] = x[i] * 257 - 256).to_vec(), [0, 1, 200, 255]);
    let mut halved = x.clone();
    halved /= 258;
    assert_eq!(halved.to_vec(), [0; 4]);
}

#[test]
fn a_result_that_cannot_fit_names_the_number_unless_its_branch_is_not_taken() {
    let (x, least) = (Tensor::from([0u8, 200]), 300);
    let message = "the result of `maximum` with 300 may not fit u8; cast to a wider type first";
    assert_eq!(
        try_tensor!(y[i] = maximum(x[i], least))
            .unwrap_err()
            .to_string(),
        message
    );
    assert!(try_tensor!(y[i] = maximum(x[i], if i == 0 { 1 } else { 300 })).is_err());
    assert_eq!(
        tensor!(
            y[i] = if least < 256 {
                maximum(x[i], least)
            } else {
                255
            }
        )
        .to_vec(),
        [255; 2]
    );
    assert_eq!(
        tensor!(y[i] = maximum(x[i] as i32, least) as u8).to_vec(),
        [44; 2]
    );

    let mut graph = Graph::new();
    let input = graph.input::<R1<2>, u8>();
    let quotient = (&input / 257).retrieve();
    input.set(&x);
    graph.execute().unwrap();
    assert_eq!(quotient.value().to_vec(), [0, 0]);
}

fn check_comparisons<E: Float>() {
    for number in [0.1, -0.3, 1e-3, 2049.0] {
        let x = Tensor::<R1<70>, f64>::full(number).cast::<E>();
        assert!(
            x.eq(number).all() && x.ge(number).all() && x.le(number).all(),
            "{number}"
        );
        assert!(
            !x.ne(number).any() && !x.gt(number).any() && !x.lt(number).any(),
            "{number}"
        );
        assert!(x.allclose(number, 0.0, 0.0));
        let found = tensor! {
            top[] = max[k](abs(x[k]));
            y[i] = number == x[i] && -x[i] == -number && top[] == abs(number)
        };
        assert!(found.all(), "{number}");
    }
}

#[test]
fn half_elements_are_compared_with_a_number_of_their_type() {
    on_every_path(check_comparisons::<f16>);
    on_every_path(check_comparisons::<bf16>);
    // Arithmetic is in `f32`, and so is a comparison with its result.
    let x = Tensor::from([1000.0f32, 2000.0]).cast::<f16>();
    let is_small = tensor! {
        area[i] = x[i] * x[i];
        y[i] = area[i] < 2e6
    };
    assert_eq!(is_small.to_vec(), [true, false]);
}

#[test]
fn subscript_arithmetic_that_overflows_is_an_error() {
    let x = Tensor::from_vec(vec![1.0f32, 2.0, 3.0, 4.0, 5.0], (Dyn::<'n'>(5),)).unwrap();
    let (near_end, quarter, beyond) = (i64::MAX - 1, 1i64 << 62, usize::MAX);
    for outcome in [
        try_tensor!(y[i < 5] = x[(i + { near_end }) / { quarter }]),
        try_tensor!(y[i < 5] = x[({ quarter } * i) % 5]),
        try_tensor!(y[i < 5] = x[{ beyond } % 5]),
        try_tensor!(y[i < 5] = x[{ quarter } * { quarter } / { near_end }]),
        try_tensor!(y[i < 5] = x[{ beyond } - { beyond - 9 }]),
        try_tensor!(y[i < 5] = pad(x[{ quarter } * i], 0.0)),
        try_tensor!(y[i < 5] = if i == 4 { x[{ quarter } * i] } else { 0.0 }),
    ] {
        assert!(
            outcome
                .unwrap_err()
                .to_string()
                .starts_with("a subscript of `x` overflows `i64`")
        );
    }
    assert_eq!(
        tensor!(y[i < 2] = pad(x[i + { beyond }], 9.0)).to_vec(),
        [9.0; 2]
    );
    assert_eq!(
        tensor!(y[i < 2] = x[(i + { quarter } - 1) / { quarter }]).to_vec(),
        [1.0, 2.0]
    );
}

#[test]
fn arithmetic_on_looked_up_positions_that_overflows_is_an_error() {
    let mut x = Tensor::from_vec(vec![1.0f32, 2.0, 3.0, 4.0, 5.0], (Dyn::<'n'>(5),)).unwrap();
    let ids = Tensor::from([1i64, 1 << 62]);
    let (ends, bytes) = (Tensor::from([i64::MIN, i64::MAX]), Tensor::from([0u8, 4]));
    let quarter = 1i64 << 62;
    for outcome in [
        try_tensor!(y[n] = x[4 * ids[n]]),
        try_tensor!(y[n] = x[{ quarter } * bytes[n]]),
        try_tensor!(y[n] = x[ends[0] + ends[0]] + ids[n] as f32),
        try_tensor!(y[n] = x[(ends[n] + 1) % 5]),
        try_tensor!(y[n] = x[4 * (ids[n] / 1)]),
        try_tensor!(y[n] = pad(x[4 * ids[n]], 0.0)),
    ] {
        assert!(
            outcome
                .unwrap_err()
                .to_string()
                .starts_with("a subscript of `x` overflows `i64`")
        );
    }
    assert!(try_tensor!(mut x[4 * ids[n]] += 1.0).is_err());
    assert_eq!(
        tensor!(y[n] = if ids[n] < 2 { x[4 * ids[n]] } else { 0.0 }).to_vec(),
        [5.0, 0.0]
    );
    assert_eq!(tensor!(y[n] = x[ends[n] % 5]).to_vec(), [3.0, 3.0]);
}
