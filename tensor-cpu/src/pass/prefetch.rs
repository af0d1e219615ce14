//! Chooses what a pass asks the caches for while it computes.
//!
//! The hardware stops fetching ahead at the end of each page and of each row of a block, and a store that misses the
//! cache holds up all those behind it. So each run of lanes prefetches as many elements of two streams. A stream is a
//! form of the nest and a fixed lead.

use super::{
    job::Job,
    nest::{Feed, Nest},
};
use crate::{blocks::Blocks, simd::RUN};
use indicial_ir::{Access, TensorId, plan::Local};
use indicial_runtime::{
    Layout,
    bind::{Element, Form, Frame, Purpose, Slope, Strided},
    launch::Origin,
};
use smallvec::SmallVec;

/// Smaller tensors are likely to be in cache already.
const LEAST_POINTS: usize = 1 << 17;
/// The most runs to look ahead, since a block may have few.
const MOST_RUNS: usize = 4;

impl Nest {
    /// Follows the two tensors of the pass that are most worth it, a run or a few ahead.
    pub fn prefetch_next_runs(&mut self) {
        // A broadcast operand spans fewer points than the pass.
        let span = |form: &Form| {
            let moving = form
                .slopes
                .iter()
                .zip(&self.extents)
                .filter(|(slope, _)| slope.across != 0);
            moving.fold(1usize, |span, (_, extent)| span.saturating_mul(extent.len))
        };
        let stream = |element: &Element| {
            let form = &self.forms[element.form];
            let suits = matches!(form.origin, Some((Origin::Tensor(_), dtype)) if dtype.size() == self.routine.lane_bytes())
                && (!self.has_rows || self.axes[1].steps[element.form] == self.axes[0].len as i64)
                && self.axes[0].steps[element.form] == 1
                && span(form) >= self.routine.settings.scaled(LEAST_POINTS);
            suits.then(|| (element.form, self.lead(element.form)))
        };
        let inputs = self.inputs.iter().filter_map(|input| match &input.source {
            Feed::Element(element) => stream(element),
            Feed::Position(_) => None,
        });
        // Of several reads of one tensor, as in a stencil, only the foremost meets new memory.
        let inputs: SmallVec<[_; 8]> = inputs.collect();
        let address = |form: usize| match self.forms[form].origin {
            Some((Origin::Tensor(address), _)) => address,
            _ => unreachable!("a stream follows a tensor"),
        };
        let is_foremost = |it: &(usize, i64)| {
            !inputs
                .iter()
                .any(|other| address(other.0).is_after(address(it.0)))
        };
        let inputs = inputs.iter().copied().filter(is_foremost);
        let mut outputs = self
            .sinks
            .iter()
            .filter(|sink| sink.may_be_direct && !self.is_in_place);
        let mut streams = outputs
            .find_map(|sink| stream(&sink.element))
            .into_iter()
            .chain(inputs);
        self.streams = streams
            .next()
            .map(|first| [first, streams.next().unwrap_or(first)]);
    }

    /// How far a form moves from one run to the next that is worth fetching.
    fn lead(&self, form: usize) -> i64 {
        let (lanes, others) = (&self.axes[0], &self.axes[1..]);
        if self.has_rows {
            return RUN as i64;
        }
        // The loops over what folds into a result are inside those over the results.
        let inside = others
            .iter()
            .find(|axis| axis.is_serial && !lanes.is_serial);
        let beside = others
            .iter()
            .find(|axis| axis.is_serial == lanes.is_serial)
            .or(others.first());
        match inside
            .or(beside.filter(|_| lanes.len <= RUN))
            .map(|next| next.steps[form])
        {
            Some(step) if step != lanes.len as i64 && lanes.len * MOST_RUNS <= RUN => {
                step.wrapping_mul(MOST_RUNS as i64)
            }
            Some(step) if step != lanes.len as i64 => step,
            _ => RUN as i64,
        }
    }

    /// Adds a form that sweeps a block of a row-major tensor as the loops go. The strides start with the slots'.
    fn follow(&mut self, tensor: &Strided) -> usize {
        let mut slopes = SmallVec::<[Slope; 6]>::from_elem(Slope::default(), self.indices.len());
        self.slots
            .iter()
            .zip(&tensor.strides)
            .for_each(|(&column, &stride)| slopes[column].across = stride as i64);
        self.forms.push(Form {
            purpose: Purpose::Address,
            origin: Some((tensor.origin, tensor.dtype)),
            start: 0,
            slopes,
        });
        let mut step = 1;
        for axis in &mut self.axes {
            axis.steps.push(step);
            step *= axis.len as i64;
        }
        self.forms.len() - 1
    }
}

/// The first pass of a row kernel would wait for the inputs and the last for the output, while those between touch
/// only the cache. So its passes with a formula prefetch those for the next block instead.
pub fn prefetch_next_blocks(
    frame: &Frame,
    jobs: &[Job],
    locals: &[Local],
    blocks: &Blocks,
    nests: &mut [Nest],
) {
    let (first, last) = (jobs[0], jobs[jobs.len() - 1]);
    let points = frame.volume(&first.pass.indices);
    if points < first.routine.settings.scaled(LEAST_POINTS) {
        return;
    }
    let stream = |job: Job, access: &Access| {
        let tensor = Some(access.tensor)
            .filter(|&tensor| locals.iter().all(|local| local.tensor != tensor))?;
        let layout = Layout::new(frame.shape(tensor), frame.strides(tensor), 0).ok()?;
        let is_dense = frame.dtype(tensor).size() == job.routine.lane_bytes()
            && layout.len() == points
            && layout.is_row_major();
        frame
            .strided(access, &[&job.pass.slots[..], &job.pass.indices].concat())
            .filter(|_| is_dense)
    };
    let mut inputs = SmallVec::<[(TensorId, Strided); 2]>::new();
    for (job, access) in jobs
        .iter()
        .flat_map(|&job| job.pass.loads().map(move |it| (job, it)))
    {
        if inputs.iter().all(|it| it.0 != access.tensor) {
            inputs.extend(stream(job, access).map(|it| (access.tensor, it)));
        }
    }
    let output = last
        .pass
        .sinks
        .iter()
        .find_map(|sink| stream(last, &sink.access));
    let sweeps = |job: &Job| {
        !job.pass.formula.outputs.is_empty() && frame.volume(&job.pass.indices) == points
    };
    // Prefetches hide best behind a compiled loop, and else behind the slowest of the others.
    let all = || jobs.iter().filter(|job| sweeps(job)).map(|job| job.routine);
    let has_compiled = all().any(|it| it.is_compiled());
    let heaviest = all().map(|it| it.weight()).max().unwrap_or(0);
    let suits = |job: &Job| match has_compiled {
        true => sweeps(job) && job.routine.is_compiled(),
        false => sweeps(job) && 3 * job.routine.weight() >= heaviest,
    };
    let hosts = Vec::from_iter((0..jobs.len()).filter(|&it| suits(&jobs[it])));
    if hosts.is_empty() || inputs.is_empty() {
        return;
    }
    // The inputs and then the output are spread from the first of those to the last, so that memory is never idle.
    let streams = Vec::from_iter(
        inputs
            .iter()
            .map(|it| &it.1)
            .take(2 * hosts.len())
            .chain(&output),
    );
    let host = |number: usize| hosts[number * (hosts.len() - 1) / (streams.len() - 1).max(1)];
    let lead =
        (points / frame.volume(&last.pass.slots) * blocks.span(0..blocks.sizes.len())) as i64;
    for (position, nest) in nests.iter_mut().enumerate() {
        let mut own = (0..streams.len())
            .filter(|&it| host(it) == position)
            .map(|it| streams[it])
            .collect::<Vec<_>>();
        if output.is_some() && host(streams.len() - 1) == position {
            own.rotate_right(1);
        }
        let mut own = own.into_iter();
        let [first, second] = [(); 2].map(|()| Some((nest.follow(own.next()?), lead)));
        nest.streams = first.map(|first| [first, second.unwrap_or(first)]);
    }
}
