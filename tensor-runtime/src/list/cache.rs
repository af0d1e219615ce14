//! The launch lists of one plan.

use super::{BriefList, LaunchList};
use crate::{Array, Device, Result};
use indicial_ir::{Scalar, plan::Plan};
use std::{
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

/// Most call sites see few layouts. Their lists are kept for good, so that finding one takes no lock.
const FIRST: usize = 4;
/// Of the later ones, as of a tensor that grows, this many are kept.
const LATER: usize = 64;

pub struct ListCache {
    first: [OnceLock<Arc<LaunchList>>; FIRST],
    /// Each with the digest of the call that it was made for.
    later: Mutex<Vec<(u64, Arc<LaunchList>)>>,
    /// The caller's numbers that decide sizes.
    sizing: Vec<usize>,
}

pub enum Found<'a> {
    First(&'a Arc<LaunchList>),
    Later(Arc<LaunchList>),
}

impl Found<'_> {
    pub fn brief(&self) -> Option<BriefList> {
        match self {
            Self::First(list) => BriefList::of(list),
            Self::Later(list) => BriefList::of(list),
        }
    }
}

impl Deref for Found<'_> {
    type Target = LaunchList;

    #[inline(always)]
    fn deref(&self) -> &LaunchList {
        match self {
            Self::First(list) => list,
            Self::Later(list) => list,
        }
    }
}

type Bind<'a> = &'a dyn Fn() -> Result<LaunchList>;

impl ListCache {
    pub fn new(plan: &Plan) -> Self {
        Self {
            first: Default::default(),
            later: Mutex::default(),
            sizing: plan.rules.numbers(),
        }
    }

    /// A list that serves the call, which `bind` makes if there is none.
    #[inline(always)]
    pub fn find<'a>(
        &'a self,
        device: Device,
        operands: &[&Array],
        numbers: &[Scalar],
        bind: Bind,
    ) -> Result<Found<'a>> {
        match self
            .first
            .iter()
            .map_while(OnceLock::get)
            .find(|list| list.serves(device, operands, numbers))
        {
            Some(list) => Ok(Found::First(list)),
            None => self.find_later(device, operands, numbers, bind),
        }
    }

    fn find_later(
        &self,
        device: Device,
        operands: &[&Array],
        numbers: &[Scalar],
        bind: Bind,
    ) -> Result<Found<'_>> {
        let digest = self.digest(operands, numbers);
        let serves = |(known, list): &&(u64, Arc<LaunchList>)| {
            *known == digest && list.serves(device, operands, numbers)
        };
        if let Some((_, list)) = self.later().iter().find(serves) {
            return Ok(Found::Later(list.clone()));
        }
        let mut unplaced = Some(bind()?);
        for slot in &self.first {
            let list = slot.get_or_init(|| unplaced.take().expect("it is placed once").into());
            if unplaced.is_none() {
                return Ok(Found::First(list));
            }
        }
        let list = Arc::new(unplaced.expect("no slot took it"));
        let mut later = self.later();
        if later.len() == LATER {
            // Dropping the oldest would miss every time on a cycle of layouts that is a little too long.
            let victim = digest ^ Arc::as_ptr(&list).addr() as u64;
            later.swap_remove(mixed(victim, 0) as usize % LATER);
        }
        later.push((digest, list.clone()));
        Ok(Found::Later(list))
    }

    fn later(&self) -> MutexGuard<'_, Vec<(u64, Arc<LaunchList>)>> {
        self.later.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn digest(&self, operands: &[&Array], numbers: &[Scalar]) -> u64 {
        let sizes = operands
            .iter()
            .flat_map(|operand| operand.layout.sizes())
            .map(|&size| size as u64);
        sizes
            .chain(
                self.sizing
                    .iter()
                    .map(|&slot| numbers[slot].to_i64() as u64),
            )
            .fold(0, mixed)
    }
}

fn mixed(digest: u64, word: u64) -> u64 {
    (digest ^ word)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(26)
}
