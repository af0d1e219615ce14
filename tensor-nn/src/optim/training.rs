//! A whole training step, which a GPU replays with one launch.

use super::{
    Optimizer, clip,
    schedule::Schedule,
    stepper,
    table::{self, Table},
};
use crate::{VisitorMut, leaf::Leaf, module::parameter_fields, prelude::*};
use private::{CapturedStep, Carried, StepState};
use std::{fmt, marker::PhantomData};

/// The loss, its gradients, their clipping, the schedule and the optimizer's update, as one call.
///
/// On a GPU, the second step is recorded as a CUDA graph, and each later one is one launch that waits for nothing. It
/// changes the model, the optimizer and the generator in place, so between steps they can be used, changed and saved as
/// ever. On the CPU it is the plain loop.
///
/// ```
/// # use {indicial_core::*, indicial_nn as nn, indicial_shapes::*};
/// type Model = nn::Linear<Const<4>, Const<2>>;
/// let mut rng = Rng::new(0);
/// let (mut model, mut optimizer) = (Model::new(Const, Const, &mut rng), nn::AdamW::new(0.0));
/// nn::to(&mut model, &Device::cuda(0).unwrap_or_default());
///
/// type Batch = (Tensor<R2<8, 4>>, Tensor<R2<8, 2>>);
/// let mut step = nn::TrainingStep::new(|model: &mut Model, (x, y): &Batch, rng| {
///     nn::mse(&model.forward(&nn::Dropout::new(0.1).forward(x, Some(rng))), y)
/// })
/// .clip(1.0)
/// .schedule(nn::Schedule::cosine(0.05, 0.0, 100));
///
/// let batch = (Tensor::ones(), Tensor::zeros());
/// for _ in 0..99 {
///     step.run(&mut model, &mut optimizer, &mut rng, &batch)?;
/// }
/// assert!(step.run(&mut model, &mut optimizer, &mut rng, &batch)?.item() < 0.05);
/// # Ok::<(), Error>(())
/// ```
///
/// A replay does not call the closure. So whatever that takes from elsewhere than the model's tensors, the batch and the
/// generator is fixed as it was: other tensors, numbers and control flow. It cannot read a tensor's values, and only
/// dropout can use the generator. A batch of new shapes runs unrecorded, and is recorded if the next one has them too.
/// Nothing is recorded with a [`CustomOptimizer`](crate::CustomOptimizer), a row-sparse gradient or several devices.
/// Inside `trace`, a step runs unrecorded, so that its kernels are listed.
pub struct TrainingStep<M, B, E, F> {
    loss: F,
    most_norm: Option<f64>,
    schedule: Option<Schedule>,
    /// That of the last step, if it ran unrecorded and could be recorded.
    rehearsed: Option<Form>,
    recorded: Option<Recorded<E>>,
    arguments: PhantomData<fn(&mut M, &B)>,
}

/// What a recording holds for.
#[derive(PartialEq)]
struct Form {
    batch: Vec<(DType, Vec<usize>)>,
    parameters: Vec<(Device, Option<Leaf>)>,
    rule: (&'static str, bool),
}

struct Recorded<E> {
    form: Form,
    step: CapturedStep<Tensor<R0, E>>,
    /// The parameters that get a gradient.
    names: Vec<String>,
}

impl<M, B, E, F> TrainingStep<M, B, E, F>
where
    M: Module,
    B: Tensors,
    E: Float,
    F: Fn(&mut M, &B, &mut Rng) -> Tensor<R0, E>,
{
    /// Takes the loss of a model on a batch, which is a tensor or a tuple, array or `Vec` of such.
    pub fn new(loss: F) -> Self {
        Self {
            loss,
            most_norm: None,
            schedule: None,
            rehearsed: None,
            recorded: None,
            arguments: PhantomData,
        }
    }

    /// Clips the gradients as [`clip_gradients`](crate::clip_gradients) does.
    #[must_use]
    pub fn clip(self, most_norm: f64) -> Self {
        Self {
            most_norm: Some(most_norm),
            recorded: None,
            ..self
        }
    }

    /// Sets the optimizer's rate before each step, by the steps that it has taken.
    #[must_use]
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self {
            schedule: Some(schedule),
            ..self
        }
    }

    /// Whether there is a recording to replay.
    pub fn is_recorded(&self) -> bool {
        self.recorded.is_some()
    }

    /// Takes one step, and returns the loss from before it, untracked. The batch is moved to the model's device.
    ///
    /// # Errors
    /// If the device fails, or if a replay meets a position out of range. That step has then been taken, with zero for
    /// what was out of range.
    ///
    /// # Panics
    /// As the closure and [`Optimizer::step`] do.
    #[track_caller]
    pub fn run<O: Optimizer>(
        &mut self,
        model: &mut M,
        optimizer: &mut O,
        rng: &mut Rng,
        batch: &B,
    ) -> Result<Tensor<R0, E>> {
        if let Some(schedule) = self.schedule {
            optimizer.set_rate(schedule.at(optimizer.steps()));
        }
        let form = Form {
            batch: private::outline(batch),
            parameters: parameter_fields(model),
            rule: (O::NAME, optimizer.uses_slots()),
        };
        let device = form
            .parameters
            .first()
            .map(|it| it.0.clone())
            .unwrap_or_default();
        let is_on_one_gpu = !device.is_cpu() && form.parameters.iter().all(|it| it.0 == device);
        let rows = (is_on_one_gpu && !private::is_traced())
            .then(|| stepper::rows(optimizer, model))
            .flatten();
        let mut state = State {
            model,
            optimizer,
            rng,
            device: &device,
        };
        let Some(rows) = rows else {
            return Ok(self.run_unrecorded(state, batch).0);
        };
        let inputs = (batch.clone(), table::of(&rows));
        let is_rehearsed = self.rehearsed.take().is_some_and(|it| it == form);
        let replays = match &self.recorded {
            Some(recorded) if recorded.form == form => recorded.step.resumes(&mut state)?,
            _ => false,
        };
        if !replays {
            // The old recording holds much memory, and serves only if its form comes back.
            self.recorded.take_if(|it| is_rehearsed || it.form == form);
            if !is_rehearsed || !state.has_its_memories() {
                let (loss, is_dense) = self.run_unrecorded(state, batch);
                self.rehearsed = is_dense.then_some(form);
                return Ok(loss);
            }
            self.recorded = Some(self.record(&mut state, &inputs, form)?);
        }
        let Recorded { step, names, .. } = self.recorded.as_mut().expect("it was found or made");
        let counts = state.optimizer.state_mut();
        counts.steps += 1;
        for name in names {
            counts.parameters.entry(name.clone()).or_default().steps += 1;
        }
        step.replay(&inputs)
    }

    /// Also returns whether all gradients were dense.
    #[track_caller]
    fn run_unrecorded(&self, state: State<M, impl Optimizer>, batch: &B) -> (Tensor<R0, E>, bool) {
        let loss = (self.loss)(state.model, &private::moved(batch, state.device), state.rng);
        let mut gradients = loss.backward();
        if let Some(most) = self.most_norm {
            clip::clip_gradients(state.model, &mut gradients, most);
        }
        state.optimizer.step(state.model, &gradients);
        (loss.detach(), !gradients.__has_sparse())
    }

    #[track_caller]
    fn record(
        &self,
        state: &mut State<M, impl Optimizer>,
        inputs: &(B, Table),
        form: Form,
    ) -> Result<Recorded<E>> {
        let (device, mut names) = (state.device, Vec::new());
        let step = CapturedStep::new(device, state, inputs, |state, (batch, table)| {
            let loss = (self.loss)(state.model, batch, state.rng);
            let gradients = loss.backward();
            let factor = match self.most_norm {
                Some(most) => clip::factor(state.model, &gradients, most, device),
                None => Tensor::from(1.0).to(device),
            };
            names = stepper::update_all(
                state.optimizer,
                state.model,
                &gradients,
                Some((table, &factor)),
            );
            loss.detach()
        })?;
        Ok(Recorded { form, step, names })
    }
}

impl<M, B, E, F> fmt::Debug for TrainingStep<M, B, E, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrainingStep")
            .field("is_recorded", &self.recorded.is_some())
            .finish_non_exhaustive()
    }
}

/// All that a step changes.
struct State<'a, M, O> {
    model: &'a mut M,
    optimizer: &'a mut O,
    rng: &'a mut Rng,
    device: &'a Device,
}

impl<M: Module, O: Optimizer> State<'_, M, O> {
    /// Whether the optimizer has stepped since it was made or loaded, so that its next step makes and moves nothing.
    fn has_its_memories(&self) -> bool {
        let mut memories = self.optimizer.state().parameters.values();
        memories.any(|it| it.owner.is_some())
    }
}

impl<M: Module, O: Optimizer> StepState for State<'_, M, O> {
    fn each(&mut self, visit: &mut dyn FnMut(Carried)) {
        struct Fields<'a>(&'a mut dyn FnMut(Carried));

        impl VisitorMut for Fields<'_> {
            fn parameter<S: Shape, E: Float>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
                self.0(Carried::tensor(tensor));
            }

            fn buffer<S: Shape, E: Element>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
                self.0(Carried::tensor(tensor));
            }
        }

        visit(Carried::generator(self.rng, self.device));
        self.model.visit_mut("", &mut Fields(visit));
        for memory in self.optimizer.state_mut().parameters.values_mut() {
            let tensors = memory.slots.iter_mut().chain(&mut memory.master);
            tensors.for_each(|it| visit(Carried::any(it)));
        }
    }
}
