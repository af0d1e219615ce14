//! Works out, while a pass is bound, what its subscripts are at some of its points.

use indicial_runtime::bind::{Computed, Form, Guard, Position};
use smallvec::SmallVec;

/// A box of points at the origin, in the order of the lanes.
pub struct Points<'a> {
    pub forms: &'a [Form],
    /// The column and the length of each axis, innermost first.
    pub axes: SmallVec<[(usize, usize); 6]>,
}

impl Points<'_> {
    fn values(&self, form: usize) -> Vec<i64> {
        let form = &self.forms[form];
        let mut values = Vec::with_capacity(self.axes.iter().map(|it| it.1).product());
        values.push(form.start);
        for &(column, len) in &self.axes {
            let (inner, step) = (values.len(), form.step(column));
            for earlier in 0..inner * (len - 1) {
                values.push(values[earlier].wrapping_add(step));
            }
        }
        values
    }

    /// `None` if a position is read from a tensor.
    pub fn positions(&self, position: &Position) -> Option<Vec<i64>> {
        let mut sums = self.values(position.form);
        for (factor, computed) in &position.terms {
            let (inner, by, apply): (_, _, fn(i64, i64) -> i64) = match computed {
                Computed::Lookup(_) => return None,
                Computed::Quotient(inner, by) => (inner, by, i64::div_euclid),
                Computed::Remainder(inner, by) => (inner, by, i64::rem_euclid),
            };
            for (sum, inner) in sums.iter_mut().zip(self.positions(inner)?) {
                *sum = sum.wrapping_add(apply(inner, *by).wrapping_mul(*factor));
            }
        }
        Some(sums)
    }

    /// The offsets that a form and some guards add up to, with `None` where one of those fails.
    pub fn offsets<'a>(
        &self,
        form: usize,
        guards: impl IntoIterator<Item = &'a Guard>,
    ) -> Option<Vec<Option<i64>>> {
        let mut offsets: Vec<_> = self.values(form).into_iter().map(Some).collect();
        for guard in guards {
            for (offset, position) in offsets.iter_mut().zip(self.positions(&guard.position)?) {
                let is_inside = (0..guard.size).contains(&position);
                *offset = offset
                    .filter(|_| is_inside)
                    .map(|offset| offset.wrapping_add(position.wrapping_mul(guard.stride)));
            }
        }
        Some(offsets)
    }
}
