//! Models and optimizers in safetensors files. `docs/training.md` describes the format.

use crate::{
    Optimizer, Visitor, VisitorMut,
    optim::{Memory, Rule, State},
    prelude::*,
};
use indicial_core::private::error;
use std::{collections::BTreeMap, path::Path};

const VERSION: &str = "1";
const VERSION_KEY: &str = "indicial.version";
const OPTIMIZER_KEY: &str = "indicial.optimizer";
const STEPS_KEY: &str = "indicial.steps";
const RNG_KEY: &str = "indicial.rng";
/// The optimizer's tensors are named `optimizer/{parameter}/{slot}`.
const OPTIMIZER: &str = "optimizer/";
const STEP_SLOT: &str = "step";
/// Older files of PyTorch's lack this buffer of a batch norm.
const BATCH_COUNTER: &str = "num_batches_tracked";

type Tensors = BTreeMap<String, AnyTensor>;

#[derive(Default)]
struct Collect(Vec<(String, AnyTensor)>);

impl Visitor for Collect {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &Tensor<S, E>) {
        self.buffer(name, tensor);
    }

    fn buffer<S: Shape, E: Element>(&mut self, name: &str, tensor: &Tensor<S, E>) {
        self.0.push((name.into(), tensor.detach().into()));
    }
}

fn tensors(model: &impl Module) -> Vec<(String, AnyTensor)> {
    let mut collect = Collect::default();
    model.visit("", &mut collect);
    collect.0
}

/// Saves a model's parameters and buffers. The old file stays whole until the new one is.
///
/// # Errors
/// If the file cannot be written, or two tensors have one name.
pub fn save(model: &impl Module, path: impl AsRef<Path>) -> Result<()> {
    Safetensors::save(path, &tensors(model), &[(VERSION_KEY, VERSION)])
}

/// Saves all that training needs to go on bit for bit. The optimizer's settings are left to the program.
///
/// # Errors
/// As [`save`].
pub fn save_training<O: Optimizer>(
    model: &impl Module,
    optimizer: &O,
    rng: &Rng,
    path: impl AsRef<Path>,
) -> Result<()> {
    let mut all = tensors(model);
    for (name, Memory { steps, slots, .. }) in &optimizer.state().parameters {
        let slots = O::SLOTS
            .iter()
            .copied()
            .zip(slots.iter().cloned())
            .chain([(STEP_SLOT, Tensor::from(*steps as i64).into())]);
        all.extend(slots.map(|(slot, tensor)| (format!("{OPTIMIZER}{name}/{slot}"), tensor)));
    }
    let (steps, rng) = (optimizer.steps().to_string(), rng.state().to_string());
    Safetensors::save(
        path,
        &all,
        &[
            (VERSION_KEY, VERSION),
            (OPTIMIZER_KEY, O::NAME),
            (STEPS_KEY, &steps),
            (RNG_KEY, &rng),
        ],
    )
}

/// Loads a model from a file of [`save`] or [`save_training`], or from PyTorch's `state_dict` in safetensors.
/// Floats are converted to the model's type. Parameters stay the leaves that they were. As in PyTorch, a
/// `num_batches_tracked` that the file lacks keeps its value.
///
/// # Errors
/// If the file cannot be read or is from a later release, or with a list of all tensors that are missing,
/// unexpected or of the wrong shape or kind. The model is then unchanged.
pub fn load(model: &mut impl Module, path: impl AsRef<Path>) -> Result<()> {
    let mut reader = Reader::open(path.as_ref())?;
    let weights = reader.weights(model);
    reader.unread.retain(|name| !name.starts_with(OPTIMIZER));
    reader.finish()?;
    no_grad(|| model.visit_mut("", &mut Overwrite(weights)));
    Ok(())
}

/// Loads what [`save_training`] saved, and returns the generator.
///
/// # Errors
/// As [`load`], and if the file holds no state of this kind of optimizer. Nothing is then changed.
pub fn load_training<O: Optimizer>(
    model: &mut impl Module,
    optimizer: &mut O,
    path: impl AsRef<Path>,
) -> Result<Rng> {
    let mut reader = Reader::open(path.as_ref())?;
    match reader.file.metadata(OPTIMIZER_KEY) {
        Some(name) if name == O::NAME => {}
        found => {
            return Err(reader.refusal(&format!(
                "holds the state of {}, not of {}",
                found.unwrap_or("no optimizer"),
                O::NAME
            )));
        }
    }
    let (steps, rng) = (reader.number(STEPS_KEY)?, Rng::new(reader.number(RNG_KEY)?));
    let weights = reader.weights(model);
    let memories = tensors(model)
        .into_iter()
        .filter_map(|(name, tensor)| Some((reader.memory::<O>(&name, &tensor)?, name)));
    let parameters = memories.map(|(memory, name)| (name, memory)).collect();
    reader.finish()?;
    no_grad(|| model.visit_mut("", &mut Overwrite(weights)));
    *optimizer.state_mut() = State { steps, parameters };
    Ok(rng)
}

/// Takes tensors out of a file, and collects what is wrong.
struct Reader<'a> {
    path: &'a Path,
    file: Safetensors,
    unread: Vec<String>,
    faults: Vec<String>,
}

impl<'a> Reader<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let file = Safetensors::open(path)?;
        let reader = Self {
            path,
            unread: file.names(),
            file,
            faults: vec![],
        };
        match reader.file.metadata(VERSION_KEY) {
            None | Some(VERSION) => Ok(reader),
            Some(other) => Err(reader.refusal(&format!(
                "has checkpoint format {other}, but this release reads up to {VERSION}"
            ))),
        }
    }

    fn refusal(&self, what: &str) -> Error {
        error(ErrorKind::Format, format!("{} {what}", self.path.display()))
    }

    fn number(&self, key: &str) -> Result<u64> {
        self.file
            .metadata(key)
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| self.refusal(&format!("has no number in `{key}`")))
    }

    fn take(&mut self, name: &str, sizes: &[usize], dtype: DType) -> Option<AnyTensor> {
        self.unread.retain(|other| other != name);
        let fault = match self.file.get_any(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => format!("`{name}` is missing"),
            Err(error) => error.to_string(),
            Ok(found) if found.sizes() != sizes => {
                format!("`{name}` has shape {:?}, expected {sizes:?}", found.sizes())
            }
            Ok(found)
                if found.dtype() == dtype || (found.dtype().is_float() && dtype.is_float()) =>
            {
                return Some(found.cast(dtype));
            }
            Ok(found) => format!("`{name}` holds {}, expected {dtype}", found.dtype()),
        };
        self.faults.push(fault);
        None
    }

    fn weights(&mut self, model: &impl Module) -> Tensors {
        let read = |(name, old): (String, AnyTensor)| {
            let is_optional =
                name.rsplit('.').next() == Some(BATCH_COUNTER) && !self.file.contains(&name);
            let new = if is_optional {
                old
            } else {
                self.take(&name, old.sizes(), old.dtype())?
            };
            Some((name, new))
        };
        tensors(model).into_iter().filter_map(read).collect()
    }

    /// A parameter that has never had a gradient has no memory, and some optimizers fill no slot.
    fn memory<O: Rule>(&mut self, name: &str, parameter: &AnyTensor) -> Option<Memory> {
        let full = |slot: &str| format!("{OPTIMIZER}{name}/{slot}");
        let has_slots = O::SLOTS.iter().any(|slot| self.file.contains(&full(slot)));
        if !has_slots && !self.file.contains(&full(STEP_SLOT)) {
            return None;
        }
        let slots = O::SLOTS.iter().filter(|_| has_slots || O::SLOTS.len() > 1);
        let slots = slots
            .filter_map(|slot| {
                self.take(&full(slot), parameter.sizes(), parameter.dtype().compute())
            })
            .collect();
        let steps = self
            .take(&full(STEP_SLOT), &[], DType::I64)?
            .try_into_tensor::<R0, i64>()
            .ok()?
            .item();
        Some(Memory {
            steps: steps as u64,
            slots,
            owner: None,
        })
    }

    fn finish(&self) -> Result<()> {
        let unexpected = self
            .unread
            .iter()
            .map(|name| format!("`{name}` is unexpected"));
        let faults: Vec<_> = self.faults.iter().cloned().chain(unexpected).collect();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(self.refusal(&format!(
                "does not match the model:\n  {}",
                faults.join("\n  ")
            )))
        }
    }
}

/// Copies the values in, so that the model keeps its leaves.
struct Overwrite(Tensors);

impl VisitorMut for Overwrite {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
        self.buffer(name, tensor);
    }

    fn buffer<S: Shape, E: Element>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
        let loaded: Tensor<S, E> = self.0[name]
            .try_into_tensor()
            .expect("`visit` and `visit_mut` show the same tensors");
        let loaded = loaded.to(&tensor.device());
        tensor!(mut tensor[..] = loaded[..]);
    }
}
