//! Writes grouped stages as a [`Plan`].

use super::{schedule::Group, stage::*, value::*, *};
use crate::formula;
use std::collections::{BTreeSet, HashMap};

pub fn emit(draft: Draft, groups: Vec<Group>) -> Plan {
    let used = |group: &Group| -> BTreeSet<TensorId> {
        group
            .stages
            .iter()
            .flat_map(|stage| stage.accesses(&draft.values))
            .map(|access| access.tensor)
            .collect()
    };
    let uses: Vec<_> = groups.iter().map(used).collect();
    let is_hidden = |tensor: &TensorId| {
        draft.program.tensors[*tensor].role == Role::Defined && !draft.program.results.contains(tensor)
    };

    let mut emitter = Emitter { draft: &draft, uniforms: Vec::new() };
    let mut steps = Vec::new();
    for (position, group) in groups.iter().enumerate() {
        let absent_from =
            |others: &[BTreeSet<TensorId>], tensor| others.iter().all(|used| !used.contains(&tensor));
        let last_uses = uses[position].iter().copied().filter(is_hidden);
        let release: Vec<_> =
            last_uses.filter(|&tensor| absent_from(&uses[position + 1..], tensor)).collect();
        let locals = release.iter().copied().filter(|&tensor| absent_from(&uses[..position], tensor));
        steps.push(Step { work: emitter.work(group, locals), release });
    }

    let mut builder =
        Builder::new(&draft.values, |facts| matches!(facts.node, Node::Number(_) | Node::Int(_)));
    builder.formula.outputs = emitter.uniforms.iter().map(|&value| builder.step(value)).collect();
    let host = |&input: &Value| match &draft.values[input].node {
        Node::Int(int) => Host::Int(int.clone()),
        Node::Number(slot) => Host::Number(*slot),
        _ => unreachable!("the builder takes only these as inputs"),
    };
    let (hosts, uniforms) = (builder.inputs.iter().map(host).collect(), builder.formula);
    Plan { program: draft.program, dtypes: draft.dtypes, rules: draft.rules, uniforms, hosts, steps }
}

struct Emitter<'a> {
    draft: &'a Draft,
    uniforms: Vec<Value>,
}

impl Emitter<'_> {
    fn work(&mut self, group: &Group, locals: impl Iterator<Item = TensorId>) -> Work {
        let first = &group.stages[0];
        let head = match &first.kind {
            Kind::Check(check) => {
                return Work::Check(
                    check.clone(),
                    (!first.writes.is_empty()).then(|| self.pass(first, &[]).0),
                );
            }
            Kind::View => return Work::View(self.pass(first, &group.slots[0]).0),
            Kind::Pass => None,
            Kind::Contraction(factors) => {
                Some(Head::Contraction { factors: factors.clone(), target: first.writes[0].access.clone() })
            }
            Kind::Tile(columns) => {
                let (pass, inputs) = self.pass(first, &group.slots[0]);
                let columns =
                    inputs.iter().rev().fold(0, |bits, input| bits << 1 | u32::from(columns.contains(input)));
                Some(Head::Tile { pass, columns })
            }
        };
        let stages = group.stages.iter().zip(&group.slots).skip(usize::from(head.is_some()));
        let passes = stages.map(|(stage, slots)| self.pass(stage, slots).0).collect();
        let locals = locals.map(|tensor| local(group, tensor)).collect();
        Work::Kernel(Kernel { name: self.name(group), head, passes, locals })
    }

    fn name(&self, group: &Group) -> String {
        let written: BTreeSet<_> =
            group.stages.iter().flat_map(|stage| &stage.writes).map(|w| w.access.tensor).collect();
        let names = written.into_iter().map(|tensor| self.draft.program.tensors[tensor].name.as_str());
        names.filter(|name| !name.is_empty()).collect::<Vec<_>>().join(", ")
    }

    /// The pass, and the value behind each of its inputs.
    fn pass(&mut self, stage: &Stage, slots: &[IndexId]) -> (Pass, Vec<Value>) {
        let values = &self.draft.values;
        let is_input = |facts: &Facts| match facts.node {
            Node::Const(_) => false,
            Node::Load(_) | Node::Position(_) => true,
            _ => facts.is_uniform,
        };
        let mut builder = Builder::new(values, is_input);
        let mut sinks = Vec::new();
        for Write { access, value, combine } in &stage.writes {
            let step = builder.step(*value);
            // With several stores, one could overwrite the input that another still needs.
            let source = match builder.formula.steps[step].0 {
                formula::Step::Input(input) if *combine != Combine::Store || stage.writes.len() == 1 => {
                    Source::Input(input)
                }
                _ => Source::Output(position_or_push(&mut builder.formula.outputs, step)),
            };
            sinks.push(Sink { access: access.clone(), combine: *combine, source });
        }
        let input = |&value: &Value| match &values[value].node {
            Node::Load(access) => Input::Load(access.clone()),
            Node::Position(subscript) => Input::Position(subscript.clone()),
            _ => Input::Uniform(position_or_push(&mut self.uniforms, value)),
        };
        let inputs = builder.inputs.iter().map(input).collect();
        let (indices, serial) = (stage.indices.clone(), stage.serial.clone());
        (
            Pass { indices, serial, slots: slots.to_vec(), inputs, formula: builder.formula, sinks },
            builder.inputs,
        )
    }
}

fn local(group: &Group, tensor: TensorId) -> Local {
    let mut stages = group.stages.iter().zip(&group.slots);
    let (write, slots) =
        stages.find_map(|(stage, slots)| Some((stage.write_to(tensor)?, slots))).expect("a definition");
    let slot = |subscript: &Subscript| slots.iter().position(|&index| *subscript == Subscript::Whole(index));
    Local { tensor, slots: write.access.subscripts.iter().map(slot).collect() }
}

fn position_or_push<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// Flattens values into a formula.
struct Builder<'a> {
    values: &'a Values,
    is_input: fn(&Facts) -> bool,
    formula: Formula,
    inputs: Vec<Value>,
    steps: HashMap<Value, usize>,
}

impl<'a> Builder<'a> {
    fn new(values: &'a Values, is_input: fn(&Facts) -> bool) -> Self {
        Self { values, is_input, formula: Formula::default(), inputs: vec![], steps: HashMap::new() }
    }

    fn step(&mut self, value: Value) -> usize {
        if let Some(&step) = self.steps.get(&value) {
            return step;
        }
        let facts = &self.values[value];
        let step = match &facts.node {
            _ if (self.is_input)(facts) => formula::Step::Input(position_or_push(&mut self.inputs, value)),
            Node::Const(constant) => formula::Step::Const(*constant),
            Node::Call(op, arguments) => {
                formula::Step::Call(*op, arguments.iter().map(|&a| self.step(a)).collect())
            }
            Node::Cast(to, inner) => formula::Step::Cast(*to, self.step(*inner)),
            _ => unreachable!("every other leaf is an input"),
        };
        self.formula.steps.push((step, facts.dtype));
        *self.steps.entry(value).or_insert(self.formula.steps.len() - 1)
    }
}
