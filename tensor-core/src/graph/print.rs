//! A graph as text and as Graphviz.

use super::{Graph, Nodes, Producer};
use std::fmt::{self, Write};

impl Nodes {
    pub(super) fn name(&self, number: usize) -> String {
        let kind = match self.values[number].origin {
            Producer::Input => "input",
            Producer::Constant => "constant",
            Producer::Computed => "t",
        };
        let rank = || {
            self.values[..number]
                .iter()
                .filter(|other| other.origin == self.values[number].origin)
                .count()
        };
        self.values[number]
            .name
            .clone()
            .unwrap_or_else(|| format!("{kind}{}", rank()))
    }

    /// Such as `x: f32[n, 2]`.
    pub(super) fn describe(&self, number: usize) -> String {
        let value = &self.values[number];
        let dim = |(size, label): (&Option<usize>, &Option<char>)| {
            size.map_or(label.unwrap_or('_').into(), |size| size.to_string())
        };
        let (dtype, dims): (_, Vec<String>) = match &value.tensor {
            Some(tensor) if value.origin == Producer::Constant => (
                tensor.dtype(),
                tensor.sizes().iter().map(usize::to_string).collect(),
            ),
            _ => (
                value.form.dtype,
                value
                    .form
                    .dims
                    .iter()
                    .zip(value.form.labels)
                    .map(dim)
                    .collect(),
            ),
        };
        format!("{}: {dtype}[{}]", self.name(number), dims.join(", "))
    }

    /// Each value that a result needs, with the name and the inputs of the operation that makes it.
    fn listing(&self) -> impl Iterator<Item = (usize, Option<(&str, &[usize])>)> {
        let live = self.live();
        (0..self.values.len())
            .filter(move |&value| live[value])
            .map(|value| {
                let operation = self.operations.get(
                    self.operations
                        .partition_point(|it| it.outputs.end <= value),
                );
                (
                    value,
                    operation
                        .filter(|it| it.outputs.contains(&value))
                        .map(|it| (&it.name[..], &it.inputs[..])),
                )
            })
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.nodes.lock();
        for (value, operation) in nodes.listing() {
            f.write_str(&nodes.describe(value))?;
            if let Some((name, inputs)) = operation {
                write!(
                    f,
                    " = {name} of {}",
                    inputs
                        .iter()
                        .map(|&input| nodes.name(input))
                        .collect::<Vec<_>>()
                        .join(", ")
                )?;
            }
            writeln!(
                f,
                "{}",
                if nodes.values[value].is_retrieved {
                    " (retrieved)"
                } else {
                    ""
                }
            )?;
        }
        Ok(())
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Graph {
    /// The operations that the results need, in Graphviz's DOT language.
    pub fn to_dot(&self) -> String {
        let (nodes, mut text) = (self.nodes.lock(), String::from("digraph {\n"));
        for (value, operation) in nodes.listing() {
            let (name, inputs) = operation.unwrap_or_default();
            let label = format!("{name}\n{}", nodes.describe(value));
            let label = label
                .trim_start()
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n");
            let shape = if operation.is_some() {
                "box"
            } else {
                "ellipse"
            };
            let borders = 1 + u8::from(nodes.values[value].is_retrieved);
            let _ = writeln!(
                text,
                "  n{value} [label=\"{label}\", shape={shape}, peripheries={borders}];"
            );
            inputs
                .iter()
                .for_each(|input| _ = writeln!(text, "  n{input} -> n{value};"));
        }
        text + "}\n"
    }
}
