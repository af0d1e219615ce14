//! The axes that a run spans, what it costs to move each operand along them, and the patterns that make that cheaper.
//!
//! A *pattern* is a table of where the lanes of every run lie. It lets the lanes run along a *cell*: several short axes that
//! no one stride walks, such as those of a transposed 3 x 3 matrix.

use super::{
    loops::{LoopAxis, Needs},
    points::Points,
    ramp,
};
use crate::simd::{
    Isa, LONGEST_RUN, RUN, SHORT_ROW, WIDTH,
    offsets::{Offsets, Rows},
    sheet::Move,
};
use indicial_ir::DType;
use indicial_runtime::bind::{Computed, Element, Extent, Form, Guard, Position, Purpose};
use smallvec::SmallVec;

/// Up to this many cycles per lane, an operand gains nothing from a pattern.
const CHEAP: f32 = 0.2;
/// From this length on, the stretches of a subscript with `/` or `%` are copied as they are.
const LONG_PIECE: u64 = 256;

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    /// With how a pattern would move it, if one may.
    Element(&'a Element, Option<Move>),
    Position(&'a Position),
}

pub struct Pattern {
    pub offsets: Offsets,
    /// The numbers of the guards that it leaves out. Each has one position in a run.
    pub steady: SmallVec<[usize; 4]>,
}

#[derive(Clone, Copy)]
pub struct Span<'a> {
    pub needs: &'a Needs<'a>,
    pub lanes: &'a LoopAxis,
    pub rows: Option<&'a LoopAxis>,
}

impl Operand<'_> {
    /// Whether all its forms pass a test.
    pub fn all_forms(self, test: &mut impl FnMut(usize) -> bool) -> bool {
        match self {
            Self::Element(element, _) => {
                let mut guards = element.guards.iter();
                test(element.form) && guards.all(|it| Self::Position(&it.position).all_forms(test))
            }
            Self::Position(position) => {
                test(position.form)
                    && position.terms.iter().all(|(_, computed)| match computed {
                        Computed::Lookup(element) => Self::Element(element, None).all_forms(test),
                        Computed::Quotient(inner, _) | Computed::Remainder(inner, _) => {
                            Self::Position(inner).all_forms(test)
                        }
                    })
            }
        }
    }
}

impl Span<'_> {
    /// Whether one step walks a form along all the lanes.
    fn is_even(self, form: usize) -> bool {
        let (form, mut step) = (&self.needs.forms[form], self.lanes.steps[form]);
        self.lanes.columns.iter().all(|&column| {
            let next = step.wrapping_mul(self.needs.extents[column].len as i64);
            form.step(column) == std::mem::replace(&mut step, next)
        })
    }

    /// Whether each row goes on where the one before ends.
    fn continues(self, form: usize) -> bool {
        let end = self.lanes.steps[form].checked_mul(self.lanes.len as i64);
        self.rows.is_none_or(|rows| Some(rows.steps[form]) == end)
    }

    /// Whether it is the same in all lanes of a run.
    pub fn is_steady(self, operand: Operand) -> bool {
        operand.all_forms(&mut |it| {
            self.lanes.steps[it] == 0 && self.is_even(it) && self.continues(it)
        })
    }

    /// Whether every row of every run has all the lanes.
    fn has_whole_rows(self) -> bool {
        self.lanes.len <= RUN
            && (self.rows.is_some() || !self.needs.splits_rows)
            && self
                .lanes
                .columns
                .iter()
                .all(|&it| !self.needs.extents[it].is_cut)
    }

    /// Whether a position depends on the lane in its row, and on nothing else.
    fn is_fixed(self, position: &Position) -> bool {
        let stays = |form: &Form, it: &Extent| {
            self.lanes.columns.contains(&it.column)
                || it.len == 1 && !it.is_cut
                || form.step(it.column) == 0
        };
        self.has_whole_rows()
            && Operand::Position(position).all_forms(&mut |form| {
                let form = &self.needs.forms[form];
                form.origin.is_none() && self.needs.extents.iter().all(|it| stays(form, it))
            })
    }

    fn row(&self) -> Points<'_> {
        Points {
            forms: self.needs.forms,
            axes: self
                .lanes
                .columns
                .iter()
                .map(|&it| (it, self.needs.extents[it].len))
                .collect(),
        }
    }

    /// Hands over the rows of an element in a run of so many lanes, if they are alike in all runs.
    fn with_rows<T>(
        self,
        element: &Element,
        run: usize,
        then: impl FnOnce(Rows, Isa) -> Option<T>,
    ) -> Option<T> {
        let isa = self
            .needs
            .isa
            .filter(|_| element.dtype.quantization().is_none())?;
        let is_steady = |it: &&Guard| self.is_steady(Operand::Position(&it.position));
        let moving = || element.guards.iter().filter(|it| !is_steady(it));
        let form = element.form;
        // At the edge, a block has fewer lanes, and the rows of a local then have gaps between them.
        let is_one_line = self.continues(form) && (self.rows.is_none() || self.has_whole_rows());
        if moving().next().is_none() && self.is_even(form) && is_one_line {
            let (step, count) = (self.lanes.steps[form], run);
            return then(
                Rows {
                    first: &[Some(0)],
                    step,
                    count,
                },
                isa,
            );
        }
        (self.has_whole_rows() && moving().all(|it| self.is_fixed(&it.position))).then_some(())?;
        let (step, count) = self
            .rows
            .map_or((0, 1), |it| (it.steps[form], run / self.lanes.len));
        then(
            Rows {
                first: &self.row().offsets(form, moving())?,
                step,
                count,
            },
            isa,
        )
    }

    /// Roughly the cycles per lane with a pattern, if that is quicker than without.
    fn patterned_cost(self, operand: Operand, plain: f32) -> Option<f32> {
        let cost = match operand {
            _ if plain <= CHEAP => return None,
            Operand::Element(element, how) => {
                let cost = self.with_rows(element, LONGEST_RUN, |rows, isa| {
                    Offsets::cost(rows, how?, element.dtype, isa)
                })?;
                cost + self.far_rows(element.form) / self.lanes.len as f32
            }
            Operand::Position(position) => {
                let suits = self.lanes.len < ramp::LEAST_ROW || plain.is_infinite();
                (self.needs.isa.is_some() && suits && self.is_fixed(position)).then_some(CHEAP)?
            }
        };
        Some(cost).filter(|&it| it < plain)
    }

    fn takes_pattern(self, operand: Operand) -> bool {
        self.patterned_cost(operand, self.plain_cost(operand))
            .is_some()
    }

    /// An element's pattern for runs of so many lanes, if it should have one.
    pub fn pattern(self, element: &Element, how: Option<Move>, run: usize) -> Option<Pattern> {
        self.takes_pattern(Operand::Element(element, how))
            .then_some(())?;
        let offsets = self.with_rows(element, run, |rows, isa| {
            Offsets::new(rows, how?, element.dtype, isa)
        });
        let is_steady =
            |&it: &usize| self.is_steady(Operand::Position(&element.guards[it].position));
        Some(Pattern {
            offsets: offsets.expect("what has a cost has offsets"),
            steady: (0..element.guards.len()).filter(is_steady).collect(),
        })
    }

    /// The same for a position: its value in each lane.
    pub fn table(self, position: &Position) -> Option<Box<[i64]>> {
        self.takes_pattern(Operand::Position(position))
            .then_some(())?;
        let row = self
            .row()
            .positions(position)
            .expect("a fixed position reads no tensor");
        // Like a register, it has room for the group that a compiled recurrence reads past its last lane.
        Some(row.into_iter().cycle().take(RUN + WIDTH).collect())
    }

    /// What each row costs more for touching a cache line that nothing has asked for.
    fn far_rows(self, form: usize) -> f32 {
        let is_far = |rows: &LoopAxis| rows.steps[form].unsigned_abs() > RUN as u64;
        if self.rows.is_some_and(is_far) && !self.continues(form) {
            4.0
        } else {
            0.0
        }
    }

    /// Whether a position keeps its step for so many lanes that those are best copied as one stretch.
    fn has_long_pieces(self, position: &Position) -> bool {
        position.terms.iter().all(|(_, computed)| match computed {
            Computed::Lookup(element) => self.is_steady(Operand::Element(element, None)),
            Computed::Quotient(inner, by) | Computed::Remainder(inner, by) => {
                self.has_long_pieces(inner)
                    && self.lanes.steps[inner.form].unsigned_abs() <= by.unsigned_abs() / LONG_PIECE
            }
        })
    }

    /// Roughly the cycles per lane to find an operand by its strides. That cannot be done if it is uneven in a cell.
    fn plain_cost(self, operand: Operand) -> f32 {
        let of_stride = |stride: i64| match stride {
            0 | 1 => 0.0,
            -1..=4 => 0.6,
            _ if stride.unsigned_abs() < WIDTH as u64 => 1.0,
            _ => 2.0,
        };
        let (mut per_lane, mut per_row) = (0.0, 0.0);
        if let Operand::Element(element, _) = operand {
            for guard in &element.guards {
                per_lane +=
                    of_stride(self.lanes.steps[guard.position.form].wrapping_mul(guard.stride));
            }
        }
        let has_long_pieces = matches!(operand, Operand::Element(element, _) if element.guards.iter().all(|it| self.has_long_pieces(&it.position)));
        let is_one_line = operand.all_forms(&mut |it| self.continues(it));
        let is_even = operand.all_forms(&mut |form| {
            let (purpose, step) = (self.needs.forms[form].purpose, self.lanes.steps[form]);
            per_lane += match (purpose, step) {
                (_, 0) | (Purpose::Result, _) => 0.0,
                (Purpose::Address, _) => of_stride(step),
                (Purpose::Position, _) => 0.1,
                (Purpose::Indirect, _) if self.needs.forms[form].origin.is_some() => {
                    1.5 + of_stride(step)
                }
                (Purpose::Indirect, _) if has_long_pieces => 0.1,
                (Purpose::Indirect, _) => 1.5,
            };
            let row_step = self.rows.filter(|_| !is_one_line).map(|it| it.steps[form]);
            match (purpose, row_step) {
                (_, None) => {}
                // The rows are copied.
                (Purpose::Address, _) if !self.continues(form) => {
                    per_row += 2.0 + self.far_rows(form);
                    per_lane += 0.1;
                }
                (Purpose::Position, Some(0))
                    if step != 0 && matches!(operand, Operand::Position(_)) =>
                {
                    per_lane += 0.15
                }
                (_, Some(0)) => {}
                (Purpose::Position, _) if step != 0 => per_row += 15.0,
                (Purpose::Indirect, _) => per_row += if step == 0 { 1.5 } else { 100.0 },
                _ => {}
            }
            self.is_even(form)
        });
        match is_even {
            true => per_lane + per_row / self.lanes.len.clamp(1, RUN) as f32,
            false => f32::INFINITY,
        }
    }

    /// Roughly the cycles per point, apart from the formula's own work. It is infinite if the lanes cannot run so.
    pub fn cost(self) -> f32 {
        let Needs {
            operands,
            folds,
            overhead,
            ..
        } = self.needs;
        let Self { lanes, rows, .. } = self;
        let of_operand = |&operand: &Operand| {
            let plain = self.plain_cost(operand);
            self.patterned_cost(operand, plain).unwrap_or(plain)
        };
        let per_row = match rows {
            Some(rows) if rows.is_serial == lanes.is_serial || folds.is_none() => 0.0,
            Some(_) if !lanes.is_serial && lanes.len < SHORT_ROW => 0.2 * lanes.len as f32,
            Some(_) if lanes.len <= 4 => 2.0,
            Some(_) if lanes.is_serial && *folds == Some(DType::F32) => 4.0,
            Some(_) => 10.0,
            None => 0.0,
        };
        let len = lanes.len.clamp(1, RUN);
        let total = len * rows.map_or(1, |rows| rows.len.clamp(1, RUN / len));
        let padding = if total < WIDTH { 2.0 } else { 1.0 };
        let moving: f32 = operands.iter().map(of_operand).sum();
        let is_plain =
            |it: &Operand| matches!(it, Operand::Element(element, _) if element.guards.is_empty());
        let goes_straight = rows.is_none()
            && folds.is_none()
            && moving == 0.0
            && len >= WIDTH
            && operands.iter().all(is_plain);
        let per_run = match goes_straight {
            true => overhead + 3.0 * operands.len() as f32,
            false => {
                (overhead + 15.0 + 20.0 * self.needs.forms.len() as f32) * padding
                    + if lanes.is_serial { 40.0 } else { 0.0 }
            }
        };
        moving + per_row / len as f32 + per_run / total as f32
    }
}
