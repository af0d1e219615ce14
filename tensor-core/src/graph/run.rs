//! Plans a graph for given sizes, and runs it.
//!
//! An operation that looks at elements, such as `masked_select`, cuts the graph into stages. Each stage is one program.

use super::{Nodes, Operation, Producer, Shared, fuse::Fusion};
use crate::{
    Device, Error, ErrorKind, Result, layout::Sizes, raw::RawTensor, site::Specialised,
    storage::Reserve,
};
use std::{collections::BTreeMap, sync::Arc};

const KEPT_PLANS: usize = 8;

#[derive(Default)]
pub struct Plans {
    /// The numbers of values and of results when the stages were found.
    version: (usize, usize),
    stages: Vec<Leg>,
}

#[derive(Default)]
struct Leg {
    fused: Vec<Arc<Operation>>,
    /// These run after the program, one by one.
    apart: Vec<Arc<Operation>>,
    /// The values that it takes from the caller or earlier stages, and those that it must leave.
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// The most recently used comes first.
    plans: Vec<Agenda>,
}

struct Agenda {
    key: (Device, Vec<Sizes>),
    program: Specialised,
    /// The operands that follow the stage's inputs.
    constants: Vec<RawTensor>,
    /// The sizes of each value that it computes.
    sizes: Vec<(usize, Sizes)>,
    reserve: Reserve,
}

impl Plans {
    pub fn execute(&mut self, shared: &Shared) -> Result<()> {
        // The closures are the user's code, so they run on a copy and with no lock held.
        let mut nodes = {
            let mut nodes = shared.lock();
            nodes
                .values
                .iter_mut()
                .filter(|it| it.origin == Producer::Computed)
                .for_each(|it| it.tensor = None);
            nodes.clone()
        };
        let (live, mut letters) = (nodes.live(), Letters::default());
        let device = check_sources(&nodes, &live, &mut letters)?;
        let version = (
            nodes.values.len(),
            nodes
                .values
                .iter()
                .filter(|value| value.is_retrieved)
                .count(),
        );
        if version != self.version {
            (self.version, self.stages) = (version, stages(&nodes, &live));
        }
        self.stages
            .iter_mut()
            .try_for_each(|stage| stage.run(&mut nodes, &device, &mut letters))?;
        for (value, found) in shared.lock().values.iter_mut().zip(nodes.values) {
            if value.is_retrieved && value.origin == Producer::Computed {
                value.tensor = found.tensor;
            }
        }
        Ok(())
    }
}

/// The size of each letter, and the value that first had it.
#[derive(Default)]
struct Letters(BTreeMap<char, (usize, usize)>);

impl Letters {
    fn learn(&mut self, nodes: &Nodes, value: usize, sizes: &[usize]) -> Result<()> {
        for (&label, &size) in nodes.values[value].form.labels.iter().zip(sizes) {
            let Some(letter) = label.filter(|&letter| letter != '_') else {
                continue;
            };
            let (known, source) = *self.0.entry(letter).or_insert((size, value));
            if known != size {
                let [source, value] = [source, value].map(|value| nodes.name(value));
                let message =
                    format!("`Dyn<'{letter}'>` is {known} in `{source}` but {size} in `{value}`");
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        Ok(())
    }
}

/// Returns the device of the inputs.
fn check_sources(nodes: &Nodes, live: &[bool], letters: &mut Letters) -> Result<Device> {
    let (mut first, mut of_constants) = (None, None);
    for (number, value) in nodes
        .values
        .iter()
        .enumerate()
        .filter(|&(number, it)| live[number] && it.origin != Producer::Computed)
    {
        let Some(tensor) = &value.tensor else {
            return Err(Error::new(
                ErrorKind::Graph,
                format!("the input `{}` is not set", nodes.describe(number)),
            ));
        };
        letters.learn(nodes, number, tensor.sizes())?;
        if value.origin == Producer::Constant {
            of_constants.get_or_insert(tensor.device());
            continue;
        }
        let (source, device) = first.get_or_insert((number, tensor.device()));
        if *device != tensor.device() {
            let message = format!(
                "`{}` is on {device} but `{}` is on {}",
                nodes.name(*source),
                nodes.name(number),
                tensor.device()
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
    }
    Ok(first
        .map(|(_, device)| device)
        .or(of_constants)
        .unwrap_or_default())
}

fn stages(nodes: &Nodes, live: &[bool]) -> Vec<Leg> {
    // For each value, the first stage that can use it and the stage whose program computes it.
    let (mut ready, mut home) = (vec![0; live.len()], vec![None; live.len()]);
    let mut stages: Vec<Leg> = Vec::new();
    for operation in nodes
        .operations
        .iter()
        .filter(|operation| live[operation.outputs.start])
    {
        let number = operation
            .inputs
            .iter()
            .map(|&input| ready[input])
            .max()
            .unwrap_or(0);
        stages.resize_with(stages.len().max(number + 1), Leg::default);
        for &input in &operation.inputs {
            let is_inside = home[input] == Some(number) && !operation.needs_values;
            if let Some(home) = home[input].filter(|_| !is_inside) {
                Vec::push(&mut stages[home].outputs, input);
            }
            if !is_inside
                && !operation.needs_values
                && nodes.values[input].origin != Producer::Constant
            {
                stages[number].inputs.push(input);
            }
        }
        let stage = &mut stages[number];
        for output in operation.outputs.clone() {
            (ready[output], home[output]) = if operation.needs_values {
                (number + 1, None)
            } else {
                (number, Some(number))
            };
            stage.outputs.extend(
                home[output]
                    .filter(|_| nodes.values[output].is_retrieved)
                    .map(|_| output),
            );
        }
        (if operation.needs_values {
            &mut stage.apart
        } else {
            &mut stage.fused
        })
        .push(operation.clone());
    }
    for values in stages
        .iter_mut()
        .flat_map(|stage| [&mut stage.inputs, &mut stage.outputs])
    {
        values.sort_unstable();
        values.dedup();
    }
    stages
}

fn tensor(nodes: &Nodes, value: usize) -> &RawTensor {
    nodes.values[value]
        .tensor
        .as_ref()
        .expect("a value is computed before it is used")
}

impl Leg {
    fn run(&mut self, nodes: &mut Nodes, device: &Device, letters: &mut Letters) -> Result<()> {
        let key = (
            device.clone(),
            self.inputs
                .iter()
                .map(|&input| tensor(nodes, input).sizes().into())
                .collect(),
        );
        let plan = match self.plans.iter().position(|plan| plan.key == key) {
            Some(position) => self.plans.remove(position),
            None => self.plan(nodes, key, letters)?,
        };
        self.plans.truncate(KEPT_PLANS - 1);
        self.plans.insert(0, plan);
        let plan = &self.plans[0];
        plan.sizes
            .iter()
            .try_for_each(|(value, sizes)| letters.learn(nodes, *value, sizes))?;

        let inputs: Vec<_> = self
            .inputs
            .iter()
            .map(|&input| tensor(nodes, input))
            .chain(&plan.constants)
            .collect();
        // SAFETY: the program was put together for values of these types and sizes.
        let results = plan
            .reserve
            .lend(|| unsafe { plan.program.run(&inputs, &mut [], &[]) })?;
        self.outputs
            .iter()
            .zip(results)
            .for_each(|(&value, result)| nodes.values[value].tensor = Some(result));
        for operation in &self.apart {
            let inputs = operation
                .inputs
                .iter()
                .map(|&input| tensor(nodes, input).to(device))
                .collect::<Result<Vec<_>>>()?;
            for (value, result) in operation.outputs.clone().zip((operation.run)(&inputs)?) {
                letters.learn(nodes, value, result.sizes())?;
                nodes.values[value].tensor = Some(result);
            }
        }
        Ok(())
    }

    fn plan(
        &self,
        nodes: &Nodes,
        key: (Device, Vec<Sizes>),
        letters: &mut Letters,
    ) -> Result<Agenda> {
        let (fusion, mut known, mut sizes) =
            (Fusion::new(key.0.clone()), BTreeMap::new(), Vec::new());
        for &input in &self.inputs {
            known.insert(
                input,
                fusion.input(&nodes.name(input), tensor(nodes, input))?,
            );
        }
        for operation in &self.fused {
            // An operation on constants alone meets no symbol, so it is simply done, here and now.
            let operand = |input: &usize| {
                known
                    .get(input)
                    .map_or_else(|| tensor(nodes, *input).to(&key.0), |it| Ok(it.clone()))
            };
            let inputs = operation
                .inputs
                .iter()
                .map(operand)
                .collect::<Result<Vec<_>>>()?;
            for (value, result) in operation.outputs.clone().zip((operation.run)(&inputs)?) {
                letters.learn(nodes, value, result.sizes())?;
                sizes.push((value, result.sizes().into()));
                known.insert(value, result);
            }
        }
        let (program, constants) =
            fusion.finish(self.outputs.iter().map(|output| &known[output]))?;
        Ok(Agenda {
            key,
            program,
            constants,
            sizes,
            reserve: Reserve::default(),
        })
    }
}
