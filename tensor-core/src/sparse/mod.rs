//! Sparse tensors.

pub(crate) mod product {
    use crate::{
        Error, ErrorKind, Result,
        raw::RawTensor,
        site::{Argument, Results, Site},
    };

    /// Runs a call of `tensor!` in which some input stands in for a sparse tensor.
    pub fn run(
        _: &'static Site,
        _: &[&RawTensor],
        _: &mut [&mut RawTensor],
        _: &[Argument],
    ) -> Result<Results> {
        Err(Error::new(ErrorKind::Shape, "a sparse operand"))
    }
}
