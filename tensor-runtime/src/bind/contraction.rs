//! Multiplies the factors of a contraction two at a time, in the cheapest order.

use super::frame::Frame;
use crate::Result;
use indicial_ir::{
    Access, Atom, IndexId, Int, Subscript, Term,
    order::{self, Mask},
    sizes::Dims,
};
use std::borrow::Cow;

/// A factor. One that was made on the way is owned, and is freed once it has been multiplied.
pub type Factor<'a> = Cow<'a, Access>;

/// Two factors, whose product over `kept` is summed over `depth`.
pub struct Pairing<'a> {
    pub factors: [Factor<'a>; 2],
    pub target: &'a Access,
    pub kept: &'a [IndexId],
    pub depth: &'a [IndexId],
    /// Whether the target is that of the whole contraction, so that its epilogue is due.
    pub is_last: bool,
}

/// A device's part in a contraction.
pub trait Multiplier {
    /// Defines `target` from `source`, summed over the indices that `target` lacks.
    fn transfer(&mut self, frame: &mut Frame, source: &Access, target: &Access) -> Result<()>;

    /// Defines the product's target, and then calls [`release`] on the factors.
    fn multiply(&mut self, frame: &mut Frame, pairing: Pairing) -> Result<()>;
}

pub fn contract(
    frame: &mut Frame,
    factors: &[Access],
    target: &Access,
    device: &mut dyn Multiplier,
) -> Result<()> {
    let mut indices = Dims::new();
    let mut mask = |access: &Access| {
        let mut mask: Mask = 0;
        for subscript in &access.subscripts {
            frame.for_each_factor(subscript, |index, _| {
                let bit = indices
                    .iter()
                    .position(|&known| known == index)
                    .unwrap_or_else(|| {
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
    let mut live: Vec<Option<Factor>> = factors
        .iter()
        .map(|factor| Some(Cow::Borrowed(factor)))
        .collect();
    for (number, pair) in pairs.iter().enumerate() {
        let needed = (masks[pair.left] & masks[pair.right]) | pair.kept;
        let mut take = |factor: usize| {
            let access = live[factor].take().expect("each factor is multiplied once");
            if masks[factor] & !needed == 0 {
                Ok(access)
            } else {
                summed(frame, device, access, &named(masks[factor] & needed))
            }
        };
        let both = [take(pair.left)?, take(pair.right)?];
        let depth = named(needed & !pair.kept);
        if number + 1 == pairs.len() {
            return device.multiply(
                frame,
                Pairing {
                    factors: both,
                    target,
                    kept: &named(pair.kept),
                    depth: &depth,
                    is_last: true,
                },
            );
        }
        let product = frame.add_tensor(dtype, &named(pair.kept));
        device.multiply(
            frame,
            Pairing {
                factors: both,
                target: &product,
                kept: &named(pair.kept),
                depth: &depth,
                is_last: false,
            },
        )?;
        live.push(Some(Cow::Owned(product)));
        masks.push(pair.kept);
    }
    unreachable!("a contraction has two factors or more")
}

pub fn release(frame: &mut Frame, factor: Factor) {
    if let Cow::Owned(access) = factor {
        frame.release(access.tensor);
    }
}

/// A copy of the factor over `kept`, summed over its other indices.
pub fn summed<'a>(
    frame: &mut Frame,
    device: &mut dyn Multiplier,
    factor: Factor<'a>,
    kept: &[IndexId],
) -> Result<Factor<'a>> {
    let copy = frame.add_tensor(frame.dtype(factor.tensor).compute(), kept);
    device.transfer(frame, &factor, &copy)?;
    release(frame, factor);
    Ok(Cow::Owned(copy))
}

/// Makes a padded read safe to walk by strides. It copies the tensor with a border of zeros, or else
/// the factor as it is read, whichever is smaller.
pub fn bordered<'a>(
    frame: &mut Frame,
    device: &mut dyn Multiplier,
    factor: Factor<'a>,
) -> Result<Factor<'a>> {
    let shape = frame.shape(factor.tensor);
    if factor
        .subscripts
        .iter()
        .zip(shape)
        .all(|(subscript, &size)| frame.fits(subscript, size))
    {
        return Ok(factor);
    }
    let spans: Vec<_> = factor
        .subscripts
        .iter()
        .map(|subscript| frame.span(subscript))
        .collect();
    let bordered_len = spans.iter().fold(1i128, |len, (low, high)| {
        len.saturating_mul(high.saturating_sub(*low).saturating_add(1))
    });
    let indices = factor.ordered_indices();
    if bordered_len >= frame.volume(&indices) as i128
        || spans
            .iter()
            .any(|(low, _)| low.unsigned_abs() > i64::MAX as u128)
    {
        return summed(frame, device, factor, &indices);
    }
    let offset = |by: i128| Term {
        factor: Int::Literal(by as i64),
        atom: Atom::One,
    };
    let axes: Dims = spans
        .iter()
        .map(|(low, high)| frame.add_index((high - low + 1) as usize))
        .collect();
    let mut read = Access {
        tensor: factor.tensor,
        subscripts: vec![],
    };
    let mut shifted = frame.add_tensor(frame.dtype(factor.tensor).as_read(), &axes);
    let copy = shifted.clone();
    for (axis, (subscript, &(low, _))) in factor.subscripts.iter().zip(&spans).enumerate() {
        read.subscripts.push(Subscript::Sum(vec![
            Term {
                factor: Int::Literal(1),
                atom: Atom::Index(axes[axis]),
            },
            offset(low),
        ]));
        shifted.subscripts[axis] = match subscript {
            Subscript::Sum(terms) => {
                Subscript::Sum(terms.iter().cloned().chain([offset(-low)]).collect())
            }
            bare => bare.clone(),
        };
    }
    device.transfer(frame, &read, &copy)?;
    Ok(Cow::Owned(shifted))
}
