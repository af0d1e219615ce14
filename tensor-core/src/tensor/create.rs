//! Making tensors.

use super::{Tensor, describe};
use crate::{
    DType, Device, Element, Float, Layout, Numeric, Order, Result, Rng,
    error::or_panic,
    layout::Sizes,
    ops::{shape_error, view},
    print, random,
    raw::RawTensor,
    site,
};
use indicial_ir::Scalar;
use indicial_shapes::*;

/// Takes a tensor that was made on the host to where new tensors belong, in the same layout.
#[inline]
fn placed(tensor: RawTensor) -> Result<RawTensor> {
    let (device, layout) = (Device::of_new_tensors(), tensor.layout());
    if device.is_cpu() {
        return Ok(tensor);
    }
    tensor
        .view(&[layout.required_len()], &[1], 0)?
        .to(&device)?
        .arranged(layout.clone())
}

impl<S: Shape, E: Element> Tensor<S, E> {
    #[track_caller]
    fn created(outcome: Result<RawTensor>) -> Self {
        Self::made(outcome.and_then(placed))
    }

    /// Stands for a random tensor whose values are about to be loaded.
    #[track_caller]
    fn undrawn(shape: S) -> Self {
        let nan = RawTensor::generate(&[], || E::from_scalar(Scalar::Float(f64::NAN)));
        Self::created(nan.and_then(|nan| nan.view(shape.sizes().as_ref(), &[0; 8][..S::RANK], 0)))
    }
}

/// # Making tensors
///
/// New tensors are row-major unless an [`Order`] is given.
impl<S: Shape, E: Element> Tensor<S, E> {
    /// [`zeros_of`](Self::zeros_of) for a shape with no `Dyn`.
    #[track_caller]
    pub fn zeros() -> Self
    where
        S: ConstShape,
    {
        Self::zeros_of(S::default())
    }

    /// [`ones_of`](Self::ones_of) for a shape with no `Dyn`.
    #[track_caller]
    pub fn ones() -> Self
    where
        S: ConstShape,
    {
        Self::ones_of(S::default())
    }

    /// [`full_of`](Self::full_of) for a shape with no `Dyn`.
    #[track_caller]
    pub fn full(value: E) -> Self
    where
        S: ConstShape,
    {
        Self::full_of(S::default(), value)
    }

    /// [`from_fn_of`](Self::from_fn_of) for a shape with no `Dyn`.
    #[track_caller]
    pub fn from_fn(element: impl FnMut(S::Sizes) -> E) -> Self
    where
        S: ConstShape,
    {
        Self::from_fn_of(S::default(), element)
    }

    /// A tensor of zeros.
    #[track_caller]
    pub fn zeros_of(shape: S) -> Self {
        Self::full_of(shape, E::default())
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones_of(shape: S) -> Self {
        Self::full_of(shape, E::from_scalar(Scalar::Int(1)))
    }

    /// A tensor in which every element is `value`.
    #[track_caller]
    pub fn full_of(shape: S, value: E) -> Self {
        Self::full_in(shape, value, Order::RowMajor)
    }

    /// [`full_of`](Self::full_of), with the axes in this order in memory.
    ///
    /// # Panics
    /// If the order does not list each axis once.
    #[track_caller]
    pub fn full_in(shape: S, value: E, order: Order) -> Self {
        let layout = or_panic(Layout::dense(shape.sizes().as_ref(), order));
        Self::created(
            RawTensor::generate(layout.sizes(), || value).and_then(|raw| raw.arranged(layout)),
        )
    }

    /// A tensor whose elements are a function of their positions. It is called in row-major order.
    #[track_caller]
    pub fn from_fn_of(shape: S, mut element: impl FnMut(S::Sizes) -> E) -> Self {
        let (sizes, mut position) = (shape.sizes(), S::Sizes::default());
        Self::created(RawTensor::generate(sizes.as_ref(), || {
            let value = element(position);
            for (at, &size) in position.as_mut().iter_mut().zip(sizes.as_ref()).rev() {
                *at = if *at + 1 < size { *at + 1 } else { 0 };
                if *at > 0 {
                    break;
                }
            }
            value
        }))
    }

    /// Takes `elements`, in row-major order, without copying them.
    ///
    /// # Errors
    /// If their number is not what the shape holds.
    pub fn from_vec(elements: Vec<E>, shape: S) -> Result<Self> {
        RawTensor::from_vec(elements, shape.sizes().as_ref())
            .and_then(placed)
            .map(Self::from_raw)
    }

    /// Takes `elements`, which lie in the given order, without copying them.
    ///
    /// # Errors
    /// If their number is not what the shape holds, or the order does not list each axis once.
    pub fn from_vec_in(elements: Vec<E>, shape: S, order: Order) -> Result<Self> {
        let layout = Layout::dense(shape.sizes().as_ref(), order)?;
        RawTensor::from_vec(elements, layout.sizes())?
            .arranged(layout)
            .and_then(placed)
            .map(Self::from_raw)
    }

    /// Takes `storage` without copying it, and reads it through any strides, overlapping ones too.
    ///
    /// # Errors
    /// If the layout does not have this shape, or reaches beyond the storage.
    pub fn from_layout(storage: Vec<E>, layout: Layout) -> Result<Self> {
        if S::from_sizes(layout.sizes()).is_none() {
            return shape_error(format!(
                "expected shape {}, found {:?}",
                describe::<S>(),
                layout.sizes()
            ));
        }
        let len = storage.len();
        RawTensor::from_vec(storage, &[len])?
            .arranged(layout)
            .and_then(placed)
            .map(Self::from_raw)
    }

    /// The same values with no gaps, with the axes in this order. It copies only if they are not so already.
    ///
    /// # Panics
    /// If the order does not list each axis once.
    #[track_caller]
    #[must_use]
    pub fn to_order(&self, order: Order) -> Self {
        let axes = or_panic(order.axes(S::RANK));
        let sorted = or_panic(view::permute(&self.raw, &axes));
        if sorted.layout().is_row_major() {
            return self.clone();
        }
        let mut back = Sizes::from_elem(0, S::RANK);
        axes.iter()
            .enumerate()
            .for_each(|(place, &axis)| back[axis] = place);
        Self::made(site::copy(&sorted, E::DTYPE).and_then(|copy| view::permute(&copy, &back)))
    }
}

impl<R: Dim, C: Dim, E: Element> Tensor<(R, C), E> {
    /// Ones on the main diagonal and zeros elsewhere.
    #[track_caller]
    pub fn eye_of(shape: (R, C)) -> Self {
        Self::from_fn_of(shape, |[row, column]| {
            E::from_scalar(Scalar::Bool(row == column))
        })
    }

    /// [`eye_of`](Self::eye_of) for a shape with no `Dyn`.
    #[track_caller]
    pub fn eye() -> Self
    where
        R: Default,
        C: Default,
    {
        Self::eye_of((R::default(), C::default()))
    }
}

impl<E: Numeric> Tensor<(Dyn<'_'>,), E> {
    /// `start`, `start + step` and so on, up to but without `end`.
    ///
    /// The length is counted in `f64`, with a fraction such as 0.1 read as it is written. The elements are then
    /// rounded, so in a narrow type some may repeat or equal `end`.
    ///
    /// # Panics
    /// If the step is zero, or an argument is not finite.
    #[track_caller]
    pub fn arange(start: E, end: E, step: E) -> Self {
        let [from, to, by] = [start, end, step].map(|value| value.scalar());
        let is_finite = [from, to, by]
            .iter()
            .all(|value| value.to_f64().is_finite());
        assert!(
            is_finite && by.to_bool(),
            "`arange`: cannot count from {start} to {end} in steps of {step}"
        );
        if E::DTYPE.is_integer() {
            let [from, to, by] = [from, to, by].map(Scalar::to_i128);
            let len =
                usize::try_from(((to - from + by - by.signum()) / by).max(0)).unwrap_or(usize::MAX);
            return Self::from_fn_of((Dyn(len),), |[n]| {
                E::from_scalar(Scalar::Int((from + n as i128 * by) as i64))
            });
        }
        let len = count_steps([from, to, by].map(|value| as_written(value.to_f64(), E::DTYPE)));
        let [from, by] = [from, by].map(Scalar::to_f64);
        Self::from_fn_of((Dyn(len),), |[n]| {
            E::from_scalar(Scalar::Float(from + n as f64 * by))
        })
    }
}

/// The number that a float of this type was most likely made from: itself, or a decimal that is shorter to write.
fn as_written(value: f64, dtype: DType) -> f64 {
    let (decimal, digits) = print::shortest_decimal(value, dtype);
    let significant_bits = f64::MANTISSA_DIGITS.saturating_sub(value.to_bits().trailing_zeros());
    let is_count = value.fract() == 0.0 && value.abs() <= f64::from(u32::MAX);
    let is_shorter = digits as f64 * std::f64::consts::LOG2_10 < f64::from(significant_bits);
    if is_shorter && !is_count {
        decimal
    } else {
        value
    }
}

/// NumPy's length, less a last step that only rounding has added and that lands on the end.
fn count_steps([from, to, by]: [f64; 3]) -> usize {
    const MOST_ROUNDING: f64 = 1e-6;
    let steps = (to - from) / by;
    let whole = steps.floor();
    let lands_on_end = (from + whole * by - to) * by.signum() >= 0.0;
    (if steps - whole < MOST_ROUNDING && lands_on_end {
        whole
    } else {
        steps.ceil()
    }) as usize
}

impl<N: Dim, E: Float> Tensor<(N,), E> {
    /// `count` evenly spaced values from `start` to `end`, both included.
    #[track_caller]
    pub fn linspace(start: E, end: E, count: N) -> Self {
        let (from, to, last) = (
            start.scalar().to_f64(),
            end.scalar().to_f64(),
            count.size().saturating_sub(1),
        );
        Self::from_fn_of((count,), |[n]| match n {
            0 => start,
            _ if n == last => end,
            _ => E::from_scalar(Scalar::Float(from + n as f64 * ((to - from) / last as f64))),
        })
    }
}

/// # Random tensors
impl<S: Shape, E: Numeric> Tensor<S, E> {
    /// [`uniform_of`](Self::uniform_of) for a shape with no `Dyn`.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn uniform(low: E, high: E, rng: &mut Rng) -> Self
    where
        S: ConstShape,
    {
        Self::uniform_of(S::default(), low, high, rng)
    }

    /// Floats or integers drawn evenly from `low..high`.
    ///
    /// # Panics
    /// If that range is empty or not finite.
    #[track_caller]
    pub fn uniform_of(shape: S, low: E, high: E, rng: &mut Rng) -> Self {
        let (from, to) = (low.scalar(), high.scalar());
        assert!(
            low < high && (to.to_f64() - from.to_f64()).is_finite(),
            "`uniform`: cannot draw from {low}..{high}"
        );
        if E::DTYPE.is_float() && random::skips_draws() {
            return Self::undrawn(shape);
        }
        Self::created(RawTensor::generate(shape.sizes().as_ref(), || {
            loop {
                let value = E::from_scalar(match (from, to) {
                    (Scalar::Float(from), Scalar::Float(to)) => {
                        Scalar::Float(from + rng.unit() * (to - from))
                    }
                    _ => {
                        let step = rng.below((to.to_i128() - from.to_i128()) as u64);
                        Scalar::Int((from.to_i128() + i128::from(step)) as i64)
                    }
                });
                // Rounding to a narrow type can reach the end.
                if value < high {
                    return value;
                }
            }
        }))
    }
}

impl<S: Shape, E: Float> Tensor<S, E> {
    /// [`normal_of`](Self::normal_of) for a shape with no `Dyn`.
    ///
    /// # Panics
    /// As that does.
    #[track_caller]
    pub fn normal(mean: f64, deviation: f64, rng: &mut Rng) -> Self
    where
        S: ConstShape,
    {
        Self::normal_of(S::default(), mean, deviation, rng)
    }

    /// Values drawn from a normal distribution.
    ///
    /// # Panics
    /// If the standard deviation is negative or NaN.
    #[track_caller]
    pub fn normal_of(shape: S, mean: f64, deviation: f64, rng: &mut Rng) -> Self {
        assert!(
            deviation >= 0.0,
            "`normal`: the standard deviation is {deviation}"
        );
        if random::skips_draws() {
            return Self::undrawn(shape);
        }
        let mut draws = std::iter::repeat_with(|| rng.normal_pair()).flatten();
        let draw = || {
            E::from_scalar(Scalar::Float(
                mean + deviation * draws.next().unwrap_or_default(),
            ))
        };
        Self::created(RawTensor::generate(shape.sizes().as_ref(), draw))
    }
}
