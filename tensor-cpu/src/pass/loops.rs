//! Chooses the loops of a pass: which one the vectors run along, which one adds rows to a run of lanes that would be
//! short, and the order of the rest.

use super::{
    address::Cursor,
    span::{Operand, Span},
};
use crate::simd::{Isa, RUN, WIDTH};
use indicial_ir::DType;
use indicial_runtime::bind::{Extent, Form, MergedAxis, Purpose, merge_axes};
use smallvec::SmallVec;

/// Indices that one loop walks as if they were one.
#[derive(Clone)]
pub struct LoopAxis {
    /// Positions in the pass's indices, innermost first.
    pub columns: SmallVec<[usize; 4]>,
    /// In a [cell](super::span), they hold only for the forms that are even.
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
    /// Its rows are the steps.
    StepByRow,
}

/// What the loops are chosen for.
pub struct Needs<'a> {
    pub forms: &'a [Form],
    pub extents: &'a [Extent],
    pub operands: Vec<Operand<'a>>,
    /// The form of the first sink.
    pub result: usize,
    /// The type of the first fold or scan.
    pub folds: Option<DType>,
    /// That of the [routine](super::Routine::overhead).
    pub overhead: f32,
    pub order: Order,
    /// The set to make patterns for. `None` if the pass is too small to repay them.
    pub isa: Option<Isa>,
    /// Whether a run may start inside a row.
    pub splits_rows: bool,
}

/// The numbers of some axes, innermost first.
type Numbers = SmallVec<[usize; 4]>;

impl Needs<'_> {
    pub fn span<'a>(&'a self, lanes: &'a LoopAxis, rows: Option<&'a LoopAxis>) -> Span<'a> {
        Span {
            needs: self,
            lanes,
            rows,
        }
    }

    fn axis(&self, merged: MergedAxis) -> LoopAxis {
        let steps: Cursor = self
            .forms
            .iter()
            .map(|form| form.step(merged.columns[0]))
            .collect();
        let addresses = self
            .forms
            .iter()
            .zip(&steps)
            .filter(|it| it.0.purpose == Purpose::Address);
        let guards = self.operands.iter().flat_map(|operand| match operand {
            Operand::Element(element, _) => &element.guards[..],
            Operand::Position(_) => &[],
        });
        let guarded = guards.map(|it| steps[it.position.form].wrapping_mul(it.stride));
        LoopAxis {
            strides: addresses.map(|it| *it.1).chain(guarded).collect(),
            steps,
            columns: merged.columns,
            is_serial: merged.is_serial,
            len: merged.len,
        }
    }

    /// The innermost two or more of the serial axes, or of the result's, as long as they are short together.
    fn cells(&self, axes: &[LoopAxis]) -> Vec<Numbers> {
        let mut cells = Vec::new();
        for is_serial in [false, true]
            .into_iter()
            .filter(|_| self.isa.is_some() && self.order == Order::Any)
        {
            let mut alike: Numbers = (0..axes.len())
                .filter(|&it| axes[it].is_serial == is_serial)
                .collect();
            if !is_serial {
                alike.sort_by_key(|&it| axes[it].steps[self.result].unsigned_abs());
            }
            let volume = |cell: &[usize]| {
                cell.iter()
                    .fold(1usize, |all, &it| all.saturating_mul(axes[it].len))
            };
            let prefixes = (2..=alike.len()).map(|count| &alike[..count]);
            cells.extend(
                prefixes
                    .take_while(|it| volume(it) <= LONGEST_ROW)
                    .map(Numbers::from),
            );
        }
        cells
    }

    /// The axes of the lanes, and that of the rows.
    fn cheapest(&self, axes: &[LoopAxis]) -> Option<(Numbers, Option<usize>)> {
        let is_allowed = |&number: &usize, is_rows: bool| match self.order {
            Order::Any => true,
            Order::AcrossSteps => !axes[number].is_serial,
            Order::AlongSteps => axes[number].is_serial,
            Order::StepByRow => axes[number].is_serial == is_rows,
        };
        let singles = (0..axes.len())
            .filter(|it| is_allowed(it, false))
            .map(|it| Numbers::from_elem(it, 1));
        let mut best: Option<(f32, Numbers, Option<usize>)> = None;
        for parts in singles.chain(self.cells(axes)) {
            let lanes = LoopAxis::joined(axes, &parts);
            let is_whole = |it: &usize| !self.extents[*it].is_cut;
            if parts.len() > 1 && !lanes.columns.iter().all(is_whole) {
                continue;
            }
            // Rows that each fold into a result of their own must be all that it folds.
            let folds_all = axes.iter().filter(|it| it.is_serial).count() == parts.len();
            let suits = |rows: &usize| {
                is_allowed(rows, true)
                    && !parts.contains(rows)
                    && (1..=LONGEST_ROW).contains(&lanes.len)
                    && (axes[*rows].is_serial || !lanes.is_serial || folds_all)
            };
            let alone = (parts.len() == 1 && self.order != Order::StepByRow).then_some(None);
            for rows in alone
                .into_iter()
                .chain((0..axes.len()).filter(suits).map(Some))
            {
                let cost = self.span(&lanes, rows.map(|it| &axes[it])).cost();
                if cost < best.as_ref().map_or(f32::INFINITY, |it| it.0) {
                    best = Some((cost, parts.clone(), rows));
                }
            }
        }
        best.map(|(_, parts, rows)| (parts, rows))
    }

    pub fn loops(&self) -> Loops {
        let merged = merge_axes(self.forms, self.extents);
        let mut all: SmallVec<[LoopAxis; 4]> = merged.into_iter().map(|it| self.axis(it)).collect();
        all.sort_by_key(LoopAxis::shortest_stride);
        let (parts, rows) = self.cheapest(&all).unwrap_or_else(|| {
            let steps = all.iter().position(|it| it.is_serial);
            (
                Numbers::new(),
                steps.filter(|_| self.order == Order::StepByRow),
            )
        });
        let lanes = match parts[..] {
            [] => LoopAxis {
                columns: SmallVec::new(),
                steps: Cursor::from_elem(0, self.forms.len()),
                strides: Cursor::new(),
                is_serial: false,
                len: 1,
            },
            _ => LoopAxis::joined(&all, &parts),
        };
        let rest = (0..all.len()).filter(|&it| !parts.contains(&it) && Some(it) != rows);
        let outer = rows.into_iter().chain(rest).map(|it| all[it].clone());
        Loops {
            axes: [lanes].into_iter().chain(outer).collect(),
            has_rows: rows.is_some(),
        }
    }
}

impl LoopAxis {
    fn joined(axes: &[Self], parts: &[usize]) -> Self {
        let mut joined = axes[parts[0]].clone();
        for &part in &parts[1..] {
            joined.columns.extend_from_slice(&axes[part].columns);
            joined.len *= axes[part].len;
        }
        joined
    }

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
}
