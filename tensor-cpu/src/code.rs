//! The loops for each pass of a plan, and which driver binds each step.

use crate::{
    pass::{Job, Routine},
    primitive,
    product::{self, Epilogue},
    rows::{self, Stepping},
    settings::Settings,
    simd::{Body, CompiledTile},
};
use indicial_ir::plan::{Combine, Head, Kernel, Pass, Plan, Work};
use indicial_runtime::{
    Result,
    bind::{Code, Frame, contraction::contract},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// What a call site tells this back end.
#[derive(Clone, Copy)]
pub struct Hints {
    /// The formulas that were compiled into the caller's crate.
    pub bodies: &'static [Body],
    pub settings: Settings,
}

impl Hints {
    pub fn none() -> Self {
        Self {
            bodies: &[],
            settings: Settings::current(),
        }
    }
}

pub struct CpuCode {
    steps: Vec<StepCode>,
    settings: Settings,
}

#[derive(Default)]
struct StepCode {
    is_primitive: bool,
    routines: Vec<Arc<Routine>>,
    /// For a tile: the compiled step if there is one, and the plain pass.
    tile: Option<(Option<CompiledTile>, Arc<Routine>)>,
    stepping: Option<Stepping>,
}

impl CpuCode {
    pub fn new(plan: &Plan, Hints { bodies, settings }: Hints) -> Self {
        let bodies = if settings.use_bodies { bodies } else { &[] };
        let isa = settings.isa;
        let routine = |pass: &Pass| Arc::new(Routine::new(pass, bodies, settings));
        let code = |work: &Work| match work {
            Work::Check(_, probe) => StepCode {
                routines: probe.iter().map(routine).collect(),
                ..StepCode::default()
            },
            Work::View(pass) | Work::Recurrence(pass, None) => StepCode {
                routines: vec![routine(pass)],
                ..StepCode::default()
            },
            Work::Recurrence(pass, Some(carries)) => StepCode {
                routines: vec![routine(pass)],
                stepping: Routine::stepping(pass, carries, bodies, settings).map(
                    |(routine, most_lanes)| Stepping {
                        routine: routine.into(),
                        carries: carries.clone(),
                        most_lanes,
                    },
                ),
                ..StepCode::default()
            },
            Work::Primitive(_) | Work::Loop(_) => StepCode {
                is_primitive: true,
                ..StepCode::default()
            },
            Work::Kernel(Kernel { head, passes, .. }) => StepCode {
                routines: passes.iter().map(routine).collect(),
                tile: match head {
                    Some(Head::Tile { pass, columns }) => {
                        Some((Body::find_tile(bodies, pass, *columns, isa), routine(pass)))
                    }
                    _ => None,
                },
                ..StepCode::default()
            },
        };
        Self {
            steps: plan.steps.iter().map(|step| code(&step.work)).collect(),
            settings,
        }
    }

    /// The first pass of a step that is a row kernel, if it is the only large one.
    fn first_job<'a>(&'a self, plan: &'a Plan, step: usize) -> Option<Job<'a>> {
        let Work::Kernel(Kernel {
            head: None, passes, ..
        }) = &plan.steps.get(step)?.work
        else {
            return None;
        };
        passes[1..]
            .iter()
            .all(|it| it.indices.len() == it.slots.len())
            .then(|| Job {
                pass: &passes[0],
                routine: &self.steps[step].routines[0],
            })
    }
}

/// A fold defines its tensor, so that has memory only if the kernel before has run the pass.
fn is_done_as_guest(frame: &Frame, kernel: &Kernel) -> bool {
    let first = &kernel.passes[0].sinks[0];
    matches!(first.combine, Combine::Fold(_)) && frame.has_memory(first.access.tensor)
}

impl Code for CpuCode {
    fn bind(&self, frame: &mut Frame, step: usize) -> Result<()> {
        let code = &self.steps[step];
        let kernel = match &frame.plan.steps[step].work {
            Work::Check(_, None) | Work::Loop(_) => return Ok(()),
            Work::Recurrence(pass, _) => {
                let routine = &code.routines[0];
                return rows::bind_recurrence(frame, Job { pass, routine }, code.stepping.as_ref());
            }
            Work::Check(_, Some(pass)) | Work::View(pass) => {
                return rows::bind(
                    frame,
                    &[Job {
                        pass,
                        routine: &code.routines[0],
                    }],
                    &[],
                );
            }
            Work::Primitive(step) => return primitive::bind(frame, step, self.settings),
            Work::Kernel(kernel) => kernel,
        };
        let jobs: SmallVec<[Job; 8]> = kernel
            .passes
            .iter()
            .zip(&code.routines)
            .map(|(pass, routine)| Job { pass, routine })
            .collect();
        let mut epilogue = Epilogue {
            jobs: &jobs,
            locals: &kernel.locals,
            settings: self.settings,
        };
        match (&kernel.head, &code.tile) {
            (Some(Head::Contraction { factors, target }), _) => {
                contract(frame, factors, target, &mut epilogue)
            }
            (Some(Head::Tile { pass, columns }), Some((tiler, routine))) => product::tile(
                frame,
                Job { pass, routine },
                *columns,
                tiler.clone(),
                epilogue,
            ),
            (Some(Head::Walk(_)), _) => unreachable!("a stream on the CPU is a loop over tiles"),
            _ if is_done_as_guest(frame, kernel) => {
                rows::bind_each_alone(frame, &jobs[1..], &kernel.locals)
            }
            _ => rows::bind_with_guest(
                frame,
                &jobs,
                &kernel.locals,
                self.first_job(frame.plan, step + 1),
            ),
        }
    }

    fn is_compiled(&self, step: usize) -> bool {
        let code = &self.steps[step];
        code.is_primitive
            || code.routines.iter().any(|routine| routine.is_compiled())
            || matches!(code.tile, Some((Some(_), _)))
    }
}
