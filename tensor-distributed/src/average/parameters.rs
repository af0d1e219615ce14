//! The parameters of a model that are trained.

use crate::agreement::Call;
use indicial::{
    __private::hooks::{StoredGradient, array_of, leaf_id},
    AnyTensor, DType, Error, ErrorKind, Float, Gradients, Result, Shape, Tensor,
    nn::{Module, Visitor},
};
use indicial_runtime::{Array, Device};
use std::collections::{HashMap, hash_map::Entry};

/// A leaf, and the form of its gradient.
#[derive(Clone)]
pub struct Parameter {
    name: String,
    pub leaf: u64,
    pub sizes: Vec<usize>,
    pub dtype: DType,
    pub device: Device,
}

impl Parameter {
    /// This rank's gradient, in the form that the ranks have compared.
    pub fn gradient(&self, gradients: &Gradients) -> Result<Option<StoredGradient>> {
        let mut gradient = StoredGradient::read(gradients, self.leaf)?;
        let (values, sizes) = match &mut gradient {
            None => return Ok(None),
            Some(StoredGradient::Dense(values)) => {
                let sizes = values.layout().sizes().to_vec();
                (values, sizes)
            }
            Some(StoredGradient::Rows { height, values, .. }) => {
                let sizes = vec![*height, values.layout().sizes()[1]];
                (values, sizes)
            }
        };
        if sizes != self.sizes || values.dtype() != self.dtype {
            let message = format!(
                "the gradient of `{}` is {} {sizes:?}, expected {} {:?}",
                self.name,
                values.dtype(),
                self.dtype,
                self.sizes
            );
            return Err(Error::new(ErrorKind::Gradient, message));
        }
        // `Gradients::set` takes a tensor from any device.
        if values.device() != self.device {
            *values = values.copy_to(self.device)?;
        }
        Ok(gradient)
    }

    /// Whether the array has the form of its dense gradient.
    pub fn fits(&self, array: &Array) -> bool {
        array.layout().sizes() == self.sizes
            && array.dtype() == self.dtype
            && array.device() == self.device
    }

    /// What this rank adds to a dense mean.
    pub fn dense(&self, gradient: Option<StoredGradient>) -> Result<Array> {
        match gradient {
            Some(gradient) => gradient.into_dense(),
            None => Array::zeros(self.device, self.dtype, &self.sizes),
        }
    }
}

/// Lists each leaf once, and states every parameter in the call.
pub fn survey(model: &impl Module, call: &mut Call) -> Vec<Parameter> {
    let mut list = List {
        call,
        parameters: Vec::new(),
        positions: HashMap::new(),
    };
    model.visit("", &mut list);
    list.parameters
}

struct List<'a> {
    call: &'a mut Call,
    parameters: Vec<Parameter>,
    /// Of each leaf in `parameters`.
    positions: HashMap<u64, usize>,
}

impl List<'_> {
    fn add(&mut self, name: &str, tensor: &AnyTensor) {
        let Some(array) = self.call.require(array_of(tensor)) else {
            return;
        };
        let remark = match leaf_id(tensor).map(|leaf| self.positions.entry(leaf)) {
            None => " and frozen".into(),
            Some(Entry::Occupied(known)) => {
                format!(" and tied to `{}`", self.parameters[*known.get()].name)
            }
            Some(Entry::Vacant(new)) => {
                let leaf = *new.key();
                new.insert(self.parameters.len());
                self.parameters.push(Parameter {
                    name: name.into(),
                    leaf,
                    sizes: tensor.sizes().to_vec(),
                    dtype: tensor.dtype().compute(),
                    device: array.device(),
                });
                String::new()
            }
        };
        self.call
            .state_array(format_args!("`{name}`"), &array, &remark);
    }
}

impl Visitor for List<'_> {
    fn parameter<S: Shape, E: Float>(&mut self, name: &str, tensor: &Tensor<S, E>) {
        self.add(name, &tensor.clone().into());
    }
}
