use crate::support::*;
use indicial::{Error, ErrorKind, prelude::*};
use std::{cell::Cell, fmt::Debug, panic};

fn line<const LABEL: char>(len: usize) -> Tensor<(Dyn<LABEL>,)> {
    Tensor::ones_of((Dyn(len),))
}

#[track_caller]
fn assert_fails(outcome: Result<impl Debug, Error>, kind: ErrorKind, message: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (kind, message.to_string())
    );
}

#[test]
fn sizes_with_one_label_are_compared_at_run_time() {
    let (a, b) = (line::<'n'>(3), line::<'n'>(4));
    assert_fails(
        try_tensor!(y[] = a[k] * b[k]),
        ErrorKind::Shape,
        "index `k` is 3 in `a` but 4 in `b`",
    );
    assert_fails(
        try_tensor!(y[..] = a[..] + b[..]),
        ErrorKind::Shape,
        "axis 0 of `..` is 3 in `a` but 4 in `b`",
    );
    let n = Dyn::<'n'>(5);
    assert_fails(
        try_tensor!(y[k < n] = a[k]),
        ErrorKind::Shape,
        "index `k` has the range 5 but is 3 in `a`",
    );
    let split = try_tensor!(y[h < 2, d < 2] = a[(h, d)]);
    assert_fails(
        split,
        ErrorKind::Shape,
        "group `(h, d)` is 2 * 2, but its axis of `a` is 3",
    );
    assert_eq!(try_tensor!(y[] = a[k] * a[k]).unwrap().item(), 3.0);
}

#[test]
fn a_panic_names_the_callers_line() {
    thread_local!(static PLACE: Cell<Option<(String, u32)>> = const { Cell::new(None) });
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        PLACE.set(
            info.location()
                .map(|place| (place.file().into(), place.line())),
        );
        earlier(info);
    }));
    let (a, b) = (line::<'n'>(3), line::<'n'>(4));
    let (message, expected) = (panic_message(|| tensor!(y[k] = a[k] + b[k])), line!());
    assert_eq!(message, "index `k` is 3 in `a` but 4 in `b`");
    assert_eq!(PLACE.take(), Some((file!().into(), expected)));
}

#[test]
fn reads_out_of_range() {
    let (x, ids) = (line::<'n'>(3), Tensor::from([0i32, -1]));
    let message = "position 3 (with `i` < 3) is out of range for axis 0 of `x`, whose size is 3";
    assert_fails(
        try_tensor!(y[i] = x[i] + x[i + 1]),
        ErrorKind::OutOfRange,
        message,
    );
    let message =
        "position -1 (read from `ids`) is out of range for axis 0 of `x`, whose size is 3";
    assert_fails(
        try_tensor!(y[n] = x[ids[n]]),
        ErrorKind::OutOfRange,
        message,
    );
    assert_fails(
        try_tensor!(y[n] = if ids[n] < 5 { x[ids[n]] } else { 0.0 }),
        ErrorKind::OutOfRange,
        message,
    );
    for offset in [usize::MAX, usize::MAX / 2, 3] {
        assert_eq!(
            try_tensor!(y[i < 2] = x[{ offset } * 4 + i])
                .unwrap_err()
                .kind(),
            ErrorKind::OutOfRange
        );
    }
}

#[test]
fn a_failed_write_changes_nothing() {
    let (mut x, mut y, ids) = (line::<'n'>(3), line::<'n'>(3), Tensor::from([0i64, 1, 3]));
    let outcome = try_tensor! {
        mut y[i] = 5.0;
        mut x[ids[n]] += 1.0;
    };
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutOfRange);
    assert_eq!((x.to_vec(), y.to_vec()), (vec![1.0; 3], vec![1.0; 3]));
}

#[test]
fn zero_divisors_steps_and_ranges() {
    let (x, mut y, zero) = (Tensor::from([4i32, 0]), line::<'n'>(3), 0usize);
    assert_fails(
        try_tensor!(z[i] = 8 / x[i]),
        ErrorKind::DivisionByZero,
        "integer division by zero while computing `z`",
    );
    let message = "a subscript of `x` divides by 0, which is not positive";
    assert_fails(
        try_tensor!(z[i < 2] = x[i / { zero }]),
        ErrorKind::Shape,
        message,
    );
    let message = "a step of 0 would write one element of `y` repeatedly";
    assert_fails(
        try_tensor!(mut y[{zero} * i] = x[i] as f32),
        ErrorKind::Shape,
        message,
    );
    let empty = line::<'n'>(0);
    assert_fails(
        try_tensor!(z[] = max[i](empty[i])),
        ErrorKind::Shape,
        "`max` over an empty range: `i` < 0",
    );
}

#[test]
fn sizes_that_overflow_fail_before_any_allocation() {
    let huge = 1usize << 40;
    assert_eq!(
        try_tensor!(y[i < huge, j < huge] = 1.0).unwrap_err().kind(),
        ErrorKind::OutOfMemory
    );
    assert_eq!(
        try_tensor!(y[i < { huge << 21 }] = 1.0).unwrap_err().kind(),
        ErrorKind::OutOfMemory
    );
    assert!(
        panic_message(|| Tensor::<_>::zeros_of((Dyn::<'a'>(huge), Dyn::<'b'>(huge))))
            .contains("too large")
    );
}

#[test]
fn lengths_and_shapes_from_outside() {
    let made = Tensor::from_vec(vec![1.0f32; 5], (Const::<2>, Dyn::<'n'>(3)));
    assert_fails(
        made,
        ErrorKind::Shape,
        "shape [2, 3] holds 6 elements, but 5 were given",
    );
    assert_fails(
        line::<'n'>(3).try_into_shape::<R1<4>>(),
        ErrorKind::Shape,
        "expected shape [4], found [3]",
    );
    assert_eq!(
        panic_message(|| line::<'n'>(3).get([3])),
        "position [3] is outside a tensor of shape [3]"
    );
    assert_eq!(
        panic_message(|| line::<'n'>(3).item()),
        "`item` needs one element, but the shape is [3]"
    );
}
