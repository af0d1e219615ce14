//! The complex element types.

use crate::element::ComplexPart;
use std::{fmt, iter::Sum, ops::*};

/// A complex number with `f32` or `f64` parts, laid out as in C, NumPy and the num-complex crate.
///
/// It orders as in NumPy: by the real part, and then by the imaginary one.
///
/// ```
/// # use indicial_core::{Complex, Tensor};
/// let z = Tensor::from([1.0f64, 2.0]).cast::<Complex<f64>>() * Complex::new(3.0, 4.0);
/// assert_eq!(z.conj().im().to_vec(), [-4.0, -8.0]);
/// assert_eq!(z.get([0]).abs(), 5.0);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

impl<T> Complex<T> {
    /// `re + i im`.
    pub const fn new(re: T, im: T) -> Self {
        Self { re, im }
    }
}

impl<T: ComplexPart> Complex<T> {
    /// The imaginary unit.
    pub const I: Self = Self::new(T::ZERO, T::ONE);

    fn rounded(re: f64, im: f64) -> Self {
        Self::new(T::rounded(re), T::rounded(im))
    }

    fn wide(self) -> [f64; 2] {
        [self.re.into(), self.im.into()]
    }

    /// The number with this absolute value and angle.
    pub fn from_polar(radius: T, angle: T) -> Self {
        let (sine, cosine) = angle.into().sin_cos();
        Self::rounded(radius.into() * cosine, radius.into() * sine)
    }

    /// The distance from zero.
    pub fn abs(self) -> T {
        let [re, im] = self.wide();
        T::rounded(re.hypot(im))
    }

    /// The angle from the positive real axis, from -π to π.
    #[doc(alias = "arg")]
    pub fn angle(self) -> T {
        let [re, im] = self.wide();
        T::rounded(im.atan2(re))
    }

    /// The number with the other sign of its imaginary part.
    #[must_use]
    pub fn conj(self) -> Self {
        let [re, im] = self.wide();
        Self::rounded(re, -im)
    }
}

impl<T: ComplexPart> From<T> for Complex<T> {
    fn from(re: T) -> Self {
        Self::new(re, T::ZERO)
    }
}

/// Prints as `1+2i`. A precision holds for both parts.
impl<T: ComplexPart> fmt::Display for Complex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { re, im } = self;
        match f.precision() {
            Some(digits) => write!(f, "{re:.digits$}{im:+.digits$}i"),
            None => write!(f, "{re}{im:+}i"),
        }
    }
}

impl<T: ComplexPart> Neg for Complex<T> {
    type Output = Self;

    fn neg(self) -> Self {
        let [re, im] = self.wide();
        Self::rounded(-re, -im)
    }
}

impl<T: ComplexPart> Sum for Complex<T> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::default(), Add::add)
    }
}

/// Smith's method, which does not overflow early.
fn quotient([a, b]: [f64; 2], [c, d]: [f64; 2]) -> [f64; 2] {
    if c.abs() < d.abs() {
        return quotient([b, -a], [d, -c]);
    }
    let ratio = if d == 0.0 { d } else { d / c };
    [a + b * ratio, b - a * ratio].map(|part| part / (c + d * ratio))
}

/// A row has the parts of the result for a complex and for a real number on the right.
macro_rules! operators {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident: $complex:expr, $real:expr;)*) => {$(
        impl<T: ComplexPart> $Trait for Complex<T> {
            type Output = Self;

            fn $method(self, right: Self) -> Self {
                let formula: fn([f64; 2], [f64; 2]) -> [f64; 2] = $complex;
                let [re, im] = formula(self.wide(), right.wide());
                Self::rounded(re, im)
            }
        }

        impl<T: ComplexPart> $Trait<T> for Complex<T> {
            type Output = Self;

            fn $method(self, right: T) -> Self {
                let formula: fn([f64; 2], f64) -> [f64; 2] = $real;
                let [re, im] = formula(self.wide(), right.into());
                Self::rounded(re, im)
            }
        }

        impl<T: ComplexPart> $Assign for Complex<T> {
            fn $assign(&mut self, right: Self) {
                *self = $Trait::$method(*self, right);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign: |[a, b], [c, d]| [a + c, b + d], |[a, b], c| [a + c, b];
    Sub sub SubAssign sub_assign: |[a, b], [c, d]| [a - c, b - d], |[a, b], c| [a - c, b];
    Mul mul MulAssign mul_assign: |[a, b], [c, d]| [a * c - b * d, a * d + b * c], |[a, b], c| [a * c, b * c];
    Div div DivAssign div_assign: quotient, |[a, b], c| [a / c, b / c];
}
