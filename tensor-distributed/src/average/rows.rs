//! Gives the ranks' row-sparse gradients the same rows, so that their values can be reduced like dense ones.
//!
//! Gathering the values would send fewer bytes. But a GPU adds up repeated rows in no fixed order, so the ranks would
//! drift apart.

use super::parameters::Parameter;
use crate::engine::{Engine, Processes};
use indicial::{
    __private::hooks::{StoredGradient, array_of, tensor_of},
    AnyTensor, Dyn, Result,
};
use indicial_runtime::Array;

/// Pads the lists of rows to one length.
const NO_ROW: i64 = -1;

/// The rows that any rank has, in order, and this rank's values for them. No rank has more than `most`.
pub fn align(
    processes: &Processes,
    parameter: &Parameter,
    own: Option<StoredGradient>,
    most: usize,
) -> Result<(Vec<i64>, Array)> {
    let Some(StoredGradient::Rows { rows, values, .. }) = own else {
        let union = union_of(processes, Vec::new(), most)?;
        let sizes = [union.len(), parameter.sizes[1]];
        let zeros = Array::zeros(parameter.device, parameter.dtype, &sizes)?;
        return Ok((union, zeros));
    };
    let union = union_of(processes, rows.clone(), most)?;
    let place = |row: &i64| union.partition_point(|other| other < row) as i64;
    let renumbered = StoredGradient::Rows {
        height: union.len(),
        rows: rows.iter().map(place).collect(),
        values,
    };
    Ok((union, renumbered.into_dense()?))
}

fn union_of(processes: &Processes, mut own: Vec<i64>, most: usize) -> Result<Vec<i64>> {
    own.resize(most, NO_ROW);
    let all = processes.all_gather(&array_of(&AnyTensor::from_vec(own, &[most])?)?)?;
    let mut union = tensor_of(all)
        .try_into_tensor::<(Dyn<'r'>, Dyn<'n'>), i64>()?
        .into_vec();
    union.retain(|&row| row != NO_ROW);
    union.sort_unstable();
    union.dedup();
    Ok(union)
}
