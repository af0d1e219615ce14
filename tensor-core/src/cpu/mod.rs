//! Runs plans on the CPU.
//!
//! `pass/` runs one loop nest over one block, `rows` schedules passes for map, row and scatter kernels,
//! `product/` has the drivers of contractions and tiles, and `simd/` the innermost loops.

pub(crate) mod blocks;
mod crew;
mod pass;
mod product;
mod rows;
mod shortcut;
pub(crate) mod simd;
mod streams;
pub(crate) mod threads;
mod transpose;

pub use shortcut::{Lone, Lones, Shortcuts};
pub use simd::{Body, Formula, Isa};
pub use threads::isolated;

use crate::{
    Result,
    execute::{Frame, contraction::contract},
};
use indicial_ir::plan::{Head, Kernel, Pass, Plan, Work};
use pass::{Job, Routine};
use simd::Tiler;
use std::{cell::Cell, sync::LazyLock};

/// Choices that tests override, to run every path on one machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub isa: Isa,
    pub use_bodies: bool,
}

thread_local! {
    static OVERRIDE: Cell<Option<Settings>> = const { Cell::new(None) };
}

impl Settings {
    #[inline]
    pub(crate) fn current() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(Isa::best);
        OVERRIDE.get().unwrap_or_else(|| Self { isa: *BEST, use_bodies: true })
    }

    /// Every combination that this CPU can run.
    pub fn all() -> impl Iterator<Item = Self> {
        Isa::available().flat_map(|isa| [false, true].map(|use_bodies| Self { isa, use_bodies }))
    }

    /// Runs `work` with these settings on this thread.
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        let outer = OVERRIDE.replace(Some(self));
        let value = work();
        OVERRIDE.set(outer);
        value
    }
}

/// The code for each step of a plan.
pub struct Code {
    steps: Vec<StepCode>,
    pub isa: Isa,
}

struct StepCode {
    routines: Vec<Routine>,
    /// For a tile: the compiled step if there is one, and the plain pass otherwise.
    tile: Option<(Option<Tiler>, Routine)>,
}

impl Code {
    pub fn new(plan: &Plan, bodies: &[Body], Settings { isa, use_bodies }: Settings) -> Self {
        let bodies = if use_bodies { bodies } else { &[] };
        let routine = |pass: &Pass| {
            Routine::new(&pass.formula, Body::find_map(bodies, &pass.formula, isa), isa)
                .with_sum(Body::find_sum(bodies, pass, isa))
        };
        let code = |work: &Work| match work {
            Work::Check(_, probe) => StepCode { routines: probe.iter().map(routine).collect(), tile: None },
            Work::View(copy) => StepCode { routines: vec![routine(copy)], tile: None },
            Work::Kernel(Kernel { head, passes, .. }) => StepCode {
                routines: passes.iter().map(routine).collect(),
                tile: match head {
                    Some(Head::Tile { pass, columns }) => {
                        Some((Body::find_tile(bodies, pass, *columns, isa), routine(pass)))
                    }
                    _ => None,
                },
            },
        };
        Self { steps: plan.steps.iter().map(|step| code(&step.work)).collect(), isa }
    }

    fn routine(&self, step: usize, pass: usize) -> &Routine {
        &self.steps[step].routines[pass]
    }

    pub fn is_compiled(&self, step: usize) -> bool {
        let code = &self.steps[step];
        code.routines.iter().any(Routine::is_compiled) || matches!(code.tile, Some((Some(_), _)))
    }

    /// Runs one step: the probe of a check, the copy of a view, or a kernel.
    pub fn run(&self, frame: &mut Frame, step: usize) -> Result<()> {
        let code = &self.steps[step];
        let kernel = match &frame.plan.steps[step].work {
            Work::Check(_, None) => return Ok(()),
            Work::Check(_, Some(pass)) | Work::View(pass) => {
                return rows::run_alone(frame, Job { pass, routine: &code.routines[0] });
            }
            Work::Kernel(kernel) => kernel,
        };
        let jobs: smallvec::SmallVec<[Job; 8]> =
            kernel.passes.iter().zip(&code.routines).map(|(pass, routine)| Job { pass, routine }).collect();
        let mut epilogue = product::Epilogue { jobs: &jobs, locals: &kernel.locals };
        match (&kernel.head, &code.tile) {
            (Some(Head::Contraction { factors, target }), _) => {
                contract(frame, factors, target, &mut epilogue)
            }
            (Some(Head::Tile { pass, columns }), Some((tiler, routine))) => {
                product::tile(frame, Job { pass, routine }, *columns, *tiler, epilogue)
            }
            _ => rows::run(frame, &jobs, &kernel.locals),
        }
    }
}
