//! A model's tensors without their types, out and in.

use crate::{Visitor, VisitorMut, leaf::Leaf, prelude::*};
use std::collections::BTreeMap;

/// New values, by the model's names.
pub type Values = BTreeMap<String, AnyTensor>;

/// A parameter or a buffer.
pub struct Field {
    pub name: String,
    pub values: AnyTensor,
    pub leaf: Option<Leaf>,
}

pub fn fields(model: &impl Module) -> Vec<Field> {
    struct Collect(Vec<Field>);

    impl Visitor for Collect {
        fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &Tensor<S, E>) {
            self.buffer(name, tensor);
        }

        fn buffer<S: Shape, E: Element>(&mut self, name: &str, tensor: &Tensor<S, E>) {
            self.0.push(Field {
                name: name.into(),
                values: tensor.detach().into(),
                leaf: Leaf::of(tensor),
            });
        }
    }

    let mut collect = Collect(Vec::new());
    model.visit("", &mut collect);
    collect.0
}

/// The model keeps its leaves and its devices, and the tensors that `values` does not name.
pub fn overwrite(model: &mut impl Module, values: Values) {
    struct Overwrite(Values);

    impl VisitorMut for Overwrite {
        fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
            self.buffer(name, tensor);
        }

        fn buffer<S: Shape, E: Element>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
            let Some(loaded) = self.0.get(name) else {
                return;
            };
            let loaded: Tensor<S, E> = loaded
                .try_into_tensor()
                .expect("`visit` and `visit_mut` show the same tensors");
            let loaded = loaded.to(&tensor.device());
            // Only a layout that was chosen is worth a copy.
            if tensor.layout().is_dense() && !tensor.layout().is_row_major() {
                tensor!(mut tensor[..] = loaded[..]);
            } else {
                *tensor = tensor.__with_values(loaded);
            }
        }
    }

    no_grad(|| model.visit_mut("", &mut Overwrite(values)));
}
