//! What every back end does around the kernel of a primitive.

use super::frame::Frame;
use crate::{Layout, Result};
use indicial_ir::{Access, DType, TensorId, plan::PrimitiveStep, sizes::Dims};

impl Frame<'_> {
    /// Allocates the result and, unless that is empty, has `bind` add the launches for row-major operands of the
    /// types that are `wanted`. `copy` defines its second access from its first.
    pub fn with_row_major(
        &mut self,
        step: &PrimitiveStep,
        wanted: impl Fn(DType) -> DType,
        copy: impl Fn(&mut Frame, &Access, &Access) -> Result<()>,
        bind: impl FnOnce(&mut Frame, &[TensorId], TensorId) -> Result<()>,
    ) -> Result<()> {
        self.allocate(step.result)?;
        if self.shape(step.result).contains(&0) {
            return Ok(());
        }
        let mut operands = step.operands.clone();
        for tensor in &mut operands {
            let dtype = wanted(self.dtype(*tensor));
            if dtype != self.dtype(*tensor)
                || !Layout::from_lowest(self.shape(*tensor), self.strides(*tensor))?.is_row_major()
            {
                let axes: Dims = Dims::from_slice(self.shape(*tensor))
                    .into_iter()
                    .map(|size| self.add_index(size))
                    .collect();
                let ordered = self.add_tensor(dtype, &axes);
                copy(self, &Access::whole(*tensor, axes), &ordered)?;
                *tensor = ordered.tensor;
            }
        }
        bind(self, &operands, step.result)?;
        operands
            .iter()
            .filter(|copy| !step.operands.contains(copy))
            .for_each(|&copy| self.release(copy));
        Ok(())
    }
}
