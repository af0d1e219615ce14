//! Gives every rank the same model.

use crate::{World, agreement::Call};
use indicial::{
    __private::hooks::{array_of, tensor_of},
    DType, Device, Element, Float, Result, Shape, Tensor,
    nn::{Module, VisitorMut},
    no_grad, tensor,
};
use std::vec;

/// # Models
impl World {
    /// Copies the parameters and buffers of rank 0 into every rank's model. Parameters stay the leaves that they were.
    ///
    /// # Errors
    /// With a list of the tensors whose names, sizes, types or kinds of device differ between the ranks.
    pub fn broadcast(&self, model: &mut impl Module) -> Result<()> {
        let mut survey = Survey {
            call: Call::new("broadcast"),
            forms: Vec::new(),
        };
        model.visit_mut("", &mut survey);
        self.together(survey.call, || {
            let mut overwrite = Overwrite {
                world: self,
                agreed: survey.forms.into_iter(),
                outcome: Ok(()),
            };
            no_grad(|| model.visit_mut("", &mut overwrite));
            overwrite.outcome?;
            assert!(overwrite.agreed.len() == 0, "{FICKLE}");
            Ok(())
        })
    }
}

const FICKLE: &str = "`visit_mut` must show the same tensors each time";

#[derive(PartialEq)]
struct TensorForm {
    sizes: Vec<usize>,
    dtype: DType,
    device: Device,
}

impl TensorForm {
    fn of<S: Shape, E: Element>(tensor: &Tensor<S, E>) -> Self {
        Self {
            sizes: tensor.layout().sizes().to_vec(),
            dtype: E::DTYPE,
            device: tensor.device(),
        }
    }
}

struct Survey {
    call: Call,
    forms: Vec<TensorForm>,
}

impl VisitorMut for Survey {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
        self.buffer(name, tensor);
    }

    fn buffer<S: Shape, E: Element>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
        if let Some(array) = self.call.require(array_of(&tensor.detach().into())) {
            self.call.state_array(format_args!("`{name}`"), &array, "");
        }
        self.forms.push(TensorForm::of(tensor));
    }
}

/// Takes one tensor at a time, so that no rank holds the model twice.
struct Overwrite<'a> {
    world: &'a World,
    agreed: vec::IntoIter<TensorForm>,
    outcome: Result<()>,
}

impl Overwrite<'_> {
    fn receive<S: Shape, E: Element>(&self, tensor: &Tensor<S, E>) -> Result<Tensor<S, E>> {
        let own = array_of(&tensor.detach().into())?;
        let engine = self.world.engine(own.device());
        let received = engine.broadcast(&own, 0)?;
        engine.finish()?;
        tensor_of(received).try_into_tensor()
    }
}

impl VisitorMut for Overwrite<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &mut Tensor<S, E>) {
        self.buffer(name, tensor);
    }

    fn buffer<S: Shape, E: Element>(&mut self, _: &str, tensor: &mut Tensor<S, E>) {
        // The engines trust the sizes that the ranks compared.
        assert!(
            self.agreed.next() == Some(TensorForm::of(tensor)),
            "{FICKLE}"
        );
        if self.outcome.is_ok() {
            self.outcome = self.receive(tensor).map(|first| {
                if self.world.rank() != 0 {
                    tensor!(mut tensor[..] = first[..]);
                }
            });
        }
    }
}
