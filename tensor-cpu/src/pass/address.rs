//! Finds the elements of an access in a run of lanes, which has one row or several.
//!
//! The guards that vary from row to row give a list of positions. Those that vary along a row give a few pieces with a
//! stride each, or else another list. Every position is tested, so no element outside a tensor is touched.

use super::{
    line::{Line, Lists, Piece},
    memory::Base,
    ramp::{Ramp, Shape},
    span::{Operand, Pattern},
};
use crate::simd::{
    Isa, positions,
    sheet::{self, Listing, Mover, Sheet},
};
use indicial_runtime::bind::{Element, Guard, Position};
use smallvec::SmallVec;
use std::ops::Range;

/// The value of each form, or its change along one loop.
pub type Cursor = SmallVec<[i64; 12]>;

/// The lanes that are being worked on.
///
/// Its unsafe methods need the run to lie in the block that the cursor and the bases belong to, lanes with room for it in
/// the element's compute type, a mover for the element's type, and [as many lists](Lists::for_element) as they use.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    /// Each form at the first lane, and its change per lane and per row.
    pub cursor: &'a [i64],
    pub steps: &'a [i64],
    pub row_steps: &'a [i64],
    /// The rows between the cursor and the first of the run.
    pub skipped: i64,
    pub shape: Shape,
    pub bases: &'a [Base],
    pub isa: Isa,
}

/// Lanes of each row whose elements are evenly spaced.
struct Stretch {
    lanes: Range<usize>,
    offset: i64,
    stride: i64,
}

type Guards<'a> = SmallVec<[&'a Guard; 4]>;

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn start(self, form: usize) -> i64 {
        self.cursor[form].wrapping_add(self.row_steps[form].wrapping_mul(self.skipped))
    }

    fn across(self) -> Line<'a> {
        Line {
            run: self,
            steps: self.steps,
            len: self.shape.len,
        }
    }

    fn down(self) -> Line<'a> {
        Line {
            run: self,
            steps: self.row_steps,
            len: self.shape.rows,
        }
    }

    fn row(self, row: usize) -> Self {
        Self {
            skipped: self.skipped + row as i64,
            shape: Shape::line(self.shape.len),
            ..self
        }
    }

    pub fn keeps_position(self, position: &Position) -> bool {
        self.across().keeps_position(position) && self.down().keeps_position(position)
    }

    pub fn keeps_element(self, element: &Element) -> bool {
        self.across().keeps_element(element) && self.down().keeps_element(element)
    }

    /// The run as one row, if each row of the operand goes on where the one before ends.
    fn flattened(self, operand: Operand) -> Option<Self> {
        let len = self.shape.len as i64;
        let continues =
            &mut |form: usize| self.steps[form].wrapping_mul(len) == self.row_steps[form];
        (self.shape.rows > 1 && operand.all_forms(continues)).then(|| Self {
            shape: Shape::line(self.shape.total()),
            ..self
        })
    }

    /// Where the offsets of an element's pattern count from. `None` if the whole run is out of range.
    #[inline]
    pub unsafe fn origin(self, element: &Element, pattern: &Pattern) -> Option<*mut u8> {
        let mut offset = self.start(element.form);
        for guard in pattern.steady.iter().map(|&it| &element.guards[it]) {
            // SAFETY: see the type.
            let position = unsafe { self.across().first(&guard.position) };
            (0..guard.size).contains(&position).then_some(())?;
            offset = offset.wrapping_add(position.wrapping_mul(guard.stride));
        }
        Some(self.bases[element.form].pointer(offset))
    }

    /// The first position and its two steps, if those are even.
    unsafe fn even(self, position: &Position) -> Option<[i64; 3]> {
        let is_even = self.across().keeps_terms(position) && self.down().keeps_terms(position);
        // SAFETY: see the type.
        let first = is_even.then(|| unsafe { self.across().first(position) })?;
        Some([
            first,
            self.steps[position.form],
            self.row_steps[position.form],
        ])
    }

    pub unsafe fn ramp(self, position: &Position) -> Option<Ramp> {
        // SAFETY: see the type.
        Ramp::new(unsafe { self.even(position)? }, self.shape)
    }

    /// The position of each lane: in a tensor if they `may_stay` there, and else in `lanes`.
    pub unsafe fn positions(
        self,
        position: &Position,
        lanes: *mut i64,
        may_stay: bool,
        lists: Lists,
    ) -> *const i64 {
        let Shape { len, rows } = self.shape;
        // SAFETY: see the type.
        unsafe {
            if let Some(line) = self.flattened(Operand::Position(position)) {
                return line.positions(position, lanes, may_stay, lists);
            }
            if let Some(parts) = self.even(position) {
                positions::ramp(
                    self.isa,
                    std::slice::from_raw_parts_mut(lanes, len * rows),
                    len,
                    parts,
                );
                return lanes;
            }
            for row in 0..rows {
                let found = self.row(row).across().positions(position, lists).as_ptr();
                if may_stay && rows == 1 && found != lists.0 {
                    return found;
                }
                found.copy_to(lanes.add(row * len), len);
            }
        }
        lanes
    }

    /// The elements, with zeros for those out of range: in the tensor if they `may_stay` there, and else in `lanes`.
    pub unsafe fn load(
        self,
        element: &Element,
        loader: Mover,
        lanes: *mut u8,
        may_stay: bool,
        lists: Lists,
    ) -> *const u8 {
        if let Some(line) = self.flattened(Operand::Element(element, None)) {
            // SAFETY: see the type.
            return unsafe { line.load(element, loader, lanes, may_stay, lists) };
        }
        let Shape { len, rows } = self.shape;
        let (mut start, dtype) = (lanes, element.dtype);
        // SAFETY: see the type.
        let mut load = |sheet: Option<Sheet>, rows_at: *mut u8, total: usize| unsafe {
            match sheet {
                None => rows_at.write_bytes(0, total * dtype.compute().size()),
                Some(Sheet {
                    tensor,
                    stride: 1,
                    listing: None,
                    row_stride,
                    len: own,
                    rows: count,
                    ..
                }) if may_stay
                    && dtype == dtype.compute()
                    && (own, count) == (len, rows)
                    && (rows == 1 || row_stride == len as isize) =>
                {
                    start = tensor
                }
                Some(sheet) => match dtype.quantization() {
                    Some(format) => sheet::decode(&sheet, format, self.isa),
                    None => loader(&sheet),
                },
            }
        };
        // SAFETY: see the type.
        unsafe { self.sheets(element, lanes, lists, &mut load) };
        start
    }

    /// Stores or adds the lanes that are in range.
    pub unsafe fn write(self, element: &Element, mover: Mover, lanes: *mut u8, lists: Lists) {
        // SAFETY: see the type.
        unsafe {
            if let Some(line) = self.flattened(Operand::Element(element, None)) {
                return line.write(element, mover, lanes, lists);
            }
            self.sheets(element, lanes, lists, &mut |sheet, _, _| {
                sheet.iter().for_each(|it| mover(it))
            })
        };
    }

    /// Hands over sheets that cover the elements in range. If they leave gaps that no listing shows, `None` comes first,
    /// with the start and the number of the lanes that the gaps are among.
    unsafe fn sheets(
        self,
        element: &Element,
        lanes: *mut u8,
        lists: Lists,
        visit: &mut impl FnMut(Option<Sheet>, *mut u8, usize),
    ) {
        let (Shape { len, rows }, form) = (self.shape, element.form);
        let (across, down) = (self.across(), self.down());
        let lane = |lane: usize| lanes.wrapping_add(lane * element.dtype.compute().size());
        let mut offset = self.start(form);
        let (mut by_row, mut by_lane) = (Guards::new(), Guards::new());
        // SAFETY: see the type.
        unsafe {
            for guard in &element.guards {
                match [across, down].map(|line| line.keeps_position(&guard.position)) {
                    [true, true] => match across.first(&guard.position) {
                        position if (0..guard.size).contains(&position) => {
                            offset = offset.wrapping_add(position.wrapping_mul(guard.stride))
                        }
                        _ => return visit(None, lanes, len * rows),
                    },
                    [true, false] => by_row.push(guard),
                    [false, true] => by_lane.push(guard),
                    [false, false] => {
                        return (0..rows).for_each(|row| {
                            self.row(row).sheets(element, lane(row * len), lists, visit)
                        });
                    }
                }
            }
            let base = self.bases[form];
            let listing = (!by_row.is_empty()).then(|| listing(down, &by_row, &mut offset, lists));
            let whole = Sheet {
                tensor: base.pointer(offset),
                buffer: base.buffer,
                stride: self.steps[form] as isize,
                row_stride: self.row_steps[form] as isize,
                listing,
                lanes,
                pitch: len,
                len,
                rows,
            };
            if by_lane.is_empty() {
                return visit(Some(whole), lanes, 0);
            }
            if by_lane
                .iter()
                .all(|guard| across.has_long_pieces(&guard.position))
            {
                let stretches = stretches(across, &by_lane, self.steps[form]);
                if stretches.iter().map(|it| it.lanes.len()).sum::<usize>() < len {
                    visit(None, lanes, len * rows);
                }
                for stretch in stretches {
                    let sheet = Sheet {
                        tensor: base.pointer(offset.wrapping_add(stretch.offset)),
                        stride: stretch.stride as isize,
                        lanes: lane(stretch.lanes.start),
                        len: stretch.lanes.len(),
                        ..whole
                    };
                    visit(Some(sheet), lanes, 0);
                }
                return;
            }
            // Each row is a gather of its own: a sheet whose rows are single elements.
            let gather = Some(self::listing(across, &by_lane, &mut offset, lists.rest()));
            for row in 0..rows {
                let mut offset = offset.wrapping_add(self.row_steps[form].wrapping_mul(row as i64));
                if let Some(Listing {
                    positions,
                    size,
                    stride,
                }) = listing
                {
                    let position = positions.add(row).read();
                    if position as u64 >= size {
                        visit(None, lane(row * len), len);
                        continue;
                    }
                    offset = offset.wrapping_add(position.wrapping_mul(stride as i64));
                }
                let sheet = Sheet {
                    tensor: base.pointer(offset),
                    buffer: base.buffer,
                    stride: 1,
                    row_stride: whole.stride,
                    listing: gather,
                    lanes: lane(row * len),
                    pitch: 1,
                    len: 1,
                    rows: len,
                };
                visit(Some(sheet), lanes, 0);
            }
        }
    }
}

/// One list for all the guards along a line, which stays in a tensor or in the first of the lists. Its positions count
/// from `offset`, which it may move.
///
/// # Safety
/// That of [`Run`].
unsafe fn listing(line: Line, guards: &[&Guard], offset: &mut i64, lists: Lists) -> Listing {
    // SAFETY: the caller's promise.
    unsafe {
        if let [
            Guard {
                position,
                size,
                stride,
            },
        ] = guards
        {
            let positions = line.positions(position, lists).as_ptr();
            return Listing {
                positions,
                size: *size as u64,
                stride: *stride as isize,
            };
        }
        lists.first(line.len).fill(0);
        for Guard {
            position,
            size,
            stride,
        } in guards
        {
            let positions = line.positions(position, lists.rest());
            positions::add_axis(
                line.run.isa,
                lists.first(line.len),
                positions,
                *size,
                *stride,
            );
            *offset = offset.wrapping_add((size - 1).wrapping_mul(*stride).min(0));
        }
    }
    Listing {
        positions: lists.0,
        size: i64::MAX as u64,
        stride: 1,
    }
}

/// The lanes that all the guards let through, given the stride that the other axes add.
///
/// # Safety
/// That of [`Run`], and each guard must have long pieces.
unsafe fn stretches(line: Line, guards: &[&Guard], stride: i64) -> SmallVec<[Stretch; 4]> {
    let (mut all, mut start) = (SmallVec::new(), 0);
    while start < line.len {
        let (mut offset, mut step) = (stride.wrapping_mul(start as i64), stride);
        let (mut len, mut from, mut to) = (line.len - start, 0, line.len);
        for guard in guards {
            // SAFETY: the caller's promise.
            let piece = unsafe { line.piece(&guard.position, start) };
            let [enters, leaves] = crossings(piece, guard.size);
            (len, from, to) = (len.min(piece.len), from.max(enters), to.min(leaves));
            offset = offset.wrapping_add(piece.first.wrapping_mul(guard.stride));
            step = step.wrapping_add(piece.step.wrapping_mul(guard.stride));
        }
        if from < to.min(len) {
            all.push(Stretch {
                lanes: start + from..start + to.min(len),
                offset: offset.wrapping_add(step.wrapping_mul(from as i64)),
                stride: step,
            });
        }
        start += len;
    }
    all
}

/// The points of a piece at which it enters and leaves `0..size`.
fn crossings(Piece { first, step, len }: Piece, size: i64) -> [usize; 2] {
    // Mirror a falling position, so that it rises from `distance` past the near end.
    let distance = if step < 0 {
        i128::from(size) - 1 - i128::from(first)
    } else {
        first.into()
    };
    let pace = i128::from(step).abs();
    [0, size.into()].map(|limit: i128| {
        let points = match pace {
            0 if distance < limit => len as i128,
            0 | 1 => limit - distance,
            _ => (limit - distance + pace - 1).div_euclid(pace),
        };
        points.clamp(0, len as i128) as usize
    })
}
