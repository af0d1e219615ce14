//! Element types as the loops see them, and moving runs of them between tensors and registers.

use super::WIDTH;
use crate::{DType, Element, element::Number};
use half::{bf16, f16, slice::HalfFloatSliceExt};
use indicial_ir::{Scalar, function::Function};

/// A `bool` in a register, where a lane past the end of a run may hold any byte.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(transparent)]
pub struct Flag(pub u8);

/// A type for which any bits are a value.
pub trait Lane: Copy + Default + PartialEq + 'static {
    const DTYPE: DType;
    /// The type that arithmetic is done in.
    type Compute: Lane;
    /// The type that long sums are kept in.
    type Wide: Lane;

    fn of(value: Scalar) -> Self;
    fn value(self) -> Scalar;

    #[inline(always)]
    fn to<T: Lane>(self) -> T {
        T::of(self.value())
    }

    #[inline(always)]
    fn apply<F: Function, const FMA: bool>([x, y, z]: [Self; 3]) -> Self {
        match const { Self::DTYPE.compute() } {
            DType::F32 => F::single::<FMA>([x.to(), y.to(), z.to()]).to(),
            DType::F64 => F::double([x.to(), y.to(), z.to()]).to(),
            _ => F::integer([x.to(), y.to(), z.to()]).to(),
        }
    }
}

macro_rules! lanes {
    ($($Type:ty: $Compute:ty, $Wide:ty;)*) => {$(
        impl Lane for $Type {
            const DTYPE: DType = <Self as Element>::DTYPE;
            type Compute = $Compute;
            type Wide = $Wide;

            #[inline(always)]
            fn of(value: Scalar) -> Self {
                Self::from_scalar(value)
            }

            #[inline(always)]
            fn value(self) -> Scalar {
                self.scalar()
            }
        }
    )*};
}

lanes! {
    f32: f32, f64;
    f64: f64, f64;
    f16: f32, f64;
    bf16: f32, f64;
    i8: i8, i8;
    u8: u8, u8;
    i32: i32, i32;
    i64: i64, i64;
}

impl Lane for Flag {
    const DTYPE: DType = DType::Bool;
    type Compute = Self;
    type Wide = Self;

    #[inline(always)]
    fn of(value: Scalar) -> Self {
        Self(value.to_bool().into())
    }

    #[inline(always)]
    fn value(self) -> Scalar {
        Scalar::Bool(self.0 != 0)
    }
}

/// Evaluates an expression with `$T` as the [`Lane`] type of a [`DType`].
macro_rules! with_lane {
    ($dtype:expr, $T:ident => $value:expr) => {
        $crate::cpu::simd::lane::with_lane!(
            @ $dtype, $T, $value, F32 f32, F64 f64, F16 half::f16, BF16 half::bf16, I8 i8, U8 u8, I32 i32, I64 i64
        )
    };
    (@ $dtype:expr, $T:ident, $value:expr, $($Variant:ident $Type:ty),*) => {
        match $dtype {
            $($crate::DType::$Variant => {
                type $T = $Type;
                $value
            })*
            _ => {
                type $T = $crate::cpu::simd::lane::Flag;
                $value
            }
        }
    };
}

pub(crate) use with_lane;

/// [`WIDTH`] or more copies of a value.
pub fn splat(value: Scalar, dtype: DType) -> [u64; WIDTH] {
    let mut cells = [0u64; WIDTH];
    // SAFETY: no lane type is larger or more aligned than a cell.
    with_lane!(dtype, T => unsafe { cells.as_mut_ptr().cast::<[T; WIDTH]>().write([T::of(value); WIDTH]) });
    cells
}

/// Moves `len` elements between a tensor, where they are `stride` elements apart, and adjacent lanes
/// of the compute type.
///
/// # Safety
/// Both sides must be valid for `len` elements of their types. They may overlap only if they coincide.
pub type Transfer = unsafe fn(tensor: *mut u8, stride: isize, lanes: *mut u8, len: usize);

pub fn loader(dtype: DType) -> Transfer {
    with_lane!(dtype, T => load::<T>)
}

pub fn storer(dtype: DType) -> Transfer {
    with_lane!(dtype, T => store::<T>)
}

/// Adds the lanes to the tensor's elements one after another, so a stride of zero sums them.
pub fn adder(dtype: DType) -> Transfer {
    with_lane!(dtype, T => add::<T>)
}

/// Converts without touching the bits if the types are the same, so that copies keep NaN payloads.
#[inline(always)]
pub fn convert<A: Lane, B: Lane>(value: A) -> B {
    if const { A::DTYPE as u8 == B::DTYPE as u8 } {
        // SAFETY: lane types with the same `DTYPE` are the same type.
        unsafe { std::mem::transmute_copy(&value) }
    } else if const { A::DTYPE.is_float() && A::DTYPE.size() == 2 && matches!(B::DTYPE, DType::F32) } {
        convert::<f32, B>(widen(value))
    } else {
        value.to()
    }
}

/// A float as an `f32`. For the half types it has no branch, so that it vectorises.
#[inline(always)]
pub fn widen<T: Lane>(value: T) -> f32 {
    if !matches!(T::DTYPE, DType::F16 | DType::BF16) {
        return value.to();
    }
    // SAFETY: both types are two bytes of plain data.
    let bits = u32::from(unsafe { std::mem::transmute_copy::<T, u16>(&value) });
    if T::DTYPE == DType::BF16 {
        return f32::from_bits(bits << 16);
    }
    // The exponent's bias grows by 112, or by twice that for infinity and NaN. A subnormal counts in steps of 2^-24.
    let magnitude = bits & 0x7fff;
    let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let subnormal = (magnitude as i32 as f32 / (1 << 24) as f32).to_bits();
    f32::from_bits(if magnitude < 0x400 { subnormal } else { normal } | ((bits & 0x8000) << 16))
}

unsafe fn load<T: Lane>(tensor: *mut u8, stride: isize, lanes: *mut u8, len: usize) {
    let (from, to) = (tensor.cast::<T>(), lanes.cast::<T::Compute>());
    // SAFETY: the promise of `Transfer`. Lanes are always initialised, and are not a tensor of `f16`.
    unsafe {
        match stride {
            1 if T::DTYPE == T::Compute::DTYPE => from.copy_to(to.cast(), len),
            1 if T::DTYPE == DType::F16 => std::slice::from_raw_parts(from.cast::<f16>(), len)
                .convert_to_f32_slice(std::slice::from_raw_parts_mut(to.cast(), len)),
            1 => (0..len).for_each(|n| to.add(n).write(convert(from.add(n).read()))),
            // Windows often take every other element, and a constant stride vectorises.
            2 => (0..len).for_each(|n| to.add(n).write(convert(from.add(2 * n).read()))),
            0 if len > 0 => {
                let value = convert(from.read());
                (0..len).for_each(|n| to.add(n).write(value));
            }
            _ => (0..len).for_each(|n| to.add(n).write(convert(from.offset(n as isize * stride).read()))),
        }
    }
}

unsafe fn store<T: Lane>(tensor: *mut u8, stride: isize, lanes: *mut u8, len: usize) {
    let (to, from) = (tensor.cast::<T>(), lanes.cast::<T::Compute>());
    // SAFETY: the promise of `Transfer`.
    unsafe {
        match stride {
            1 if T::DTYPE == T::Compute::DTYPE => from.copy_to(to.cast(), len),
            1 => (0..len).for_each(|n| to.add(n).write(convert(from.add(n).read()))),
            _ => (0..len).for_each(|n| to.offset(n as isize * stride).write(convert(from.add(n).read()))),
        }
    }
}

unsafe fn add<T: Lane>(tensor: *mut u8, stride: isize, lanes: *mut u8, len: usize) {
    let (to, from) = (tensor.cast::<T>(), lanes.cast::<T::Compute>());
    // SAFETY: the promise of `Transfer`.
    let add = |element: *mut T, n| unsafe {
        let sum = Lane::apply::<indicial_ir::function::Add, false>([
            convert(element.read()),
            from.add(n).read(),
            Default::default(),
        ]);
        element.write(convert(sum));
    };
    match stride {
        1 => (0..len).for_each(|n| add(to.wrapping_add(n), n)),
        _ => (0..len).for_each(|n| add(to.wrapping_offset(n as isize * stride), n)),
    }
}
