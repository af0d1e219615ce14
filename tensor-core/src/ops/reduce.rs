//! Reductions, and functions along an axis.

use super::{Call, Key, Recipe, read, view, whole};
use crate::{Result, raw::RawTensor, site::Argument};
use indicial_ir::*;

#[derive(Clone, Copy)]
pub enum Reduction {
    Plain(Reducer),
    /// With the number that is taken off the count.
    Variance(usize),
    Deviation(usize),
    Norm,
}

/// Bit `n` stands for axis `n`.
pub type Mask = u8;

/// The indices whose axes are in the mask, and the others.
fn split(indices: &[IndexId], mask: Mask) -> (Vec<IndexId>, Vec<IndexId>) {
    indices
        .iter()
        .partition(|&&index| mask >> (index - indices[0]) & 1 == 1)
}

fn over(reducer: Reducer, bound: &[IndexId], body: Expr) -> Expr {
    Expr::Reduce(reducer, bound.to_vec(), body.into())
}

/// The square root, with a slope of zero at zero in place of an infinite one.
fn root(square: Expr) -> Expr {
    let is_zero = Op::Eq.of([square.clone(), Expr::float(0.0)]);
    Op::Select.of([is_zero, Expr::float(0.0), Op::Sqrt.of([square])])
}

/// One statement about the input: its indices, and those of them that are reduced and kept.
struct Row {
    all: Vec<IndexId>,
    bound: Vec<IndexId>,
    kept: Vec<IndexId>,
}

impl Row {
    fn new(recipe: &mut Recipe, rank: usize, mask: Mask) -> Self {
        let all = recipe.axes(rank);
        let (bound, kept) = split(&all, mask);
        Self { all, bound, kept }
    }

    /// The input, less its mean if that is given.
    fn centred(&self, mean: Option<TensorId>) -> Expr {
        mean.map_or(read(0, &self.all), |mean| {
            read(0, &self.all) - read(mean, &self.kept)
        })
    }

    /// Defines the mean of the input, or that of its squared distances from `centre`.
    fn moment(
        recipe: &mut Recipe,
        rank: usize,
        mask: Mask,
        squared: Option<Option<TensorId>>,
    ) -> TensorId {
        let row = Self::new(recipe, rank, mask);
        let body = squared.map_or(row.centred(None), |centre| {
            Op::Square.of([row.centred(centre)])
        });
        recipe.temporary(whole(&row.kept), over(Reducer::Mean, &row.bound, body))
    }
}

/// Where the squares would overflow or lose their digits, the elements are first scaled by a power of two.
fn norm(recipe: &mut Recipe, rank: usize, mask: Mask, result: DType) {
    let is_double = result == DType::F64;
    let exponents = if is_double {
        [-600, -900, 600]
    } else {
        [-70, -100, 90]
    };
    let [shrink, tiny, grow] = exponents.map(|exponent| Expr::float(2f64.powi(exponent)));
    let squares = |recipe: &mut Recipe, scale: Option<TensorId>| {
        let row = Row::new(recipe, rank, mask);
        let element = row.centred(None).cast(result.compute());
        let scaled = scale.map_or(Op::Detach.of([element.clone()]), |scale| {
            element * read(scale, &row.kept)
        });
        recipe.temporary(
            whole(&row.kept),
            over(Reducer::Sum, &row.bound, Op::Square.of([scaled])),
        )
    };
    let plain = squares(recipe, None);
    let kept = recipe.axes(rank - mask.count_ones() as usize);
    let is_huge = Op::Eq.of([read(plain, &kept), Expr::float(f64::INFINITY)]);
    let otherwise = Op::Select.of([
        Op::Lt.of([read(plain, &kept), tiny]),
        grow,
        Expr::float(1.0),
    ]);

    let scale = recipe.temporary(
        whole(&kept),
        Op::Select
            .of([is_huge, shrink, otherwise])
            .cast(result.compute()),
    );
    let scaled = squares(recipe, Some(scale));
    let kept = recipe.axes(kept.len());
    recipe.result(
        whole(&kept),
        (root(read(scaled, &kept)) / read(scale, &kept)).cast(result),
    );
}

#[track_caller]
pub fn reduce(
    reduction: Reduction,
    x: &RawTensor,
    mask: Mask,
    keeps_axes: bool,
) -> Result<RawTensor> {
    let rank = x.sizes().len();
    let is_reduced = |axis: &usize| mask >> axis & 1 == 1;
    let count: usize = (0..rank)
        .filter(is_reduced)
        .map(|axis| x.sizes()[axis])
        .product();
    let (name, correction) = match reduction {
        Reduction::Plain(reducer) => (reducer.name(), 0),
        Reduction::Variance(correction) => ("var", correction),
        Reduction::Deviation(correction) => ("std", correction),
        Reduction::Norm => ("norm", 0),
    };
    let arguments = [Argument::new(count.saturating_sub(correction))];

    let call = Call {
        name,
        key: Key::from_slice(&[rank as u8, mask, x.dtype() as u8]),
        inputs: &[x],
        place: None,
        arguments: &arguments,
    };
    let result = call.value(|recipe| {
        if let Reduction::Norm = reduction {
            return norm(recipe, rank, mask, x.dtype());
        }
        let is_spread = matches!(reduction, Reduction::Variance(_) | Reduction::Deviation(_));
        let mean = is_spread.then(|| Row::moment(recipe, rank, mask, None));
        let row = Row::new(recipe, rank, mask);
        let squares = over(Reducer::Sum, &row.bound, Op::Square.of([row.centred(mean)]));
        let value = match reduction {
            Reduction::Plain(reducer) => over(reducer, &row.bound, row.centred(None)),
            _ => squares / Expr::Number(0),
        };
        if matches!(reduction, Reduction::Deviation(_)) {
            let square = recipe.temporary(whole(&row.kept), value);
            let kept = recipe.axes(row.kept.len());
            return recipe.result(whole(&kept), root(read(square, &kept)));
        }
        recipe.result(whole(&row.kept), value);
    });
    if !keeps_axes {
        return result;
    }
    let mut kept = (0..rank).filter(is_reduced);
    kept.try_fold(result?, |result, axis| view::unsqueeze(&result, axis))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transform {
    Along(Along),
    MeanNorm,
    StdNorm,
    RmsNorm,
    LayerNorm,
}

#[track_caller]
pub fn transform(transform: Transform, x: &RawTensor, mask: Mask, eps: f64) -> Result<RawTensor> {
    let name = match transform {
        Transform::Along(along) => along.name(),
        Transform::MeanNorm => "mean_norm",
        Transform::StdNorm => "std_norm",
        Transform::RmsNorm => "rms_norm",
        Transform::LayerNorm => "layer_norm",
    };
    let (rank, arguments) = (x.sizes().len(), [Argument::new(eps)]);
    let call = Call {
        name,
        key: Key::from_slice(&[rank as u8, mask]),
        inputs: &[x],
        place: None,
        arguments: &arguments,
    };
    call.value(|recipe| {
        if let Transform::Along(along) = transform {
            let row = Row::new(recipe, rank, mask);
            // At rank 0 there is no axis, so a unit one stands in.
            let unit = (rank == 0).then(|| {
                recipe
                    .program
                    .add_index("unit", Range::Given(Int::Literal(1)))
            });
            let value = Expr::Along(
                along,
                unit.map_or(row.bound.clone(), |unit| vec![unit]),
                row.centred(None).into(),
            );
            return recipe.result(
                whole(&row.all),
                unit.map_or(value.clone(), |unit| over(Reducer::Sum, &[unit], value)),
            );
        }
        let mean = (transform != Transform::RmsNorm).then(|| Row::moment(recipe, rank, mask, None));
        let spread =
            (transform != Transform::MeanNorm).then(|| Row::moment(recipe, rank, mask, Some(mean)));
        let row = Row::new(recipe, rank, mask);
        let value = row.centred(mean.filter(|_| transform != Transform::StdNorm));
        let scaled =
            |spread| value.clone() * Op::Rsqrt.of([read(spread, &row.kept) + Expr::Number(0)]);
        recipe.result(whole(&row.all), spread.map_or(value.clone(), scaled));
    })
}
