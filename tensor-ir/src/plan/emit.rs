//! Writes grouped stages as a [`Plan`].

use super::{schedule::StageGroup, stage::*, value::*, *};
use crate::formula;
use std::collections::{BTreeSet, HashMap, HashSet};

pub fn emit(draft: Draft, groups: Vec<StageGroup>) -> Plan {
    let results: HashSet<_> = draft.program.results.iter().copied().collect();
    let is_hidden = |tensor: &TensorId| {
        draft.program.tensors[*tensor].role == Role::Defined && !results.contains(tensor)
    };
    let mut lives: Vec<Option<Life>> = vec![None; draft.dtypes.len()];
    for (position, group) in groups.iter().enumerate() {
        for access in group
            .stages
            .iter()
            .flat_map(|stage| stage.accesses(&draft.values))
        {
            lives[access.tensor]
                .get_or_insert(Life {
                    first: position,
                    last: position,
                })
                .last = position;
        }
    }
    let mut releases = vec![vec![]; groups.len()];
    for tensor in (0..lives.len()).filter(is_hidden) {
        if let Some(life) = lives[tensor] {
            releases[life.last].push(tensor);
        }
    }

    let mut emitter = Emitter {
        draft: &draft,
        uniforms: Numbering::default(),
    };
    let mut steps = Vec::new();
    for (group, release) in groups.iter().zip(releases) {
        let is_local =
            |&tensor: &TensorId| lives[tensor].is_some_and(|life| life.first == life.last);
        steps.push(Step {
            work: emitter.work(group, release.iter().copied().filter(is_local)),
            release,
        });
    }

    let mut builder = FormulaBuilder::new(&draft.values, |facts| {
        matches!(facts.node, ValueNode::Number(_) | ValueNode::Int(_))
    });
    builder.formula.outputs = emitter
        .uniforms
        .items
        .iter()
        .map(|&value| builder.step(value))
        .collect();
    let host = |&input: &Value| match &draft.values[input].node {
        ValueNode::Int(int) => Host::Int(int.clone()),
        ValueNode::Number(slot) => Host::Number(*slot),
        _ => unreachable!("the builder takes only these as inputs"),
    };
    let hosts = builder.inputs.iter().map(host).collect();
    let uniforms = builder.formula;
    Plan {
        program: draft.program,
        dtypes: draft.dtypes,
        rules: draft.rules,
        uniforms,
        hosts,
        steps,
        rounding: draft.rounding,
    }
}

/// The first and the last group that use a tensor.
#[derive(Clone, Copy)]
struct Life {
    first: usize,
    last: usize,
}

struct Emitter<'a> {
    draft: &'a Draft,
    uniforms: Numbering<Value>,
}

impl Emitter<'_> {
    fn work(&mut self, group: &StageGroup, locals: impl Iterator<Item = TensorId>) -> Work {
        let first = &group.stages[0];
        let head = match &first.kind {
            StageKind::Check(check) => {
                return Work::Check(
                    check.clone(),
                    (!first.writes.is_empty()).then(|| self.pass(first, &[]).0),
                );
            }
            StageKind::View => return Work::View(self.pass(first, &group.slots[0]).0),
            StageKind::Primitive(primitive, operands) => {
                let operands = operands.iter().map(|operand| operand.tensor).collect();
                return Work::Primitive(PrimitiveStep {
                    primitive: *primitive,
                    operands,
                    result: first.writes[0].access.tensor,
                });
            }
            StageKind::Loop(work, _) => return Work::Loop(work.clone()),
            StageKind::Pass => None,
            StageKind::Walk(walk, _) => {
                let walk = walk.convert(|stage| self.pass(stage, &[]).0);
                Some(Head::Walk(walk.into()))
            }
            StageKind::Contraction(factors) => Some(Head::Contraction {
                factors: factors.clone(),
                target: first.writes[0].access.clone(),
            }),
            StageKind::Tile(columns) => {
                let (pass, inputs) = self.pass(first, &group.slots[0]);
                let columns = inputs.iter().rev().fold(0, |bits, input| {
                    bits << 1 | u32::from(columns.contains(input))
                });
                Some(Head::Tile { pass, columns })
            }
        };
        let stages = group
            .stages
            .iter()
            .zip(&group.slots)
            .skip(usize::from(head.is_some()));
        let passes = stages
            .map(|(stage, slots)| self.pass(stage, slots).0)
            .collect();
        let locals = describe_locals(group, locals);
        Work::Kernel(Kernel {
            name: self.name(group),
            head,
            passes,
            locals,
        })
    }

    fn name(&self, group: &StageGroup) -> String {
        let written: BTreeSet<_> = group
            .stages
            .iter()
            .flat_map(|stage| &stage.writes)
            .map(|w| w.access.tensor)
            .collect();
        let names = written
            .into_iter()
            .map(|tensor| self.draft.program.tensors[tensor].name.as_str());
        let mut names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        names.dedup();
        names.join(", ")
    }

    /// The pass, and the value behind each of its inputs.
    fn pass(&mut self, stage: &Stage, slots: &[IndexId]) -> (Pass, Vec<Value>) {
        let values = &self.draft.values;
        let is_input = |facts: &Facts| match facts.node {
            ValueNode::Const(_) => false,
            ValueNode::Load(_) | ValueNode::Position(_) => true,
            _ => facts.is_uniform,
        };
        let mut builder = FormulaBuilder::new(values, is_input);
        let mut outputs = Numbering::default();
        let mut sinks = Vec::new();
        for Write {
            access,
            value,
            combine,
        } in &stage.writes
        {
            let step = builder.step(*value);
            // With several stores, one could overwrite the input that another still needs.
            let source = match builder.formula.steps[step].0 {
                formula::Instruction::Input(input)
                    if *combine != Combine::Store || stage.writes.len() == 1 =>
                {
                    Source::Input(input)
                }
                _ => Source::Output(outputs.number(step)),
            };
            sinks.push(Sink {
                access: access.clone(),
                combine: *combine,
                source,
            });
        }
        let input = |&value: &Value| match &values[value].node {
            ValueNode::Load(access) => Input::Load(access.clone()),
            ValueNode::Position(subscript) => Input::Position(subscript.clone()),
            _ => Input::Uniform(self.uniforms.number(value)),
        };
        let inputs = builder.inputs.iter().map(input).collect();
        let pass = Pass {
            indices: stage.indices.clone(),
            serial: stage.serial.clone(),
            slots: slots.to_vec(),
            inputs,
            formula: Formula {
                outputs: outputs.items,
                ..builder.formula
            },
            sinks,
        };
        (pass, builder.inputs)
    }
}

fn describe_locals(group: &StageGroup, tensors: impl Iterator<Item = TensorId>) -> Vec<Local> {
    let mut definitions = HashMap::new();
    for (stage, slots) in group.stages.iter().zip(&group.slots) {
        for write in &stage.writes {
            definitions
                .entry(write.access.tensor)
                .or_insert((&write.access, slots));
        }
    }
    let describe = |tensor| {
        let (access, slots) = definitions[&tensor];
        let slot = |subscript| {
            slots
                .iter()
                .position(|&index| bare(subscript) == Some(index))
        };
        Local {
            tensor,
            slots: access.subscripts.iter().map(slot).collect(),
        }
    };
    tensors.map(describe).collect()
}

/// Distinct items, numbered in the order in which they came.
struct Numbering<T> {
    items: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            numbers: HashMap::new(),
        }
    }
}

impl<T: Copy + Eq + std::hash::Hash> Numbering<T> {
    fn number(&mut self, item: T) -> usize {
        *self.numbers.entry(item).or_insert_with(|| {
            self.items.push(item);
            self.items.len() - 1
        })
    }
}

/// Flattens values into a formula.
struct FormulaBuilder<'a> {
    values: &'a Values,
    is_input: fn(&Facts) -> bool,
    formula: Formula,
    inputs: Vec<Value>,
    steps: HashMap<Value, usize>,
}

impl<'a> FormulaBuilder<'a> {
    fn new(values: &'a Values, is_input: fn(&Facts) -> bool) -> Self {
        Self {
            values,
            is_input,
            formula: Formula::default(),
            inputs: vec![],
            steps: HashMap::new(),
        }
    }

    /// The step that computes `root`, added with all that it needs unless it is there already.
    fn step(&mut self, root: Value) -> usize {
        let is_closed =
            |value| self.steps.contains_key(&value) || (self.is_input)(&self.values[value]);
        for value in self.values.bottom_up(root, is_closed) {
            if !self.steps.contains_key(&value) {
                self.push(value);
            }
        }
        self.steps[&root]
    }

    /// Takes an input, or a value whose arguments have their steps.
    fn push(&mut self, value: Value) {
        let facts = &self.values[value];
        let step = match &facts.node {
            _ if (self.is_input)(facts) => {
                self.inputs.push(value);
                formula::Instruction::Input(self.inputs.len() - 1)
            }
            ValueNode::Const(constant) => formula::Instruction::Const(*constant),
            ValueNode::Call(op, arguments) => {
                formula::Instruction::Call(*op, arguments.iter().map(|it| self.steps[it]).collect())
            }
            ValueNode::Cast(to, inner) => formula::Instruction::Cast(*to, self.steps[inner]),
            _ => unreachable!("every other leaf is an input"),
        };
        self.steps.insert(value, self.formula.steps.len());
        self.formula.steps.push((step, facts.dtype));
    }
}
