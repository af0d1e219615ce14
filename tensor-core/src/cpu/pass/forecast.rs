//! Guesses where a pass reads and writes next, from where it just did.
//!
//! The hardware stops fetching ahead at the end of each page and of each row of a block, and a store that misses
//! the cache holds up all those behind it.

use super::RUN;
use crate::cpu::simd::Ahead;

/// Smaller tensors are likely to be in cache already.
pub const LEAST_POINTS: usize = 1 << 17;
/// The most runs to look ahead, since a block may have few.
const MOST_RUNS: usize = 4;

pub struct Forecast {
    last: Ahead,
    len: usize,
}

impl Forecast {
    pub const START: Self = Self { last: [std::ptr::null(); 2], len: 0 };

    /// What to prefetch during a run of `len` lanes at `now`.
    #[inline(always)]
    pub fn after(&mut self, now: Ahead, len: usize) -> Ahead {
        let runs = if len * MOST_RUNS <= RUN { MOST_RUNS } else { 1 };
        let guess = |now: *const f32, last: *const f32| {
            if last.is_null() || last.wrapping_add(self.len) == now {
                now.wrapping_add(RUN)
            } else {
                now.wrapping_byte_add(now.addr().wrapping_sub(last.addr()).wrapping_mul(runs))
            }
        };
        let next = [guess(now[0], self.last[0]), guess(now[1], self.last[1])];
        *self = Self { last: now, len };
        next
    }
}
