//! Quantiles, counts and distinct values.

use super::Tensor;
use crate::{
    Concat, Element, Float, Integer, Numeric, Side,
    error::or_panic,
    ops::{
        elementwise::{Map, Value},
        index::{self, Positions},
        order,
        reshape::reshape,
        view,
    },
    raw::RawTensor,
    site::Argument,
};
use indicial_ir::{Expr, Op};
use indicial_shapes::*;

type Any = Dyn<'_'>;
type Vector<E> = Tensor<(Any,), E>;

impl<S: Shape, E: Element> Tensor<S, E> {
    #[track_caller]
    fn as_vector(&self) -> Vector<E> {
        Tensor::made(reshape(&self.raw, &[self.len()], true))
    }
}

/// The value a fraction of the way between two, or NaN if the greatest of the line is.
fn between(operands: Vec<Expr>) -> Expr {
    let [below, above, greatest, fraction] =
        operands.try_into().expect("it is given four operands");
    // An infinity on the side that has no weight must not count.
    let is_below = Op::Eq.of([fraction.clone(), Expr::float(0.0)]);
    let is_flat = Op::And.of([
        Op::Eq.of([below.clone(), above.clone()]),
        Op::Not.of([Op::IsFinite.of([below.clone()])]),
    ]);
    let mixed = below.clone() + (above - below.clone()) * fraction;
    let value = Op::Select.of([Op::Or.of([is_below, is_flat]), below, mixed]);
    Op::Select.of([Op::IsNan.of([greatest.clone()]), greatest, value])
}

/// # Quantiles
///
/// As by default in NumPy, they interpolate between the two nearest elements. NaN propagates, and an empty axis gives it
/// too. Gradients go to those two elements.
impl<S: Shape, E: Float> Tensor<S, E> {
    /// A tensor without the axis for each fraction, after one sort.
    #[track_caller]
    fn at_fractions<T: Shape>(&self, number: i32, fractions: &[f64]) -> Vec<Tensor<T, E>> {
        let (mut x, axis) = self.along(number);
        if self.size(number) == 0 {
            x = std::borrow::Cow::Owned(or_panic(crate::ops::join::pad(
                &x,
                axis,
                1,
                0,
                Argument::new(f64::NAN),
            )));
        }
        let last = x.sizes()[axis] - 1;
        let positions = or_panic(order::argsort(&x, axis, last + 1, false));
        let sorted = or_panic(index::gather(&x, axis, &positions, Positions::PerElement));
        let at =
            |rank: usize| Value::owned(or_panic(view::at(&sorted, axis, rank.min(last) as i64)));
        let mut quantiles = Vec::new();
        for fraction in fractions {
            assert!(
                (0.0..=1.0).contains(fraction),
                "a quantile lies from 0 to 1, not at {fraction}"
            );
            let rank = fraction * last as f64;
            let mut values = [
                at(rank as usize),
                at(rank as usize + 1),
                at(last),
                Value::Number(Argument::new(rank.fract())),
            ];
            quantiles.push(Tensor::made(
                Map::Formula("quantile", between).apply(&mut values, E::DTYPE),
            ));
        }
        quantiles
    }

    /// The value that this fraction of each line along axis `I` lies below.
    ///
    /// # Panics
    /// If the fraction is not from 0 to 1.
    #[track_caller]
    pub fn quantile<const I: i32>(&self, fraction: f64) -> Tensor<Reduced<S, I>, E>
    where
        S: Axis<I>,
    {
        self.at_fractions(I, &[fraction]).remove(0)
    }

    /// [`quantile`](Self::quantile) for each of several fractions, with one sort.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn quantiles<const I: i32>(&self, fractions: &[f64]) -> Vec<Tensor<Reduced<S, I>, E>>
    where
        S: Axis<I>,
    {
        self.at_fractions(I, fractions)
    }

    /// [`quantile`](Self::quantile) over all elements.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn quantile_all(&self, fraction: f64) -> Tensor<R0, E> {
        self.as_vector().quantile::<0>(fraction)
    }

    /// The middle of each line along axis `I`, or the mean of the middle two.
    #[track_caller]
    pub fn median<const I: i32>(&self) -> Tensor<Reduced<S, I>, E>
    where
        S: Axis<I>,
    {
        self.quantile::<I>(0.5)
    }

    /// [`median`](Self::median) over all elements.
    #[track_caller]
    pub fn median_all(&self) -> Tensor<R0, E> {
        self.quantile_all(0.5)
    }
}

/// How often each of `0..len` occurs.
#[track_caller]
fn tally(positions: &Vector<impl Integer>, len: usize) -> Vector<i64> {
    let device = positions.device();
    let mut counts: Vector<i64> = Tensor::made(RawTensor::zeros(&device, i64::DTYPE, &[len]));
    let ones = Tensor::<R0, i64>::ones()
        .to(&device)
        .broadcast_to(positions.shape());
    counts.index_add::<0, Any>(positions, &ones);
    counts
}

/// # Counts
impl<S: Shape, E: Numeric> Tensor<S, E> {
    /// The number of elements in each of `bins` equal bins, and the edges of those, as in NumPy.
    ///
    /// The bins cover `range`, or else go from the least element to the greatest. Each holds its left edge, and the last its
    /// right one too. Elements outside them and NaN are not counted.
    ///
    /// # Panics
    /// If there are no bins, or the range runs backwards or is not finite.
    #[track_caller]
    pub fn histogram(&self, bins: usize, range: Option<(f64, f64)>) -> (Vector<i64>, Vector<f64>) {
        let values = self.detach().cast::<f64>();
        let (low, high) = match range {
            Some(range) => range,
            None if self.is_empty() => (0.0, 1.0),
            None => (values.min_all().item(), values.max_all().item()),
        };
        assert!(
            bins > 0 && low <= high && (high - low).is_finite(),
            "`histogram`: cannot lay {bins} bins from {low} to {high}"
        );
        let margin = if low == high { 0.5 } else { 0.0 };
        let edges = Tensor::linspace(low - margin, high + margin, Dyn(bins.saturating_add(1)))
            .to(&self.device());
        (values.histogram_with_edges(&edges), edges)
    }

    /// The counts of [`histogram`](Self::histogram), for bins between rising edges.
    ///
    /// # Panics
    /// If there are fewer than two edges, or they are out of order.
    #[track_caller]
    pub fn histogram_with_edges<N: Dim>(&self, edges: &Tensor<(N,), E>) -> Vector<i64> {
        let count = edges.len();
        assert!(
            count >= 2,
            "a histogram needs two edges or more, not {count}"
        );
        let values = self.as_vector();
        let slots = edges.searchsorted(&values, Side::Right);
        let slots = slots.masked_fill(&values.eq(edges.as_vector().at::<0>(-1)), count - 1);
        tally(&slots, count + 1).narrow::<0>(1, count - 1)
    }
}

impl<S: Shape, E: Integer> Tensor<S, E> {
    /// How often each number from 0 to the greatest element occurs. Zeros follow, up to `least_len`.
    /// [`index_add`](Self::index_add) adds up weights in place of ones.
    ///
    /// # Panics
    /// If an element is negative.
    #[track_caller]
    pub fn bincount(&self, least_len: usize) -> Vector<i64> {
        let values = self.as_vector();
        if self.is_empty() {
            return tally(&values, least_len);
        }
        let least = values.min_all().item();
        assert!(
            least >= E::default(),
            "`bincount`: the element {least} is negative"
        );
        let greatest =
            usize::try_from(values.max_all().item().scalar().to_i128()).unwrap_or(usize::MAX);
        tally(&values, least_len.max(greatest.saturating_add(1)))
    }
}

/// The elements in order, with equal ones in runs.
struct Runs<E> {
    positions: Vector<i64>,
    sorted: Vector<E>,
    is_first: Vector<bool>,
}

impl<E: Element> Runs<E> {
    #[track_caller]
    fn of(values: &Vector<E>) -> Self {
        let positions = values.argsort::<0>();
        let sorted = values.index_select::<0, _>(&positions);
        let start = values.len().min(1);
        let later = sorted.narrow::<0>(start, values.len() - start);
        let earlier = sorted.narrow::<0>(0, later.len());
        // NaN comes last, and counts once.
        let differs = later.ne(&earlier) & earlier.eq(&earlier);
        Self {
            positions,
            sorted,
            is_first: differs.pad_as::<0, Any>(start, 0, true),
        }
    }

    #[track_caller]
    fn values(&self) -> Vector<E> {
        self.sorted.masked_select(&self.is_first)
    }

    /// The number of each sorted element's run.
    #[track_caller]
    fn numbers(&self) -> Vector<i64> {
        self.is_first.cast::<i64>().cumsum::<0>() - 1
    }
}

/// # Distinct values and their positions
impl<S: Shape, E: Element> Tensor<S, E> {
    /// The distinct elements, in ascending order. NaN counts once.
    #[track_caller]
    pub fn unique(&self) -> Vector<E> {
        Runs::of(&self.as_vector()).values()
    }

    /// [`unique`](Self::unique), and how often each occurs.
    #[track_caller]
    pub fn unique_counts(&self) -> (Vector<E>, Vector<i64>) {
        let runs = Runs::of(&self.as_vector());
        let values = runs.values();
        let counts = tally(&runs.numbers(), values.len());
        (values, counts)
    }

    /// [`unique`](Self::unique), and the position in that of each element.
    #[track_caller]
    pub fn unique_inverse(&self) -> (Vector<E>, Tensor<S, i64>) {
        let runs = Runs::of(&self.as_vector());
        let mut inverse: Vector<i64> =
            Tensor::made(RawTensor::zeros(&self.device(), i64::DTYPE, &[self.len()]));
        inverse.index_add::<0, Any>(&runs.positions, &runs.numbers());
        (runs.values(), inverse.reshape_to(self.shape()))
    }

    /// The positions of the elements that are not zero or `false`, in row-major order: a row for each, with a column for
    /// each axis, as PyTorch's `nonzero` and NumPy's `argwhere` give them.
    #[doc(alias = "argwhere")]
    #[track_caller]
    pub fn nonzero(&self) -> Tensor<(Any, Any), i64> {
        let mut numbers: Vector<i64> =
            Tensor::made(index::set_positions(&self.as_vector().cast::<bool>().raw));
        let mut table: Tensor<(Any, Any), i64> = Tensor::made(RawTensor::zeros(
            &self.device(),
            i64::DTYPE,
            &[numbers.len(), 0],
        ));
        for &size in self.raw.sizes().iter().rev() {
            let column =
                (&numbers % size.max(1)).reshape_to((Dyn::<'_'>(numbers.len()), Dyn::<'_'>(1)));
            table = (&column, &table).concat_as::<1, Any>();
            numbers /= size.max(1);
        }
        table
    }
}
