//! A table of a model's tensors.

use crate::{Visitor, leaf::Leaf, prelude::*};
use std::collections::HashMap;

/// A line for each tensor of a model, with its name, shape, element type and device, and whether it trains. The last
/// line counts the parameters' elements.
///
/// A parameter trains only if it is a leaf. One that was made without `requires_grad` is listed as frozen. One that
/// was computed from a leaf, as by `w.requires_grad() * 0.02`, never trains either, and the table says so.
///
/// ```
/// # use indicial_core::Tensor;
/// let model = (Tensor::from([1.0f32, 2.0]).requires_grad(), Tensor::from([[3.0f32]]));
/// let table = "\
/// 0  [2]     f32  cpu  trains
/// 1  [1, 1]  f32  cpu  frozen
/// 2 of 3 parameters train";
/// assert_eq!(indicial_nn::summary(&model), table);
/// ```
#[must_use = "it returns the table, for `println!`"]
pub fn summary(module: &impl Module) -> String {
    let mut table = Table::default();
    module.visit("", &mut table);
    let width = |column: usize| {
        let widths = table.rows.iter().map(|row| row[column].chars().count());
        widths.max().unwrap_or(0)
    };
    let [names, shapes, types, devices] = [0, 1, 2, 3].map(width);
    let line = |[name, shape, dtype, device, role]: &[String; 5]| {
        format!("{name:names$}  {shape:shapes$}  {dtype:types$}  {device:devices$}  {role}\n")
    };
    let lines: String = table.rows.iter().map(line).collect();
    let total = crate::parameter_count(module);
    format!("{lines}{} of {total} parameters train", table.training)
}

#[derive(Default)]
struct Table {
    rows: Vec<[String; 5]>,
    /// The first field that holds each leaf.
    owners: HashMap<Leaf, String>,
    training: usize,
}

impl Table {
    fn add<S: Shape, E: Element>(&mut self, name: &str, tensor: &Tensor<S, E>, role: String) {
        self.rows.push([
            name.into(),
            format!("{:?}", tensor.sizes()),
            E::DTYPE.to_string(),
            tensor.device().to_string(),
            role,
        ]);
    }
}

impl Visitor for Table {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &Tensor<S, E>) {
        let role = match Leaf::of(tensor) {
            Some(leaf) if self.owners.contains_key(&leaf) => {
                format!("tied to {}", self.owners[&leaf])
            }
            Some(leaf) => {
                self.owners.insert(leaf, name.into());
                self.training += tensor.len();
                "trains".into()
            }
            None if tensor.is_tracked() => "never trains: computed from a leaf".into(),
            None => "frozen".into(),
        };
        self.add(name, tensor, role);
    }

    fn buffer<S: Shape, E: Element>(&mut self, name: &str, tensor: &Tensor<S, E>) {
        self.add(name, tensor, "buffer".into());
    }
}
