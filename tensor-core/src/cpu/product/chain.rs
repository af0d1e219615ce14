//! Multiplies the factors of a contraction two at a time, in the cheapest order.

use super::{Epilogue, Method, direct::Direct, geometry::Geometry, packed::Packed, portable::Portable};
use crate::{
    DType, Result,
    cpu::{
        frame::Frame,
        pass::{self, Improvised, SUM},
        rows,
        simd::Tiler,
    },
};
use indicial_ir::{
    Access, Atom, IndexId, Int, Subscript, Term,
    order::{self, Mask},
    plan::Combine,
    sizes::Dims,
};
use std::borrow::Cow;

/// Below this depth, packing the operands costs more than it saves.
const LEAST_DEPTH: usize = 4;

/// A factor. One that this driver made is owned, and is freed once it has been multiplied.
type Factor<'a> = Cow<'a, Access>;

pub fn contract(frame: &mut Frame, factors: &[Access], target: &Access, epilogue: Epilogue) -> Result<()> {
    let mut indices = Dims::new();
    let mut mask = |access: &Access| {
        let mut mask: Mask = 0;
        for subscript in &access.subscripts {
            frame.for_each_factor(subscript, |index, _| {
                let Some(index) = index else { return };
                let bit = indices.iter().position(|&known| known == index).unwrap_or_else(|| {
                    indices.push(index);
                    indices.len() - 1
                });
                mask |= 1 << bit;
            });
        }
        mask
    };
    let result = mask(target);
    let mut masks: Vec<Mask> = factors.iter().map(mask).collect();
    let sizes: Dims = indices.iter().map(|&index| frame.size(index)).collect();
    let named = |mask: Mask| -> Dims { order::members(mask).map(|bit| indices[bit]).collect() };
    let dtype = frame.dtype(target.tensor);

    let pairs = order::cheapest(&masks, result, &sizes);
    let mut live: Vec<Option<Factor>> = factors.iter().map(|factor| Some(Cow::Borrowed(factor))).collect();
    for (number, pair) in pairs.iter().enumerate() {
        let needed = (masks[pair.left] & masks[pair.right]) | pair.kept;
        let mut take = |factor: usize| {
            let access = live[factor].take().expect("each factor is multiplied once");
            if masks[factor] & !needed == 0 {
                Ok(access)
            } else {
                summed(frame, access, &named(masks[factor] & needed))
            }
        };
        let both = [take(pair.left)?, take(pair.right)?];
        let depth = named(needed & !pair.kept);
        if number + 1 == pairs.len() {
            return multiply(frame, both, target, &named(pair.kept), &depth, epilogue);
        }
        let product = frame.add_tensor(dtype, &named(pair.kept));
        multiply(frame, both, &product, &named(pair.kept), &depth, Epilogue::default())?;
        live.push(Some(Cow::Owned(product)));
        masks.push(pair.kept);
    }
    unreachable!("a contraction has two factors or more")
}

fn release(frame: &mut Frame, factor: Factor) {
    if let Cow::Owned(access) = factor {
        frame.release(access.tensor);
    }
}

/// A copy of the factor over `kept`, summed over its other indices.
fn summed<'a>(frame: &mut Frame, factor: Factor<'a>, kept: &[IndexId]) -> Result<Factor<'a>> {
    let copy = frame.add_tensor(frame.dtype(factor.tensor).compute(), kept);
    pass::transfer(frame, &factor, &copy, SUM)?;
    release(frame, factor);
    Ok(Cow::Owned(copy))
}

/// Makes a padded read safe to walk by strides. It copies the tensor with a border of zeros, or else
/// the factor as it is read, whichever is smaller.
fn bordered<'a>(frame: &mut Frame, factor: Factor<'a>) -> Result<Factor<'a>> {
    let shape = &frame.sizes.shapes[factor.tensor];
    if factor.subscripts.iter().zip(shape).all(|(subscript, &size)| frame.sizes.fits(subscript, size)) {
        return Ok(factor);
    }
    let spans: Vec<_> = factor.subscripts.iter().map(|subscript| frame.sizes.span(subscript)).collect();
    let bordered_len = spans
        .iter()
        .fold(1i128, |len, (low, high)| len.saturating_mul(high.saturating_sub(*low).saturating_add(1)));
    let indices = factor.ordered_indices();
    if bordered_len >= frame.volume(&indices) as i128
        || spans.iter().any(|(low, _)| low.unsigned_abs() > i64::MAX as u128)
    {
        return summed(frame, factor, &indices);
    }
    let offset = |by: i128| Term { factor: Int::Literal(by as i64), atom: Atom::One };
    let axes: Dims = spans.iter().map(|(low, high)| frame.add_index((high - low + 1) as usize)).collect();
    let mut read = Access { tensor: factor.tensor, subscripts: vec![] };
    let mut shifted = frame.add_tensor(frame.dtype(factor.tensor), &axes);
    let copy = shifted.clone();
    for (axis, (subscript, &(low, _))) in factor.subscripts.iter().zip(&spans).enumerate() {
        read.subscripts.push(Subscript::Sum(vec![
            Term { factor: Int::Literal(1), atom: Atom::Index(axes[axis]) },
            offset(low),
        ]));
        shifted.subscripts[axis] = match subscript {
            Subscript::Sum(terms) => Subscript::Sum(terms.iter().cloned().chain([offset(-low)]).collect()),
            bare => bare.clone(),
        };
    }
    pass::transfer(frame, &read, &copy, Combine::Store)?;
    Ok(Cow::Owned(shifted))
}

/// Defines `target`, over `kept`, as the product of two factors summed over `depth`.
fn multiply(
    frame: &mut Frame,
    mut factors: [Factor; 2],
    target: &Access,
    kept: &[IndexId],
    depth: &[IndexId],
    epilogue: Epilogue,
) -> Result<()> {
    let dtype = frame.dtype(target.tensor);
    let mut geometry = None;
    if dtype.is_float() && frame.volume(depth) >= LEAST_DEPTH && frame.volume(kept) > 1 {
        let [left, right] = factors;
        factors = [bordered(frame, left)?, bordered(frame, right)?];
        let indices: Dims = kept.iter().chain(depth).copied().collect();
        let operands = factors.iter().map(|factor| frame.strided(factor, &indices)).collect::<Option<_>>();
        geometry = operands.map(|operands| Geometry::new(frame, &indices, kept.len(), operands, 0b10));
    }
    match geometry.filter(|geometry| !(geometry.rows.is_empty() && geometry.columns.is_empty())) {
        Some(mut geometry) => {
            let method = choose(frame, &mut geometry, dtype);
            super::run(frame, &geometry, &*method, target, epilogue)?;
        }
        None => {
            let plain = Improvised::new(frame, &[&factors[0], &factors[1]], target, SUM);
            rows::run_alone(frame, plain.job())?;
            rows::run_each_alone(frame, epilogue.jobs, epilogue.locals)?;
        }
    }
    factors.into_iter().for_each(|factor| release(frame, factor));
    Ok(())
}

/// Picks the method, and turns the product the way that suits it.
fn choose(frame: &Frame, geometry: &mut Geometry, dtype: DType) -> Box<dyn Method> {
    let (rows, columns) = (geometry.volume(&geometry.rows), geometry.volume(&geometry.columns));
    let is_thin = rows.min(columns) < 8;
    // Vectors run along the columns: the long side of a thin product, else the result's last axis.
    if if is_thin { rows > columns } else { geometry.rows.last() > geometry.columns.last() } {
        geometry.transpose();
    }
    match (Direct::new(geometry, frame.isa), Tiler::multiply(frame.isa)) {
        _ if dtype == DType::F64 => Box::new(Portable::<f64>::new()),
        (Some(direct), _) => Box::new(direct),
        (None, Some(tiler)) => Box::new(Packed { tiler, cost: 1 }),
        (None, None) => Box::new(Portable::<f32>::new()),
    }
}
