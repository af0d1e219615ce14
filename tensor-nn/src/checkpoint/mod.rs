//! Models and optimizers in safetensors files. `docs/training.md` describes the format.

mod loader;
mod reader;
mod report;
mod tensors;

pub use loader::Loader;
pub use report::LoadReport;

use crate::{
    Optimizer,
    optim::{
        Rule,
        memory::{MASTER_SLOT, Memory, STEP_SLOT, State},
    },
    prelude::*,
};
use reader::Reader;
use std::path::Path;
use tensors::{Field, Values};

/// The second adds master copies. A file without any is marked as the first, which earlier releases open too.
const VERSIONS: [&str; 2] = ["1", "2"];
const VERSION_KEY: &str = "indicial.version";
const OPTIMIZER_KEY: &str = "indicial.optimizer";
const STEPS_KEY: &str = "indicial.steps";
const RNG_KEY: &str = "indicial.rng";
const OPTIMIZER: &str = "optimizer/";

fn slot_name(parameter: &str, slot: &str) -> String {
    format!("{OPTIMIZER}{parameter}/{slot}")
}

fn named_tensors(model: &impl Module) -> Vec<(String, AnyTensor)> {
    let fields = tensors::fields(model).into_iter();
    fields.map(|field| (field.name, field.values)).collect()
}

/// Saves a model's parameters and buffers. The old file stays whole until the new one is.
///
/// # Errors
/// If the file cannot be written, or two tensors have one name.
pub fn save(model: &impl Module, path: impl AsRef<Path>) -> Result<()> {
    Safetensors::save(path, &named_tensors(model), &[(VERSION_KEY, VERSIONS[0])])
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
    let memories = &optimizer.state().parameters;
    let mut all = named_tensors(model);
    for (name, memory) in memories {
        let moments = O::SLOTS.iter().copied().zip(memory.slots.iter().cloned());
        let master = memory.master.clone().map(|master| (MASTER_SLOT, master));
        let steps = (STEP_SLOT, Tensor::from(memory.steps as i64).into());
        let slots = moments.chain(master).chain([steps]);
        all.extend(slots.map(|(slot, tensor)| (slot_name(name, slot), tensor)));
    }
    let has_masters = memories.values().any(|memory| memory.master.is_some());
    Safetensors::save(
        path,
        &all,
        &[
            (VERSION_KEY, VERSIONS[usize::from(has_masters)]),
            (OPTIMIZER_KEY, O::NAME),
            (STEPS_KEY, &optimizer.steps().to_string()),
            (RNG_KEY, &rng.state().to_string()),
        ],
    )
}

/// Loads a model from a file of [`save`] or [`save_training`], or from PyTorch's `state_dict` in safetensors.
/// Floats are converted to the model's type. Parameters stay the leaves that they were. As in PyTorch, a
/// `num_batches_tracked` that the file lacks keeps its value. A [`Loader`] takes files that differ from the model.
///
/// # Errors
/// If the file cannot be read or is from a later release, or with a list of all tensors that are missing,
/// unexpected or of the wrong shape or kind. The model is then unchanged.
pub fn load(model: &mut impl Module, path: impl AsRef<Path>) -> Result<()> {
    Loader::new().load(model, path).map(drop)
}

/// Loads what [`save_training`] saved, and returns the generator. A model of `f32` or `f64` takes its weights from
/// the master copies, if the file has them.
///
/// # Errors
/// As [`load`], and if the file holds no state of this kind of optimizer. Nothing is then changed.
pub fn load_training<O: Optimizer>(
    model: &mut impl Module,
    optimizer: &mut O,
    path: impl AsRef<Path>,
) -> Result<Rng> {
    let strict = Loader::new();
    let mut reader = Reader::open(path.as_ref(), &strict)?;
    let found = reader.metadata(OPTIMIZER_KEY).unwrap_or("no optimizer");
    if found != O::NAME {
        let what = format!("holds the state of {found}, not of {}", O::NAME);
        return Err(reader.refusal(&what));
    }
    let mut state = State {
        steps: reader.number(STEPS_KEY)?,
        ..State::default()
    };
    let rng = Rng::new(reader.number(RNG_KEY)?);
    let fields = tensors::fields(model);
    let mut weights = reader.weights(&fields);
    for field in fields {
        if let Some(mut memory) = memory::<O>(&mut reader, &field) {
            use_master(&mut memory, &field, &mut weights);
            state.parameters.insert(field.name, memory);
        }
    }
    reader.finish()?;
    tensors::overwrite(model, weights);
    *optimizer.state_mut() = state;
    Ok(rng)
}

/// A parameter that has never had a gradient has no memory, and some optimizers fill no slot.
fn memory<O: Rule>(reader: &mut Reader, parameter: &Field) -> Option<Memory> {
    let name = |slot| slot_name(&parameter.name, slot);
    let has_slots = O::SLOTS.iter().any(|slot| reader.has(&name(slot)));
    if !has_slots && !reader.has(&name(STEP_SLOT)) {
        return None;
    }
    let has_master = reader.has(&name(MASTER_SLOT));
    let sizes = parameter.values.sizes();
    let mut take = |slot| reader.take(&name(slot), sizes, parameter.values.dtype().compute());
    let slots = O::SLOTS.iter().filter(|_| has_slots || O::SLOTS.len() > 1);
    let slots = slots.filter_map(|slot| take(slot)).collect();
    let master = has_master.then(|| take(MASTER_SLOT)).flatten();
    let steps = reader.take(&name(STEP_SLOT), &[], DType::I64)?;
    Some(Memory {
        steps: steps.try_into_tensor::<R0, i64>().ok()?.item() as u64,
        slots,
        master,
        owner: None,
    })
}

/// A parameter that is as wide as its master copy needs none, and loses nothing by becoming it.
fn use_master(memory: &mut Memory, parameter: &Field, weights: &mut Values) {
    let is_as_wide = |master: &mut AnyTensor| master.dtype() == parameter.values.dtype();
    if let Some(master) = memory.master.take_if(is_as_wide) {
        weights.insert(parameter.name.clone(), master);
    }
}
