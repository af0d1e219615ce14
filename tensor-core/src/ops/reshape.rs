//! The same elements, in row-major order, under other sizes.

use super::shape_error;
use crate::{
    Result,
    layout::{Layout, Sizes},
    raw::RawTensor,
    raw::track,
    site,
};

/// Copies only if no strides give the result and `may_copy`.
#[track_caller]
pub fn reshape(x: &RawTensor, sizes: &[usize], may_copy: bool) -> Result<RawTensor> {
    let (old, new) = (x.layout(), Layout::row_major(sizes)?);
    if old.len() != new.len() {
        return shape_error(format!(
            "cannot reshape {:?} to {sizes:?}: {} elements are not {}",
            old.sizes(),
            old.len(),
            new.len()
        ));
    }
    match old.strides_for(sizes) {
        Some(strides) => Ok(track::derive(
            x.view(sizes, &strides, old.offset())?,
            &[x],
            || {
                let source = Sizes::from_slice(old.sizes());
                move |flow| Ok([Some(reshape(&flow, &source, true)?)].into_iter().collect())
            },
        )),
        None if may_copy => reshape(&site::copy(x, x.dtype())?, sizes, false),
        None => shape_error(format!(
            "cannot view {:?} with strides {:?} as {sizes:?} without a copy",
            old.sizes(),
            old.strides()
        )),
    }
}
