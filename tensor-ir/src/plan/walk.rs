//! A stream as one kernel.

use super::Pass;
use crate::IndexId;

/// Blocks of threads each take some rows of a plane and walk along them, a tile at a time.
///
/// The passes hand each other values through tensors that never get memory. `P` is what describes a pass.
#[derive(Clone, Debug)]
pub struct Walk<P = Pass> {
    pub batch: Vec<IndexId>,
    /// The indices of the rows. Rows share all that is read with a feature and along the way.
    pub own: Vec<IndexId>,
    pub along: IndexId,
    /// Each folds over a feature, its one serial index. No input varies both along the way and with the row.
    pub scores: Vec<P>,
    /// Stores what the totals need of each point, from the scores and from memory.
    pub map: P,
    pub totals: Vec<Total<P>>,
    pub mask: Option<WalkMask>,
}

/// A fold along the way. The pass has one sink, and without a feature it only reads a value of the map.
#[derive(Clone, Debug)]
pub struct Total<P = Pass> {
    pub pass: P,
    pub feature: Option<IndexId>,
    pub kind: TotalKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TotalKind {
    Plain,
    /// A maximum that is kept finite. The map reads it while it still grows.
    Shift,
    /// A sum that is multiplied by `exp(old - new)` whenever the shift with this number grows.
    Scaled(usize),
    /// The first position of the extreme that the fold finds. A NaN is the extreme.
    Position,
}

/// Points add nothing to any total where two of the map's sinks are `!holds` and true.
#[derive(Clone, Copy, Debug, Hash)]
pub struct WalkMask {
    pub condition: usize,
    pub holds: bool,
    /// It is the same at every point.
    pub applies: usize,
}

impl<P> Walk<P> {
    pub fn passes(&self) -> impl Iterator<Item = &P> {
        let totals = self.totals.iter().map(|it| &it.pass);
        self.scores.iter().chain([&self.map]).chain(totals)
    }

    pub(super) fn convert<Q>(&self, mut convert: impl FnMut(&P) -> Q) -> Walk<Q> {
        Walk {
            batch: self.batch.clone(),
            own: self.own.clone(),
            along: self.along,
            scores: self.scores.iter().map(&mut convert).collect(),
            map: convert(&self.map),
            totals: (self.totals.iter())
                .map(|it| Total {
                    pass: convert(&it.pass),
                    feature: it.feature,
                    kind: it.kind,
                })
                .collect(),
            mask: self.mask,
        }
    }
}
