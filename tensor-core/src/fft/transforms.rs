//! The transforms on raw tensors. Each is linear, so its gradient is its adjoint: another transform.

use super::lines;
use crate::{
    DType, KernelKind, Result,
    host::{row_major, traced},
    ops::{
        elementwise::{Map, Value},
        join::pad,
        shape_error,
        view::{View, transpose},
    },
    raw::{RawTensor, track},
    site::{self, Argument},
};
use indicial_ir::Op;
use smallvec::smallvec;

fn require_points(name: &str, len: usize) -> Result<()> {
    if len == 0 {
        shape_error(format!(
            "`{name}` needs at least one point on each of its axes"
        ))
    } else {
        Ok(())
    }
}

#[track_caller]
fn run(
    name: &str,
    x: &RawTensor,
    kernel: impl FnOnce(&RawTensor) -> Result<RawTensor>,
) -> Result<RawTensor> {
    let [result] = traced(KernelKind::Fft, name, x.sizes(), || {
        Ok([kernel(&*row_major(x)?)?])
    })?;
    Ok(result)
}

/// NumPy's `fftn` or `ifftn`, for axes in rising order.
#[track_caller]
pub fn transform(x: &RawTensor, axes: &[usize], is_inverse: bool) -> Result<RawTensor> {
    let name = if is_inverse { "ifft" } else { "fft" };
    x.require_cpu(name)?;
    axes.iter()
        .try_for_each(|&axis| require_points(name, x.sizes()[axis]))?;
    let count: f64 = axes.iter().map(|&axis| x.sizes()[axis] as f64).product();
    scaled(
        &site::cast(x, x.dtype().complex())?,
        axes,
        is_inverse,
        if is_inverse { count.recip() } else { 1.0 },
    )
}

#[track_caller]
fn scaled(x: &RawTensor, axes: &[usize], is_inverse: bool, scale: f64) -> Result<RawTensor> {
    if axes.is_empty() || x.layout().is_empty() {
        return Ok(x.clone());
    }
    let kernel = if x.dtype() == DType::ComplexF32 {
        lines::complex::<f32>
    } else {
        lines::complex::<f64>
    };
    let result = run(if is_inverse { "ifft" } else { "fft" }, x, |x| {
        kernel(x, axes, is_inverse, scale)
    })?;
    Ok(track::derive(result, &[x], || {
        let axes = axes.to_vec();
        move |flow| Ok(smallvec![Some(scaled(&flow, &axes, !is_inverse, scale)?)])
    }))
}

/// Cuts an axis to `len` positions, or adds zeros.
#[track_caller]
fn resized(x: &RawTensor, axis: usize, len: usize) -> Result<RawTensor> {
    match len.checked_sub(x.sizes()[axis]) {
        Some(0) => Ok(x.clone()),
        Some(more) => pad(x, axis, 0, more, Argument::new(0)),
        None => View::narrowed("irfft", x.sizes(), axis, 0, len)?.of(x),
    }
}

/// Runs a kernel that works along the last axis along another.
#[track_caller]
fn along(
    name: &str,
    x: &RawTensor,
    axis: usize,
    kernel: impl FnOnce(&RawTensor) -> Result<RawTensor>,
) -> Result<RawTensor> {
    let last = x.sizes().len() - 1;
    let result = run(name, &transpose(&x.detached(), axis, last)?, kernel)?;
    Ok(row_major(&transpose(&result, axis, last)?)?.into_owned())
}

#[track_caller]
pub fn real_forward(x: &RawTensor, axis: usize) -> Result<RawTensor> {
    let len = x.sizes()[axis];
    x.require_cpu("rfft")?;
    require_points("rfft", len)?;
    let kernel = if x.dtype() == DType::F32 {
        lines::real_forward::<f32>
    } else {
        lines::real_forward::<f64>
    };
    let backward = move |flow: RawTensor| {
        let whole = scaled(&resized(&flow, axis, len)?, &[axis], true, 1.0)?;
        Ok(smallvec![Some(site::cast(&whole, flow.dtype().real())?)])
    };
    Ok(track::derive(along("rfft", x, axis, kernel)?, &[x], || {
        backward
    }))
}

#[track_caller]
pub fn real_inverse(x: &RawTensor, axis: usize, len: usize) -> Result<RawTensor> {
    x.require_cpu("irfft")?;
    require_points("irfft", len)?;
    let x = resized(x, axis, len / 2 + 1)?;
    let kernel = if x.dtype() == DType::ComplexF32 {
        lines::real_inverse::<f32>
    } else {
        lines::real_inverse::<f64>
    };
    let backward = move |flow: RawTensor| {
        let spectrum = real_forward(&flow, axis)?;
        // Every frequency but zero and the highest stands for its mirror image too.
        let weight = |bin: usize| if bin == 0 || 2 * bin == len { 1.0 } else { 2.0 } / len as f64;
        let weights = RawTensor::from_vec((0..=len / 2).map(weight).collect(), &[len / 2 + 1])?;
        let strides: Vec<_> = (0..flow.sizes().len())
            .map(|other| isize::from(other == axis))
            .collect();
        let weights = site::cast(&weights, flow.dtype())?.view(spectrum.sizes(), &strides, 0)?;
        let dtype = spectrum.dtype();
        Ok(smallvec![Some(Map::Op(Op::Mul).apply(
            &mut [spectrum, weights].map(Value::owned),
            dtype
        )?)])
    };
    Ok(track::derive(
        along("irfft", &x, axis, |x| kernel(x, len))?,
        &[&x],
        || backward,
    ))
}
