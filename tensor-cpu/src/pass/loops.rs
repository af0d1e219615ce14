//! Chooses the loops of a pass: which one the vectors run along, and the order of the rest.

use super::address::Cursor;
use crate::simd::{RUN, WIDTH};
use indicial_runtime::bind::{Extent, Form, MergedAxis, Purpose, merge_axes};
use smallvec::SmallVec;

/// Indices that one loop walks as if they were one.
#[derive(Clone)]
pub struct LoopAxis {
    /// Positions in the pass's indices, innermost first.
    pub columns: SmallVec<[usize; 4]>,
    pub steps: Cursor,
    pub is_serial: bool,
    /// Its positions in a full block.
    pub len: usize,
}

/// The axes, innermost first. The first is the one that the vectors run along, which is not serial if the pass
/// `is_ordered`.
pub fn arrange(forms: &[Form], extents: &[Extent], is_ordered: bool) -> SmallVec<[LoopAxis; 4]> {
    let axis = |MergedAxis {
                    columns,
                    len,
                    is_serial,
                    ..
                }: MergedAxis| LoopAxis {
        steps: forms.iter().map(|form| form.step(columns[0])).collect(),
        columns,
        is_serial,
        len,
    };
    let mut axes: SmallVec<[LoopAxis; 4]> =
        merge_axes(forms, extents).into_iter().map(axis).collect();
    axes.sort_by_key(|axis| axis.shortest_stride(forms));
    let candidates = (0..axes.len()).filter(|&it| !(is_ordered && axes[it].is_serial));
    match candidates.min_by(|&a, &b| axes[a].cost(forms).total_cmp(&axes[b].cost(forms))) {
        Some(cheapest) => axes[..=cheapest].rotate_right(1),
        None => {
            let one_lane = LoopAxis {
                columns: SmallVec::new(),
                steps: Cursor::from_elem(0, forms.len()),
                is_serial: false,
                len: 1,
            };
            axes.insert(0, one_lane);
        }
    }
    axes
}

impl LoopAxis {
    fn strides<'a>(&'a self, forms: &'a [Form]) -> impl Iterator<Item = i64> {
        forms
            .iter()
            .zip(&self.steps)
            .filter(|(form, _)| form.purpose == Purpose::Address)
            .map(|(_, &step)| step)
    }

    fn shortest_stride(&self, forms: &[Form]) -> u64 {
        self.strides(forms)
            .map(i64::unsigned_abs)
            .filter(|&stride| stride != 0)
            .min()
            .unwrap_or(u64::MAX)
    }

    /// Whether some operand touches a new cache line in every lane.
    pub fn is_scattered(&self, forms: &[Form]) -> bool {
        self.strides(forms)
            .any(|stride| stride.unsigned_abs() >= WIDTH as u64)
    }

    /// Roughly the cycles per point if the vectors run along this axis.
    fn cost(&self, forms: &[Form]) -> f32 {
        let per_lane =
            forms
                .iter()
                .zip(&self.steps)
                .map(|(form, &step)| match (form.purpose, step) {
                    (_, 0) | (Purpose::Result, _) | (Purpose::Address, 1) => 0.0,
                    (Purpose::Address, _) if step.unsigned_abs() < WIDTH as u64 => 1.0,
                    (Purpose::Address, _) => 2.0,
                    (Purpose::Position, _) => 0.1,
                    (Purpose::Indirect, _) => 10.0,
                });
        let padding = if self.len < WIDTH { 2.0 } else { 1.0 };
        let per_run =
            (20.0 + 10.0 * forms.len() as f32) * padding + if self.is_serial { 20.0 } else { 0.0 };
        per_lane.sum::<f32>() + per_run / self.len.clamp(1, RUN) as f32
    }
}
