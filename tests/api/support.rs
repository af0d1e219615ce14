use indicial::{__private::Settings, prelude::*};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The device under test, which `INDICIAL_TEST_DEVICE` names. Constructors put their tensors there.
pub fn device() -> Device {
    Tensor::from(0).device()
}

/// Values in `-1..1`, the same for the same seed.
pub fn random_of<S: Shape>(shape: S, seed: u64) -> Tensor<S> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let len = shape.sizes().as_ref().iter().product();
    Tensor::from_vec((0..len).map(|_| rng.f32() * 2.0 - 1.0).collect(), shape).unwrap()
}

pub fn random<S: ConstShape>(seed: u64) -> Tensor<S> {
    random_of(S::default(), seed)
}

/// 0, 1, 2 and so on, in row-major order.
pub fn counting<S: ConstShape>() -> Tensor<S> {
    let len: usize = S::default().sizes().as_ref().iter().product();
    Tensor::from_vec((0..len).map(|n| n as f32).collect(), S::default()).unwrap()
}

/// Reads a tensor as `f64`, for plain loops.
pub fn reader<S: Shape>(tensor: &Tensor<S>) -> impl Fn(S::Sizes) -> f64 + use<S> {
    let tensor = tensor.detach().to(&Device::cpu());
    move |position| tensor.get(position).into()
}

pub fn sum(count: usize, term: impl FnMut(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}

/// Compares every element with `expected` at its position.
#[track_caller]
pub fn assert_matches<S: Shape, E: Element>(
    tensor: &Tensor<S, E>,
    tolerance: f64,
    expected: impl Fn(S::Sizes) -> f64,
) {
    for (flat, found) in tensor.cast::<f64>().to_vec().into_iter().enumerate() {
        let (mut position, mut rest) = (tensor.sizes(), flat);
        for axis in position.as_mut().iter_mut().rev() {
            (*axis, rest) = (rest % *axis, rest / *axis);
        }
        let wanted = expected(position);
        let is_close = found == wanted
            || (found - wanted).abs() <= tolerance * (1.0 + wanted.abs().min(f64::MAX));
        assert!(
            is_close || (found.is_nan() && wanted.is_nan()),
            "at {position:?}: found {found}, expected {wanted}"
        );
    }
}

/// Runs a test interpreted and compiled, on each instruction set that this CPU has.
pub fn on_every_path(test: impl Fn()) {
    Settings::all()
        .take(if device().is_cpu() { usize::MAX } else { 1 })
        .for_each(|settings| settings.apply(&test));
}

pub fn panic_message<T>(work: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(work)).err().expect("a panic");
    let literal = || payload.downcast_ref::<&str>().map(|text| text.to_string());
    payload
        .downcast_ref::<String>()
        .cloned()
        .or_else(literal)
        .expect("a message")
}
