//! Chooses the loops of a pass: which indices merge, which one the vectors run along, and the order of
//! the rest.

use super::{
    RUN,
    address::{Counter, Cursor, Purpose},
};
use crate::cpu::simd::WIDTH;
use smallvec::SmallVec;

/// Indices that one loop walks as if they were one.
#[derive(Clone)]
pub struct Axis {
    /// Positions in the pass's indices, innermost first.
    pub members: SmallVec<[usize; 4]>,
    pub steps: Cursor,
    pub is_serial: bool,
    len: usize,
}

/// What is known of one index of the pass.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Its positions in a full block.
    pub len: usize,
    pub is_cut: bool,
    pub is_serial: bool,
}

/// The axes, innermost first. The first is the one that the vectors run along.
pub fn arrange(counters: &[Counter], extents: &[Extent]) -> SmallVec<[Axis; 4]> {
    let mut axes: SmallVec<[Axis; 4]> = SmallVec::new();
    for (index, extent) in extents.iter().enumerate().rev().filter(|(_, extent)| extent.len != 1) {
        let steps = counters.iter().map(|counter| counter.steps[index].0).collect();
        axes.push(Axis { members: [index][..].into(), steps, is_serial: extent.is_serial, len: extent.len });
    }
    while let Some((inner, outer)) = mergeable(&axes, extents) {
        let (members, len) = (axes[outer].members.clone(), axes[outer].len);
        axes[inner].members.extend(members);
        axes[inner].len = axes[inner].len.saturating_mul(len);
        axes.remove(outer);
    }
    if axes.len() > 1 {
        axes.sort_by_key(|axis| axis.shortest_stride(counters));
        let cheapest =
            (0..axes.len()).min_by(|&a, &b| axes[a].cost(counters).total_cmp(&axes[b].cost(counters)));
        axes[..=cheapest.unwrap_or(0)].rotate_right(1);
    } else if axes.is_empty() {
        axes.push(Axis {
            members: SmallVec::new(),
            steps: Cursor::from_elem(0, counters.len()),
            is_serial: false,
            len: 1,
        });
    }
    axes
}

fn mergeable(axes: &[Axis], extents: &[Extent]) -> Option<(usize, usize)> {
    let continues = |inner: &Axis, outer: &Axis| {
        inner.is_serial == outer.is_serial
            && inner.members.iter().all(|&index| !extents[index].is_cut)
            && inner
                .steps
                .iter()
                .zip(&outer.steps)
                .all(|(step, next)| step.checked_mul(inner.len as i64) == Some(*next))
    };
    let mut pairs = (0..axes.len()).flat_map(|inner| (0..axes.len()).map(move |outer| (inner, outer)));
    pairs.find(|&(inner, outer)| inner != outer && continues(&axes[inner], &axes[outer]))
}

impl Axis {
    fn strides<'a>(&'a self, counters: &'a [Counter]) -> impl Iterator<Item = i64> {
        counters
            .iter()
            .zip(&self.steps)
            .filter(|(counter, _)| counter.purpose == Purpose::Address)
            .map(|(_, &step)| step)
    }

    fn shortest_stride(&self, counters: &[Counter]) -> u64 {
        self.strides(counters).map(i64::unsigned_abs).filter(|&stride| stride != 0).min().unwrap_or(u64::MAX)
    }

    /// Whether some operand touches a new cache line in every lane.
    pub fn is_scattered(&self, counters: &[Counter]) -> bool {
        self.strides(counters).any(|stride| stride.unsigned_abs() >= WIDTH as u64)
    }

    /// Roughly the cycles per point if the vectors run along this axis.
    fn cost(&self, counters: &[Counter]) -> f32 {
        let per_lane =
            counters.iter().zip(&self.steps).map(|(counter, &step)| match (counter.purpose, step) {
                (_, 0) | (Purpose::Result, _) | (Purpose::Address, 1) => 0.0,
                (Purpose::Address, _) if step.unsigned_abs() < WIDTH as u64 => 1.0,
                (Purpose::Address, _) => 2.0,
                (Purpose::Position, _) => 0.1,
                (Purpose::Indirect, _) => 10.0,
            });
        let padding = if self.len < WIDTH { 2.0 } else { 1.0 };
        let per_run =
            (20.0 + 10.0 * counters.len() as f32) * padding + if self.is_serial { 20.0 } else { 0.0 };
        per_lane.sum::<f32>() + per_run / self.len.clamp(1, RUN) as f32
    }
}
