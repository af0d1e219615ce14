use indicial::{Complex, Npz, prelude::*};

pub type C32 = Complex<f32>;
pub type C64 = Complex<f64>;

fn stored(name: &str) -> AnyTensor {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/numerical/fixtures.npz");
    Npz::open(path).unwrap().get_any(name).unwrap()
}

/// An array of the fixtures, on the device under test.
pub fn fixture<S: Shape, E: Element>(name: &str) -> Tensor<S, E> {
    let tensor: Tensor<S, E> = stored(name).cast(E::DTYPE).try_into_tensor().unwrap();
    tensor.to(&crate::support::device())
}

/// The same values, with the last axis running backwards through memory.
pub fn strided<S: Shape + Axis<-1>, E: Element>(x: &Tensor<S, E>) -> Tensor<S, E> {
    x.flip::<-1>().contiguous().flip::<-1>()
}

fn tolerance<E: Element>() -> f64 {
    match E::DTYPE {
        DType::F32 | DType::ComplexF32 => 1e-4,
        _ => 1e-11,
    }
}

#[track_caller]
fn compare<E: Element>(name: &str, found: &[C64], expected: &[C64], floor: f64) {
    assert_eq!(found.len(), expected.len(), "{name}");
    for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let is_close = (found - expected).abs() <= tolerance::<E>() * (floor + expected.abs());
        assert!(
            found == expected
                || (is_close && expected.re.is_finite())
                || (found.re.is_nan() && expected.re.is_nan()),
            "{name} as {:?}, element {at}: found {found}, expected {expected}",
            E::DTYPE
        );
    }
}

#[track_caller]
fn compare_to_stored<S: Shape, E: Element>(found: &Tensor<S, E>, name: &str, floor: f64) {
    assert_eq!(found.sizes().as_ref(), stored(name).sizes(), "{name}");
    let expected = fixture::<S, E>(name).cast().to_vec();
    compare::<E>(name, &found.cast().to_vec(), &expected, floor);
}

#[track_caller]
pub fn assert_fixture<S: Shape, E: Element>(found: &Tensor<S, E>, name: &str) {
    compare_to_stored(found, name, 1.0);
}

/// Holds tiny values to their own size.
#[track_caller]
pub fn assert_fixture_relative<S: Shape, E: Element>(found: &Tensor<S, E>, name: &str) {
    compare_to_stored(found, name, 1e-30);
}

#[track_caller]
pub fn assert_close<S: Shape, T: Shape, E: Element>(found: &Tensor<S, E>, expected: &Tensor<T, E>) {
    assert_eq!(found.sizes().as_ref(), expected.sizes().as_ref());
    compare::<E>(
        "a tensor",
        &found.cast().to_vec(),
        &expected.cast().to_vec(),
        1.0,
    );
}
