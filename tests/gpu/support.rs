use indicial::prelude::*;
use std::io::Write;

#[allow(dead_code)]
#[path = "../api/support.rs"]
mod common;

pub use common::panic_message;

pub type Any = Dyn<'_'>;

/// Says why the test does nothing. It writes past the harness, which hides what passing tests print.
pub fn skip(reason: impl std::fmt::Display) {
    let name = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr()
        .write_all(format!("skipped {name}: {reason}\n").as_bytes())
        .unwrap();
}

pub fn gpu() -> Option<Device> {
    match Device::cuda(0) {
        Ok(gpu) => return Some(gpu),
        Err(error) if std::env::var_os("INDICIAL_REQUIRE_GPU").is_some() => panic!("{error}"),
        Err(error) => skip(error),
    }
    None
}

/// Values in `-1..1`, the same on every device.
pub fn random<S: Shape>(device: &Device, sizes: S::Sizes, seed: u64) -> Tensor<S> {
    common::random_of(S::from_sizes(sizes.as_ref()).unwrap(), seed).to(device)
}

pub fn vector(device: &Device, len: usize, seed: u64) -> Tensor<(Any,)> {
    random(device, [len], seed)
}

pub fn matrix(device: &Device, sizes: [usize; 2], seed: u64) -> Tensor<(Any, Any)> {
    random(device, sizes, seed)
}

pub fn cube(device: &Device, sizes: [usize; 3], seed: u64) -> Tensor<(Any, Any, Any)> {
    random(device, sizes, seed)
}

pub fn batch(device: &Device, sizes: [usize; 4], seed: u64) -> Tensor<(Any, Any, Any, Any)> {
    random(device, sizes, seed)
}

/// Compares what `work` gives on the GPU with what the CPU engine gives, which shares no kernel with it.
#[track_caller]
pub fn agree<S: Shape, E: Element>(
    gpu: &Device,
    tolerance: f64,
    work: impl Fn(&Device) -> Tensor<S, E>,
) {
    let (found, expected) = (work(gpu), work(&Device::cpu()));
    assert_eq!(
        (found.device(), found.sizes()),
        (gpu.clone(), expected.sizes())
    );
    let [found, expected] = [found, expected].map(|tensor| tensor.detach().to(&Device::cpu()));
    if !E::DTYPE.is_float() {
        return assert!(
            found.to_vec() == expected.to_vec(),
            "found {found}, expected {expected}"
        );
    }
    let pairs = found
        .cast::<f64>()
        .to_vec()
        .into_iter()
        .zip(expected.cast::<f64>().to_vec());
    for (at, (a, b)) in pairs.enumerate() {
        let is_close = a == b || (a - b).abs() <= tolerance * (1.0 + b.abs().min(f64::MAX));
        assert!(
            is_close || (a.is_nan() && b.is_nan()),
            "element {at} of {:?} is {a}, not {b}",
            found.sizes()
        );
    }
}

/// Compares all that `work` gives with the CPU's, relative to each tensor's largest element. Returns the GPU's kernels.
#[track_caller]
pub fn agree_all(
    gpu: &Device,
    tolerance: f64,
    work: impl Fn(&Device) -> Vec<AnyTensor>,
) -> Vec<indicial::Kernel> {
    let (found, trace) = indicial::trace(|| work(gpu));
    assert_all_close(found, work(&Device::cpu()), tolerance);
    trace.kernels().to_vec()
}

#[track_caller]
pub fn assert_all_close(found: Vec<AnyTensor>, expected: Vec<AnyTensor>, tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (number, both) in found.into_iter().zip(expected).enumerate() {
        assert_eq!(both.0.sizes(), both.1.sizes());
        let [found, expected] = <[_; 2]>::from(both).map(|it| {
            let flat = it.cast(DType::F64).reshape(&[it.sizes().iter().product()]);
            flat.unwrap()
                .try_into_tensor::<(Any,), f64>()
                .unwrap()
                .to_vec()
        });
        let most = expected
            .iter()
            .fold(1e-30, |most: f64, it| most.max(it.abs()));
        for (at, (a, b)) in found.into_iter().zip(expected).enumerate() {
            let is_close = a == b || (a - b).abs() <= tolerance * most || a.is_nan() && b.is_nan();
            assert!(is_close, "element {at} of result {number} is {a}, not {b}");
        }
    }
}

/// A result, and then the gradients of some leaves for scattered weights.
pub fn with_gradients<S: Shape, L: Shape, E: Float>(
    y: Tensor<S, E>,
    leaves: &[&Tensor<L, E>],
) -> Vec<AnyTensor> {
    let gradients = y.backward_with(&random::<S>(&y.device(), y.sizes(), 9).cast());
    let of = |leaf: &&Tensor<L, E>| gradients.get_as::<f64, _>(leaf).unwrap().into();
    [y.detach().into()]
        .into_iter()
        .chain(leaves.iter().map(of))
        .collect()
}
