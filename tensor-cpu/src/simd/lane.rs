//! Element types as the loops see them, and moving runs of them between tensors and registers.

use super::WIDTH;
use half::{bf16, f16, slice::HalfFloatSliceExt};
use indicial_ir::{DType, Native, Scalar, function::Function};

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
            DType::U64 => F::unsigned([x.to(), y.to(), z.to()]).to(),
            _ => F::integer([x.to(), y.to(), z.to()]).to(),
        }
    }
}

/// The Rust type of an element, and the type that the loops use for it.
pub trait HasLane {
    type Lane: Lane;
}

macro_rules! lanes {
    ([] $($Variant:ident $Type:ident $Family:ident;)*) => { $(lanes!(@ $Family $Type);)* };
    (@ Bool $Type:ident) => {
        impl HasLane for bool {
            type Lane = Flag;
        }
    };
    (@ Complex $Type:ident) => {};
    (@ Float $Type:ident) => { lanes!(@ $Type: Self, f64); };
    (@ Half $Type:ident) => { lanes!(@ $Type: f32, f64); };
    (@ $Integer:ident $Type:ident) => { lanes!(@ $Type: Self, Self); };
    (@ $Type:ident: $Compute:ty, $Wide:ty) => {
        impl HasLane for $Type {
            type Lane = Self;
        }

        impl Lane for $Type {
            const DTYPE: DType = <Self as Native>::DTYPE;
            type Compute = $Compute;
            type Wide = $Wide;

            #[inline(always)]
            fn of(value: Scalar) -> Self {
                Self::from_scalar(value)
            }

            #[inline(always)]
            fn value(self) -> Scalar {
                self.to_scalar()
            }
        }
    };
}

indicial_ir::element_types!(lanes);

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
    ([$dtype:expr, $T:ident, $value:expr] $($Variant:ident $Type:ident $Family:ident;)*) => {
        match $dtype {
            $(indicial_ir::DType::$Variant => crate::simd::lane::with_lane!(@ $Family $Type, $T, $value),)*
            _ => unreachable!("the table has every type"),
        }
    };
    (@ Complex $Type:ident, $T:ident, $value:expr) => { unreachable!("a kernel sees only the parts of a complex number") };
    (@ $Family:ident $Type:ident, $T:ident, $value:expr) => {{
        type $T = <indicial_ir::types::$Type as crate::simd::lane::HasLane>::Lane;
        $value
    }};
    ($dtype:expr, $T:ident => $value:expr) => {
        indicial_ir::element_types!(crate::simd::lane::with_lane, $dtype, $T, $value)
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

/// A loader for a stride of zero and [`WIDTH`] lanes.
pub fn splatter(dtype: DType) -> Transfer {
    unsafe fn splat<T: Lane>(tensor: *mut u8, _: isize, lanes: *mut u8, _: usize) {
        // SAFETY: the promise of `Transfer`.
        unsafe {
            lanes
                .cast::<[T::Compute; WIDTH]>()
                .write([convert(tensor.cast::<T>().read()); WIDTH])
        };
    }
    with_lane!(dtype, T => splat::<T>)
}

/// As an offset of a [`ListedTransfer`], says that the lane has no element: it reads zero, and is not written.
pub const OUTSIDE: i32 = i32::MIN;

/// A [`Transfer`] with an offset in the tensor for each lane.
pub type ListedTransfer = unsafe fn(tensor: *mut u8, offsets: &[i32], lanes: *mut u8);

/// Without `has_gaps`, no offset may be [`OUTSIDE`].
pub fn listed_loader(dtype: DType, has_gaps: bool) -> ListedTransfer {
    unsafe fn load<T: Lane, const HAS_GAPS: bool>(
        tensor: *mut u8,
        offsets: &[i32],
        lanes: *mut u8,
    ) {
        // SAFETY: the promise of `Transfer`.
        let read = |offset: i32| unsafe {
            match HAS_GAPS && offset == OUTSIDE {
                true => T::default(),
                false => tensor.cast::<T>().offset(offset as isize).read(),
            }
        };
        let (groups, rest) = offsets.as_chunks::<8>();
        let lanes = lanes.cast::<T::Compute>();
        // SAFETY: as above. Whole groups are converted and written as vectors, which is how they are read.
        unsafe {
            for (number, group) in groups.iter().enumerate() {
                let values: [T; 8] = std::array::from_fn(|lane| read(group[lane]));
                lanes
                    .add(8 * number)
                    .cast::<[T::Compute; 8]>()
                    .write(std::array::from_fn(|lane| convert(values[lane])));
            }
            for (lane, &offset) in rest.iter().enumerate() {
                lanes
                    .add(8 * groups.len() + lane)
                    .write(convert(read(offset)));
            }
        }
    }
    with_lane!(dtype, T => if has_gaps { load::<T, true> } else { load::<T, false> })
}

pub fn listed_storer(dtype: DType) -> ListedTransfer {
    with_lane!(dtype, T => write_listed::<T, false>)
}

pub fn listed_adder(dtype: DType) -> ListedTransfer {
    with_lane!(dtype, T => write_listed::<T, true>)
}

unsafe fn write_listed<T: Lane, const ADDS: bool>(
    tensor: *mut u8,
    offsets: &[i32],
    lanes: *mut u8,
) {
    for (lane, &offset) in offsets
        .iter()
        .enumerate()
        .filter(|&(_, &offset)| offset != OUTSIDE)
    {
        // SAFETY: the promise of `Transfer`.
        unsafe {
            let element = tensor.cast::<T>().offset(offset as isize);
            let value = lanes.cast::<T::Compute>().add(lane).read();
            element.write(if ADDS {
                sum(element.read(), value)
            } else {
                convert(value)
            });
        }
    }
}

#[inline(always)]
pub fn sum<T: Lane>(element: T, term: T::Compute) -> T {
    convert(Lane::apply::<indicial_ir::function::Add, false>([
        convert(element),
        term,
        Default::default(),
    ]))
}

/// Converts without touching the bits if the types are the same, so that copies keep NaN payloads.
#[inline(always)]
pub fn convert<A: Lane, B: Lane>(value: A) -> B {
    if const { A::DTYPE as u8 == B::DTYPE as u8 } {
        // SAFETY: lane types with the same `DTYPE` are the same type.
        unsafe { std::mem::transmute_copy(&value) }
    } else if const { A::DTYPE.is_float() && A::DTYPE.size() == 2 && matches!(B::DTYPE, DType::F32) }
    {
        convert::<f32, B>(widen(value))
    } else if const { matches!((A::DTYPE, B::DTYPE), (DType::F32, DType::BF16)) } {
        // SAFETY: `B` is `bf16`, which is two bytes of plain data.
        unsafe { std::mem::transmute_copy(&nearest_bf16(value.to())) }
    } else {
        value.to()
    }
}

/// The bits of `bf16::from_f32`, with no branch.
#[inline(always)]
fn nearest_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (std::hint::select_unpredictable(value.is_nan(), bits | 0x40 << 16, rounded) >> 16) as u16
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
    let normal = (magnitude << 13)
        + if magnitude >= 0x7c00 {
            224 << 23
        } else {
            112 << 23
        };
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
            _ => (0..len).for_each(|n| {
                to.add(n)
                    .write(convert(from.offset(n as isize * stride).read()))
            }),
        }
    }
}

unsafe fn store<T: Lane>(tensor: *mut u8, stride: isize, lanes: *mut u8, len: usize) {
    let (to, from) = (tensor.cast::<T>(), lanes.cast::<T::Compute>());
    // SAFETY: the promise of `Transfer`.
    unsafe {
        match stride {
            1 if T::DTYPE == T::Compute::DTYPE => from.copy_to(to.cast(), len),
            1 if T::DTYPE == DType::F16 => narrow_to_f16(from.cast(), to.cast(), len),
            1 => (0..len).for_each(|n| to.add(n).write(convert(from.add(n).read()))),
            // One part of complex numbers.
            2 => (0..len).for_each(|n| to.add(2 * n).write(convert(from.add(n).read()))),
            _ => (0..len).for_each(|n| {
                to.offset(n as isize * stride)
                    .write(convert(from.add(n).read()))
            }),
        }
    }
}

/// # Safety
/// Both sides must be valid for `len` elements, and the lanes initialised.
unsafe fn narrow_to_f16(lanes: *const f32, tensor: *mut f16, len: usize) {
    // SAFETY: the caller's promise. The tensor's elements are filled before they are borrowed.
    unsafe {
        tensor.write_bytes(0, len);
        std::slice::from_raw_parts_mut(tensor, len)
            .convert_from_f32_slice(std::slice::from_raw_parts(lanes, len));
    }
}

unsafe fn add<T: Lane>(tensor: *mut u8, stride: isize, lanes: *mut u8, len: usize) {
    let (to, from) = (tensor.cast::<T>(), lanes.cast::<T::Compute>());
    // SAFETY: the promise of `Transfer`.
    let add =
        |element: *mut T, n| unsafe { element.write(sum(element.read(), from.add(n).read())) };
    match stride {
        1 => (0..len).for_each(|n| add(to.wrapping_add(n), n)),
        _ => (0..len).for_each(|n| add(to.wrapping_offset(n as isize * stride), n)),
    }
}
