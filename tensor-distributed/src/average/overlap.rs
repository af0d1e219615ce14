//! Starts the buckets of a GPU while the backward pass goes on.
//!
//! It expects each step to be like the one before: a gradient is taken for complete when as many terms have reached it
//! as then. Every rank starts all scheduled buckets, in one order, whatever its own graph is. A wrong guess shows in the
//! census, and that gradient is sent again.

use super::{
    buckets::{self, Bucket, Item},
    census::{Census, Usage},
    parameters::Parameter,
};
use crate::engine::Nccl;
use indicial::{
    __private::hooks::{StoredGradient, observing},
    Gradients, Result,
};
use indicial_runtime::Array;
use std::{cell::RefCell, collections::HashMap, rc::Rc};

/// More schedules than this mean that the model keeps changing.
const MOST_SCHEDULES: usize = 16;

#[derive(Default)]
pub struct Schedule {
    /// The same on all ranks.
    buckets: Vec<Bucket>,
    /// How many terms each parameter's gradient had on this rank.
    arrivals: Vec<usize>,
}

/// The schedule of each model, by the fingerprint of its parameters.
#[derive(Default)]
pub struct Schedules(RefCell<HashMap<u64, Schedule>>);

impl Schedules {
    pub fn take(&self, model: u64) -> Schedule {
        self.0.borrow_mut().remove(&model).unwrap_or_default()
    }

    pub fn keep(&self, model: u64, schedule: Schedule) {
        let mut schedules = self.0.borrow_mut();
        if schedules.len() == MOST_SCHEDULES {
            schedules.clear();
        }
        schedules.insert(model, schedule);
    }
}

/// The schedule for a step like the one that the census is of.
pub fn plan(
    parameters: &[Parameter],
    census: &Census,
    arrivals: Vec<usize>,
    bucket_bytes: usize,
) -> Schedule {
    let tallies = census.tallies();
    let is_scheduled = |&number: &usize| {
        tallies[number].usage == Usage::Dense && !parameters[number].device.backend().is_host()
    };
    let mut order: Vec<usize> = (0..parameters.len()).filter(is_scheduled).collect();
    order.sort_by_key(|&number| tallies[number].completed_at);
    let items = order.into_iter().map(|number| {
        let parameter = &parameters[number];
        let item = Item {
            device: parameter.device,
            dtype: parameter.dtype,
            len: parameter.sizes.iter().product(),
        };
        (number, item)
    });
    Schedule {
        buckets: buckets::fill(items, bucket_bytes),
        arrivals,
    }
}

/// What became of one parameter during a backward pass.
#[derive(Clone, Default)]
pub struct Early {
    pub arrivals: usize,
    /// The number of arrivals at all parameters, up to its last.
    pub completed_at: usize,
    /// What this rank sends, or else zeros. While it is held here, no later term can be added to it in place.
    offered: Option<Array>,
    /// Once its bucket has started.
    pub mean: Option<Array>,
}

impl Early {
    /// Whether a bucket has taken this gradient as it is now.
    pub fn has_sent(&self, gradient: Option<&StoredGradient>) -> bool {
        match (&self.offered, gradient) {
            _ if self.mean.is_none() => false,
            (None, None) => true,
            (Some(offered), Some(StoredGradient::Dense(now))) => offered.is_same_view(now),
            _ => false,
        }
    }
}

pub struct Overlap {
    /// There is one if the schedule has buckets.
    nccl: Option<Rc<Nccl>>,
    parameters: Vec<Parameter>,
    numbers_by_leaf: HashMap<u64, usize>,
    schedule: Schedule,
    progress: Vec<Early>,
    arrivals: usize,
    started_buckets: usize,
    outcome: Result<()>,
}

impl Overlap {
    pub fn new(nccl: Option<Rc<Nccl>>, parameters: &[Parameter], schedule: Schedule) -> Self {
        let leaves = parameters.iter().map(|parameter| parameter.leaf);
        Self {
            nccl,
            parameters: parameters.to_vec(),
            numbers_by_leaf: leaves.zip(0..).collect(),
            schedule,
            progress: vec![Early::default(); parameters.len()],
            arrivals: 0,
            started_buckets: 0,
            outcome: Ok(()),
        }
    }

    /// Runs the backward pass, and starts every scheduled bucket.
    pub fn run(self, backward: impl FnOnce() -> Gradients) -> Result<(Gradients, Vec<Early>)> {
        let shared = Rc::new(RefCell::new(self));
        let observed = shared.clone();
        let observer = move |leaf, total: Option<&Array>| observed.borrow_mut().arrive(leaf, total);
        let gradients = observing(Rc::new(observer), backward);

        let overlap = &mut *shared.borrow_mut();
        overlap.outcome.clone()?;
        let unstarted = &overlap.schedule.buckets[overlap.started_buckets..];
        for &number in unstarted.iter().flatten() {
            overlap.progress[number].offered =
                match overlap.parameters[number].gradient(&gradients)? {
                    Some(StoredGradient::Dense(gradient)) => Some(gradient),
                    _ => None,
                };
        }
        overlap.start_buckets(|_, _| true)?;
        Ok((gradients, std::mem::take(&mut overlap.progress)))
    }

    fn arrive(&mut self, leaf: u64, total: Option<&Array>) {
        let Some(&number) = self.numbers_by_leaf.get(&leaf) else {
            return;
        };
        self.arrivals += 1;
        let early = &mut self.progress[number];
        early.arrivals += 1;
        early.completed_at = self.arrivals;
        let expected = self.schedule.arrivals.get(number);
        if early.mean.is_none() && expected.is_some_and(|&expected| early.arrivals >= expected) {
            early.offered = total
                .filter(|total| self.parameters[number].fits(total))
                .cloned();
        }
        if self.outcome.is_ok() {
            self.outcome = self.start_buckets(|early, expected| early.arrivals >= expected);
        }
    }

    /// Starts buckets for as long as all members of the next are ready.
    fn start_buckets(&mut self, is_ready: impl Fn(&Early, usize) -> bool) -> Result<()> {
        while let Some(bucket) = self.schedule.buckets.get(self.started_buckets)
            && bucket
                .iter()
                .all(|&number| is_ready(&self.progress[number], self.schedule.arrivals[number]))
        {
            let part = |&number: &usize| {
                let offered = self.progress[number].offered.clone();
                self.parameters[number].dense(offered.map(StoredGradient::Dense))
            };
            let parts = bucket.iter().map(part).collect::<Result<_>>()?;
            let nccl = self
                .nccl
                .as_deref()
                .expect("the call has connected its GPU");
            for (&number, mean) in bucket.iter().zip(buckets::start(nccl, parts)?) {
                self.progress[number].mean = Some(mean);
            }
            self.started_buckets += 1;
        }
        Ok(())
    }
}
