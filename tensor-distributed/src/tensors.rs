//! Exchanges of single tensors.

use crate::{
    Reduction, World,
    agreement::Call,
    engine::{Engine, reduced_as, segment},
};
use indicial::{
    __private::hooks::{array_of, tensor_of},
    DType, Element, Error, ErrorKind, Numeric, Result, Shape, Tensor,
};
use indicial_runtime::Array;

/// # Tensors
///
/// Every rank passes a tensor of the same sizes and type, all on the CPU or each on its GPU. Results are on the same
/// device, and are not tracked.
impl World {
    /// The tensor of rank `root`.
    ///
    /// # Errors
    /// If there is no such rank, or the ranks differ.
    pub fn broadcast_tensor<S: Shape, E: Element>(
        &self,
        tensor: &Tensor<S, E>,
        root: usize,
    ) -> Result<Tensor<S, E>> {
        let mut call = Call::new("broadcast_tensor");
        call.state("the root", root);
        if root >= self.size() {
            let message = format!(
                "the root is rank {root}, but the last is {}",
                self.size() - 1
            );
            call.refuse(Error::new(ErrorKind::OutOfRange, message));
        }
        let result = self.exchange(call, tensor, |engine, array| engine.broadcast(&array, root))?;
        tensor_of(result).try_into_tensor()
    }

    /// Combines the ranks' tensors element by element. Half types are combined as `f32`, and rounded once.
    ///
    /// # Errors
    /// For the mean of integers, for `u64`, or if the ranks differ.
    pub fn all_reduce<S: Shape, E: Numeric>(
        &self,
        tensor: &Tensor<S, E>,
        reduction: Reduction,
    ) -> Result<Tensor<S, E>> {
        let mut call = Call::new("all_reduce");
        call.state("the reduction", format_args!("{reduction:?}"));
        let wide = call.require(widened(E::DTYPE, reduction));
        let result = self.exchange(call, tensor, |engine, array| {
            let wide = wide.expect("the call was not refused");
            engine.all_reduce(array_of(&tensor_of(array).cast(wide))?, reduction)
        })?;
        tensor_of(result).cast(E::DTYPE).try_into_tensor()
    }

    /// The tensor of each rank, in their order.
    ///
    /// # Errors
    /// If the ranks differ.
    pub fn all_gather<S: Shape, E: Element>(
        &self,
        tensor: &Tensor<S, E>,
    ) -> Result<Vec<Tensor<S, E>>> {
        let call = Call::new("all_gather");
        let all = self.exchange(call, tensor, |engine, array| engine.all_gather(&array))?;
        let part = |rank| segment(&all, rank * tensor.len(), tensor.layout().sizes());
        (0..self.size())
            .map(|rank| tensor_of(part(rank)?).try_into_tensor())
            .collect()
    }

    fn exchange<S: Shape, E: Element>(
        &self,
        mut call: Call,
        tensor: &Tensor<S, E>,
        start: impl FnOnce(&dyn Engine, Array) -> Result<Array>,
    ) -> Result<Array> {
        let array = call.require(array_of(&tensor.detach().into()));
        if let Some(array) = &array {
            call.state_array("the tensor", array, "");
        }
        self.together(call, || {
            let array = array.expect("the call was not refused");
            let engine = self.engine(array.device());
            let result = start(engine, array)?;
            engine.finish().map(|()| result)
        })
    }
}

fn widened(dtype: DType, reduction: Reduction) -> Result<DType> {
    reduced_as(dtype)
        .filter(|wide| reduction != Reduction::Mean || wide.is_float())
        .ok_or_else(|| {
            let message =
                format!("there is no {reduction:?} of {dtype}; cast the tensor to a float");
            Error::new(ErrorKind::DType, message)
        })
}
