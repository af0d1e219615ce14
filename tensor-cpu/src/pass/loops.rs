//! Chooses the loops of a pass: which one the vectors run along, which one adds rows to a run of lanes that would be
//! short, and the order of the rest.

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
    /// The steps of the forms that are addresses, and of the guarded axes.
    strides: Cursor,
    pub is_serial: bool,
    /// Its positions in a full block.
    pub len: usize,
}

/// A run has several rows only if each is no longer than this.
const LONGEST_ROW: usize = RUN / 4;

#[derive(Default)]
pub struct Loops {
    /// Innermost first. The vectors run along the first.
    pub axes: SmallVec<[LoopAxis; 4]>,
    /// Whether a run also spans some positions of the second.
    pub has_rows: bool,
}

/// Which axes a run may span.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Any,
    /// No serial one, since a point may read what one before it along that has written.
    AcrossSteps,
    /// Only that one.
    AlongSteps,
}

/// `guards` has the form and the stride of each.
pub fn arrange(forms: &[Form], guards: &[(usize, i64)], extents: &[Extent], order: Order) -> Loops {
    let axis = |MergedAxis {
                    columns,
                    len,
                    is_serial,
                    ..
                }: MergedAxis| LoopAxis {
        steps: forms.iter().map(|form| form.step(columns[0])).collect(),
        strides: (forms
            .iter()
            .filter(|form| form.purpose == Purpose::Address)
            .map(|form| form.step(columns[0])))
        .chain(
            guards
                .iter()
                .map(|&(form, stride)| forms[form].step(columns[0]).wrapping_mul(stride)),
        )
        .collect(),
        columns,
        is_serial,
        len,
    };
    let mut axes: SmallVec<[LoopAxis; 4]> =
        merge_axes(forms, extents).into_iter().map(axis).collect();
    axes.sort_by_key(|axis| axis.shortest_stride());
    let is_allowed =
        |axis: &LoopAxis| order == Order::Any || axis.is_serial == (order == Order::AlongSteps);
    let candidates = || (0..axes.len()).filter(|&it| is_allowed(&axes[it]));
    let serial_axes = axes.iter().filter(|it| it.is_serial).count();
    let choices = candidates().flat_map(|lanes| {
        let axis = &axes[lanes];
        // Rows that each fold into a result of their own must be all that it folds.
        let suits = move |&(rows, other): &(usize, &LoopAxis)| {
            rows != lanes
                && axis.len <= LONGEST_ROW
                && (other.is_serial || !axis.is_serial || serial_axes == 1)
        };
        let rows = candidates().map(|it| (it, &axes[it])).filter(suits);
        [None].into_iter().chain(rows.map(Some)).map(move |rows| {
            (
                lanes,
                rows.map(|it| it.0),
                axis.cost(forms, rows.map(|it| it.1)),
            )
        })
    });
    let Some((lanes, rows, _)) = choices.min_by(|a, b| a.2.total_cmp(&b.2)) else {
        let one_lane = LoopAxis {
            columns: SmallVec::new(),
            steps: Cursor::from_elem(0, forms.len()),
            strides: Cursor::new(),
            is_serial: false,
            len: 1,
        };
        axes.insert(0, one_lane);
        return Loops {
            axes,
            has_rows: false,
        };
    };
    axes[..=lanes].rotate_right(1);
    if let Some(rows) = rows {
        axes[1..=rows + usize::from(rows < lanes)].rotate_right(1);
    }
    Loops {
        axes,
        has_rows: rows.is_some(),
    }
}

impl LoopAxis {
    fn shortest_stride(&self) -> u64 {
        self.strides
            .iter()
            .map(|it| it.unsigned_abs())
            .filter(|&stride| stride != 0)
            .min()
            .unwrap_or(u64::MAX)
    }

    /// Whether some operand touches a new cache line in every lane.
    pub fn is_scattered(&self) -> bool {
        self.strides
            .iter()
            .any(|stride| stride.unsigned_abs() >= WIDTH as u64)
    }

    /// Roughly the cycles per point if the vectors run along this axis, and runs have these rows.
    fn cost(&self, forms: &[Form], rows: Option<&Self>) -> f32 {
        let of_stride = |stride: &i64| match stride {
            0 | 1 => 0.0,
            -1..=4 => 0.6,
            _ if stride.unsigned_abs() < WIDTH as u64 => 1.0,
            _ => 2.0,
        };
        let (mut per_lane, mut per_row) = (self.strides.iter().map(of_stride).sum::<f32>(), 0.0);
        for (number, (form, &step)) in forms.iter().zip(&self.steps).enumerate() {
            per_lane += match (form.purpose, step) {
                (_, 0) | (Purpose::Result | Purpose::Address, _) => 0.0,
                (Purpose::Position, _) => 0.1,
                (Purpose::Indirect, _) => 1.5,
            };
            let Some(row_step) = rows.map(|it| it.steps[number]) else {
                continue;
            };
            match form.purpose {
                Purpose::Address if Some(row_step) != step.checked_mul(self.len as i64) => {
                    // The rows are copied, and far apart each touches another line.
                    per_row += if row_step.unsigned_abs() > RUN as u64 {
                        6.0
                    } else {
                        2.0
                    };
                    per_lane += 0.1;
                }
                Purpose::Position if step != 0 && row_step != 0 => per_row += 15.0,
                Purpose::Indirect if row_step != 0 => {
                    per_row += if step == 0 { 1.5 } else { 100.0 }
                }
                _ => {}
            }
        }
        if rows.is_some_and(|rows| rows.is_serial != self.is_serial) {
            per_row += if self.len <= 4 { 2.0 } else { 10.0 };
        }
        let len = self.len.clamp(1, RUN);
        let total = len * rows.map_or(1, |rows| rows.len.clamp(1, RUN / len));
        let padding = if total < WIDTH { 2.0 } else { 1.0 };
        let per_run =
            (40.0 + 20.0 * forms.len() as f32) * padding + if self.is_serial { 40.0 } else { 0.0 };
        per_lane + per_row / len as f32 + per_run / total as f32
    }
}
