//! The meaning of a NumPy range. The `s!` macro finds a slice's type from it, and the run time its view.

/// A boundary between two positions of an axis.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    FromStart(usize),
    FromEnd(usize),
}

impl Edge {
    /// The edge before a position, or after it. A negative position counts from the end.
    fn of(position: i64, is_after: bool) -> Self {
        let distance = usize::try_from(position.unsigned_abs()).unwrap_or(usize::MAX);
        match position < 0 {
            true => Self::FromEnd(distance - usize::from(is_after)),
            false => Self::FromStart(distance.saturating_add(is_after.into())),
        }
    }

    /// The number of positions before the edge, if an axis of this size has it.
    pub fn within(self, size: usize) -> Option<usize> {
        match self {
            Self::FromStart(distance) => (distance <= size).then_some(distance),
            Self::FromEnd(distance) => size.checked_sub(distance),
        }
    }
}

/// The lower and upper edge of a range. A negative step walks down from the upper one.
pub fn interval(start: Option<i64>, end: Option<i64>, is_inclusive: bool, step: i64) -> [Edge; 2] {
    let falls = step < 0;
    let (start, end) = (
        start.map(|at| Edge::of(at, falls)),
        end.map(|at| Edge::of(at, falls != is_inclusive)),
    );
    let (low, high) = if falls { (end, start) } else { (start, end) };
    [
        low.unwrap_or(Edge::FromStart(0)),
        high.unwrap_or(Edge::FromEnd(0)),
    ]
}
