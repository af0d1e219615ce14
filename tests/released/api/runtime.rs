//! Devices, traces and errors.

use super::support::*;
use indicial::{Captured, ErrorKind, Kernel, KernelKind, Result, Trace, prelude::*, release_cached_memory, trace};
use std::{collections::HashSet, time::Duration};

#[test]
fn devices() -> Result<()> {
    const HOST: Device = Device::cpu();
    assert!(HOST.is_cpu() && "cpu".parse::<Device>()? == HOST && Device::default().to_string() == "cpu");
    let device = Device::cuda(0).unwrap_or(HOST);
    device.allow_tf32(false);
    let x = wide().to(&device);
    assert_eq!(x.device(), device);
    device.synchronize()?;
    device.release_cached_memory()?;
    release_cached_memory();

    let step: Result<Captured<Tensor<Wide>, Tensor<Wide>, Tensor<R0>>> = device.capture(&x, &x, |total, x| {
        *total += x;
        total.sum_all()
    });
    match step {
        Ok(mut step) => assert_eq!([step.replay(&x)?.item(), step.state()?.get([0, 0])], [42.0, 2.0]),
        Err(error) => assert!(device.is_cpu() && error.kind() == ErrorKind::Unsupported),
    }
    Ok(())
}

#[test]
fn traces() {
    let x = wide();
    let (_, found): (Tensor<Wide>, Trace) = trace(|| tensor!(y[i, j] = exp(x[i, j])));
    let [Kernel { kind, name, allocated_bytes, time, compiled, .. }] = found.kernels() else { panic!("{found}") };
    let _: (&String, &Duration, &bool) = (name, time, compiled);
    assert!(name.contains('y'), "{name}");
    assert_eq!((*kind, *allocated_bytes, found.allocated_bytes()), (KernelKind::Map, 24usize, 24usize));
}

#[test]
fn variants() {
    let kernels = {
        use KernelKind::*;
        HashSet::from([Map, Row, Contraction, Tile, Chain, Scatter, Copy])
    };
    let errors = {
        use ErrorKind::*;
        HashSet::from([
            Shape, DType, OutOfRange, DivisionByZero, OutOfMemory, Gradient, Io, Format, NotFound, Device, Graph, Syntax,
            Unsupported,
        ])
    };
    assert_eq!((kernels.len(), errors.len()), (7, 13));
    // This one could be matched in full.
    let number = |side| match side {
        Side::Left => 0,
        Side::Right => 1,
    };
    assert_eq!([Side::Left, Side::Right].map(number), [0, 1]);
}
