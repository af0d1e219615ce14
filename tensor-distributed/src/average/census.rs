//! What the ranks have for each parameter. All get the same answer, and so make the same exchanges.

use super::overlap::Early;
use crate::engine::Processes;
use indicial::__private::hooks::StoredGradient;

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// No rank has a gradient.
    Unused,
    Dense,
    /// All gradients are row-sparse, with at most this many rows.
    Rows {
        most: usize,
    },
    /// Some are dense and some row-sparse.
    Mixed,
}

pub struct Tally {
    pub usage: Usage,
    /// Whether some rank's gradient is not what it sent during the backward pass.
    pub is_outdated: bool,
    /// When the gradient was complete on the rank that had it last, counted in arrivals at any leaf.
    pub completed_at: usize,
}

pub struct Census(Vec<Tally>);

impl Census {
    pub fn take(processes: &Processes, own: &[Option<StoredGradient>], early: &[Early]) -> Self {
        let entries = own.iter().zip(early).flat_map(|(own, early)| {
            let rows = match own {
                Some(StoredGradient::Rows { rows, .. }) => rows.len() as i64,
                _ => -1,
            };
            [
                matches!(own, Some(StoredGradient::Dense(_))).into(),
                rows,
                (!early.has_sent(own.as_ref())).into(),
                early.completed_at as i64,
            ]
        });
        let greatest = processes.greatest(&entries.collect::<Vec<_>>());
        let tally = |&[is_dense, rows, is_outdated, completed_at]: &[i64; 4]| Tally {
            usage: match (is_dense == 1, usize::try_from(rows)) {
                (false, Err(_)) => Usage::Unused,
                (true, Err(_)) => Usage::Dense,
                (false, Ok(most)) => Usage::Rows { most },
                (true, Ok(_)) => Usage::Mixed,
            },
            is_outdated: is_outdated == 1,
            completed_at: completed_at as usize,
        };
        Self(greatest.as_chunks().0.iter().map(tally).collect())
    }

    /// One for each parameter.
    pub fn tallies(&self) -> &[Tally] {
        &self.0
    }
}
