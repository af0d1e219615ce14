//! Sparse times dense, and its gradients.

use super::{
    entries::{Entries, cast, spread},
    kernels,
    pattern::Pattern,
};
use crate::{
    DType, Error, ErrorKind, Result, autograd,
    layout::Sizes,
    ops::{matmul::matmul, read, reshape::reshape, shape_error, view::permute},
    raw::RawTensor,
    site::Site,
};
use indicial_ir::*;
use std::sync::{Arc, LazyLock};

impl Entries {
    /// Sums over the columns of this matrix and an axis of `dense`, where the rows then stand.
    pub fn times(&self, dense: &RawTensor, axis: usize) -> Result<RawTensor> {
        let ([height, depth], sizes) = (self.sizes(), dense.sizes());
        if sizes[axis] != depth {
            let own = self.sizes();
            return shape_error(format!(
                "cannot matmul {own:?} by {sizes:?}: {depth} is not {}",
                sizes[axis]
            ));
        }
        let (here, there) = (self.values.device(), dense.device());
        if here != there {
            let message =
                format!("the sparse matrix is on {here} but the dense one is on {there}; move one with `to`");
            return Err(Error::new(ErrorKind::Device, message));
        }

        let others = || (0..sizes.len()).filter(|&other| other != axis);
        let forth: Sizes = [axis].into_iter().chain(others()).collect();
        let columns = [depth, others().map(|other| sizes[other]).product()];
        let (dtype, compute) = (dense.dtype(), dense.dtype().compute());
        let matrix = cast(&reshape(&permute(dense, &forth)?, &columns, true)?, compute)?;
        let product = match compute == dtype {
            true => self.times_matrix(&matrix)?,
            false => cast(&self.cast(compute)?.times_matrix(&matrix)?, dtype)?,
        };
        let unfolded: Sizes = [height].into_iter().chain(others().map(|other| sizes[other])).collect();
        let back: Sizes = (1..=axis).chain([0]).chain(axis + 1..sizes.len()).collect();
        permute(&reshape(&product, &unfolded, true)?, &back)
    }

    /// Takes operands in a compute type whose sizes agree.
    fn times_matrix(&self, dense: &RawTensor) -> Result<RawTensor> {
        let Self { pattern, values, .. } = self;
        let (device, [height, _]) = (dense.device(), self.sizes());
        if self.is_by_rows() {
            let [rows, _] = pattern.indices_on(&device)?;
            return spread(&matmul([(values, &[None; 2]), (dense, &[None; 2])])?, &rows, height);
        }
        if !kernels::covers(pattern, [values, dense]) {
            let [rows, columns] = pattern.indices_on(&device)?;
            // A scatter adds one term after another, so a long row needs the extra digits.
            let wide = if dense.dtype().is_float() { DType::F64 } else { dense.dtype() };
            let mut product = RawTensor::zeros(&device, wide, &[height, dense.sizes()[1]])?;
            SCATTER.run(
                &[&cast(values, wide)?, &cast(dense, wide)?, &rows, &columns],
                &mut [&mut product],
                &[],
            )?;
            return cast(&product, dense.dtype());
        }
        let backward = || {
            let pattern = pattern.clone();
            let for_values = autograd::is_recorded(values).then(|| dense.clone());
            let for_dense = autograd::is_recorded(dense).then(|| self.transpose());
            move |flow: RawTensor| {
                let of_values = for_values.as_ref().map(|dense| sampled(&pattern, &flow, dense));
                let of_dense =
                    for_dense.as_ref().map(|it| it.as_ref().map_err(Error::clone)?.times_matrix(&flow));
                [of_values, of_dense].into_iter().map(Option::transpose).collect()
            }
        };
        Ok(autograd::derive(kernels::product(pattern, values, dense)?, &[values, dense], backward))
    }
}

/// The elements of `left` times the transpose of `right` at the positions of a pattern that the kernels cover.
fn sampled(pattern: &Arc<Pattern>, left: &RawTensor, right: &RawTensor) -> Result<RawTensor> {
    let backward = || {
        let pattern = pattern.clone();
        let for_left = autograd::is_recorded(left).then(|| right.clone());
        let for_right = autograd::is_recorded(right).then(|| left.clone());
        move |flow: RawTensor| {
            let weights = Entries::new(pattern.clone(), flow);
            let of_left = for_left.as_ref().map(|right| weights.times_matrix(right));
            let of_right = for_right.as_ref().map(|left| weights.transpose()?.times_matrix(left));
            [of_left, of_right].into_iter().map(Option::transpose).collect()
        }
    };
    Ok(autograd::derive(kernels::sampled(pattern, left, right)?, &[left, right], backward))
}

/// `product[rows[n], j] += values[n] * dense[columns[n], j]`, for any device and element type.
static SCATTER: LazyLock<Site> = LazyLock::new(|| {
    let mut program = Program::default();
    let [values, dense, rows, columns] =
        ["values", "dense", "rows", "columns"].map(|name| program.add_tensor(name, Role::Input));
    let product = program.add_tensor("product", Role::Place);
    let [entry, column] = ["entry", "column"].map(|name| program.add_index(name, Range::Axis));
    let at = |tensor, indices| Access {
        tensor,
        subscripts: vec![looked_up(indices, entry), Subscript::Whole(column)],
    };
    program.statements.push(Statement {
        target: at(product, rows),
        mode: Mode::Update(Op::Add),
        value: read(values, &[entry]) * Expr::Read(at(dense, columns)),
    });
    Site::of(program, &[])
});

/// The subscript `indices[entry]`.
pub fn looked_up(indices: TensorId, entry: IndexId) -> Subscript {
    Subscript::Sum(vec![Term {
        factor: Int::Literal(1),
        atom: Atom::Lookup(Access::whole(indices, [entry])),
    }])
}
