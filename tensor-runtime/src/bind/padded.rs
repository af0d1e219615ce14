//! A read that may leave its tensor, as strides and the borders that it may cross.

use super::frame::{Frame, Strided};
use crate::{launch::Origin, layout::Strides};
use indicial_ir::{Access, Atom, IndexId};

/// Positions are kept so small that no sum of them wraps.
const FARTHEST: u128 = 1 << 40;

/// Where each border's position is in `0..size`, the strides lead to an element. Elsewhere the read is zero.
pub struct Padded {
    pub strided: Strided,
    pub borders: Vec<Border>,
    /// For each axis of the tensor, the change of its position along each index.
    pub slopes: Vec<Strides>,
}

pub struct Border {
    pub axis: usize,
    pub size: isize,
    /// The position at the first point, and its change along each index.
    pub start: isize,
    pub slopes: Strides,
}

impl Frame<'_> {
    /// `None` unless the access is affine, and stays near its tensor. No index may have an empty range.
    pub fn padded(&self, access: &Access, indices: &[IndexId]) -> Option<Padded> {
        access.is_affine().then_some(())?;
        let dtype = self.dtype(access.tensor);
        let mut strided = Strided {
            origin: Origin::Tensor(self.origin(access.tensor)),
            dtype,
            strides: indices.iter().map(|_| 0).collect(),
        };
        let (mut borders, mut all_slopes) = (Vec::new(), Vec::new());
        let axes = (self.shape(access.tensor).iter()).zip(self.strides(access.tensor));
        for (axis, (subscript, (&size, &stride))) in access.subscripts.iter().zip(axes).enumerate()
        {
            let mut slopes = Strides::from_elem(0, indices.len());
            self.for_each_factor(subscript, |index, factor| {
                let column = indices.iter().position(|&it| it == index);
                let slope = &mut slopes[column.expect("an index in scope")];
                *slope = slope.wrapping_add(if self.size(index) > 1 {
                    factor as isize
                } else {
                    0
                });
            });
            for (all, slope) in strided.strides.iter_mut().zip(&slopes) {
                *all = all.wrapping_add(slope.wrapping_mul(stride));
            }
            all_slopes.push(slopes.clone());
            let bytes = stride.wrapping_mul(dtype.size() as isize);
            if let Some(origin) = self.prove(subscript, size, strided.origin, bytes) {
                strided.origin = origin;
                continue;
            }
            let (low, high) = self.span(subscript);
            let reach = low.unsigned_abs().max(high.unsigned_abs());
            let farthest = reach.saturating_mul(bytes.unsigned_abs().max(1) as u128);
            (farthest < FARTHEST.min(isize::MAX as u128 / 16)).then_some(())?;
            let constants = subscript.terms().iter().filter(|it| it.atom == Atom::One);
            let start =
                constants.fold(0i64, |sum, it| sum.wrapping_add(self.int(&it.factor))) as isize;
            strided.origin = strided.origin.plus(start.wrapping_mul(bytes));
            borders.push(Border {
                axis,
                size: size.try_into().ok()?,
                start,
                slopes,
            });
        }
        Some(Padded {
            strided,
            borders,
            slopes: all_slopes,
        })
    }
}
