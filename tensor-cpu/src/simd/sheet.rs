//! Moves rows of elements between a tensor and a register. With rows of one element, that is a gather or a scatter.

use super::{
    Isa, array,
    isa::{vectorised, with_target},
    lane::{self, Lane, convert, sum, with_lane},
    quantized::Encoded,
    read,
    vector::Target,
    write,
};
use indicial_ir::{DType, Quantization};
use indicial_runtime::launch::Location;

/// Strides are in elements.
#[derive(Clone, Copy)]
pub struct Sheet {
    pub tensor: *mut u8,
    /// Where the tensor's buffer starts, from which a quantised element is counted.
    pub buffer: *mut u8,
    pub stride: isize,
    pub row_stride: isize,
    /// What else moves each row.
    pub listing: Option<Listing>,
    /// They have the compute type, and their rows are `pitch` apart.
    pub lanes: *mut u8,
    pub pitch: usize,
    pub len: usize,
    pub rows: usize,
}

/// A position on some axis for each row. A row outside the axis reads zeros, and is not written.
#[derive(Clone, Copy)]
pub struct Listing {
    pub positions: *const i64,
    pub size: u64,
    pub stride: isize,
}

/// # Safety
/// Each row that is inside the listing's axis must lie in the tensor, and all in the lanes, which are other memory.
pub type Mover = unsafe fn(&Sheet);

#[derive(Clone, Copy, PartialEq)]
pub enum Move {
    Load,
    Store,
    /// Adds the lanes to the elements, in order.
    Add,
}

const LOAD: u8 = Move::Load as u8;
const STORE: u8 = Move::Store as u8;
const ADD: u8 = Move::Add as u8;

pub fn mover(how: Move, dtype: DType, isa: Isa) -> Mover {
    /// A copy only moves bits, so types of one size share their loops.
    fn copier<S: Target, const HOW: u8>(dtype: DType) -> Mover {
        match (dtype, dtype.size()) {
            (DType::F16, _) => by_calls::<half::f16, HOW>,
            (_, 1) => rows::<S, u8, HOW>,
            (_, 2) => rows::<S, u16, HOW>,
            (_, 4) => rows::<S, u32, HOW>,
            _ => rows::<S, u64, HOW>,
        }
    }
    with_target!(isa, S => {
        type Modest = <S as Target>::Modest;
        match (how, dtype) {
            // Unlike a copy, a conversion gains from the widest vectors.
            (Move::Load, DType::BF16) => rows::<S, half::bf16, LOAD>,
            (Move::Store, DType::BF16) => rows::<S, half::bf16, STORE>,
            (Move::Load, _) => copier::<Modest, LOAD>(dtype),
            (Move::Store, _) => copier::<Modest, STORE>(dtype),
            (Move::Add, DType::I32 | DType::U32) => rows::<Modest, u32, ADD>,
            (Move::Add, DType::I64 | DType::U64) => rows::<Modest, u64, ADD>,
            (Move::Add, DType::F32) => rows::<Modest, f32, ADD>,
            (Move::Add, DType::F64) => rows::<Modest, f64, ADD>,
            (Move::Add, _) => with_lane!(dtype, T => by_calls::<T, ADD>),
        }
    })
}

impl Sheet {
    /// Calls `row` with the first element and the first lane of each row that is inside.
    ///
    /// # Safety
    /// That of a [`Mover`].
    #[inline(always)]
    unsafe fn for_each_row<T, C, const HOW: u8>(self, row: impl Fn(*mut T, *mut C)) {
        let (mut tensor, mut lanes) = (self.tensor.cast::<T>(), self.lanes.cast::<C>());
        let Some(Listing {
            positions,
            size,
            stride,
        }) = self.listing
        else {
            for _ in 0..self.rows {
                row(tensor, lanes);
                (tensor, lanes) = (
                    tensor.wrapping_offset(self.row_stride),
                    lanes.wrapping_add(self.pitch),
                );
            }
            return;
        };
        // SAFETY: the caller's promise.
        for &position in unsafe { std::slice::from_raw_parts(positions, self.rows) } {
            if (position as u64) < size {
                row(
                    tensor.wrapping_offset((position as isize).wrapping_mul(stride)),
                    lanes,
                );
            } else if HOW == LOAD {
                // SAFETY: the caller's promise.
                unsafe { lanes.write_bytes(0, self.len) };
            }
            (tensor, lanes) = (
                tensor.wrapping_offset(self.row_stride),
                lanes.wrapping_add(self.pitch),
            );
        }
    }
}

/// The loader of a quantised tensor.
///
/// # Safety
/// That of a [`Mover`].
pub unsafe fn decode(sheet: &Sheet, format: Quantization, isa: Isa) {
    // SAFETY: the caller's promise. The row's pointer only counts elements, which are one byte apart.
    unsafe {
        sheet.for_each_row::<u8, f32, LOAD>(|tensor, lanes| {
            let offset = tensor.addr().wrapping_sub(sheet.buffer.addr()) as isize;
            let row = Encoded::new(
                format,
                Location {
                    handle: sheet.buffer,
                    offset,
                },
                isa,
            );
            match sheet.stride {
                1 => row.runs(&[0], sheet.len, lanes, 0),
                stride => (0..sheet.len)
                    .for_each(|n| row.runs(&[n as isize * stride], 1, lanes.add(n), 0)),
            }
        })
    }
}

/// For types that are rare, or whose conversion is a call anyway.
unsafe fn by_calls<T: Lane, const HOW: u8>(sheet: &Sheet) {
    let transfer = [lane::loader, lane::storer, lane::adder][HOW as usize](T::DTYPE);
    // SAFETY: the promise of `Mover`.
    unsafe {
        sheet.for_each_row::<T, T::Compute, HOW>(|tensor, lanes| {
            transfer(tensor.cast(), sheet.stride, lanes.cast(), sheet.len)
        })
    }
}

/// Moves `N` adjacent elements.
///
/// # Safety
/// Both sides must be valid for that many.
#[inline(always)]
unsafe fn group<T: Lane, const HOW: u8, const N: usize>(tensor: *mut T, lanes: *mut T::Compute) {
    let (tensor, lanes) = (tensor.cast::<[T; N]>(), lanes.cast::<[T::Compute; N]>());
    // SAFETY: the caller's promise.
    unsafe {
        // Moved one by one, bytes would be put together through memory.
        if const { HOW != ADD && T::DTYPE as u8 == T::Compute::DTYPE as u8 } {
            let [from, to] = if HOW == LOAD {
                [tensor, lanes.cast()]
            } else {
                [lanes.cast(), tensor]
            };
            return write(to, read(from));
        }
        if HOW == LOAD {
            let elements = read(tensor);
            return write(
                lanes,
                array(
                    #[inline(always)]
                    |n| convert(elements[n]),
                ),
            );
        }
        let values = read(lanes);
        if HOW == STORE {
            return write(
                tensor,
                array(
                    #[inline(always)]
                    |n| convert(values[n]),
                ),
            );
        }
        let elements = read(tensor);
        write(
            tensor,
            array(
                #[inline(always)]
                |n| sum(elements[n], values[n]),
            ),
        );
    }
}

impl Listing {
    /// # Safety
    /// It must have that many positions.
    #[inline(always)]
    unsafe fn is_inside(self, len: usize) -> bool {
        // SAFETY: the caller's promise.
        let positions = unsafe { std::slice::from_raw_parts(self.positions, len) };
        let last = self.size.wrapping_sub(1) as i64;
        positions
            .iter()
            .fold(0, |signs, &it| signs | it | last.wrapping_sub(it))
            >= 0
    }
}

/// A gather or a scatter of adjacent lanes, all of which are inside the listing's axis.
///
/// # Safety
/// That of a [`Mover`].
#[inline(always)]
unsafe fn singles<T: Lane, const HOW: u8>(
    sheet: Sheet,
    Listing {
        positions, stride, ..
    }: Listing,
) {
    let (tensor, lanes) = (sheet.tensor.cast::<T>(), sheet.lanes.cast::<T::Compute>());
    // SAFETY: the caller's promise.
    unsafe {
        let positions = std::slice::from_raw_parts(positions, sheet.rows)
            .iter()
            .enumerate();
        if (stride, sheet.row_stride) == (1, 0) {
            return positions.for_each(|(n, &at)| {
                group::<T, HOW, 1>(tensor.wrapping_offset(at as isize), lanes.add(n))
            });
        }
        for (n, &at) in positions {
            let offset = (at as isize)
                .wrapping_mul(stride)
                .wrapping_add((n as isize).wrapping_mul(sheet.row_stride));
            group::<T, HOW, 1>(tensor.wrapping_offset(offset), lanes.add(n));
        }
    }
}

/// Covers a row with groups of lanes, the largest first. `$group` is given their size and where they start.
macro_rules! in_groups {
    ($len:expr, |$N:ident, $at:ident| $group:expr) => {{
        let mut $at = 0;
        // The compiler would make a call of a plain loop that copies.
        while $at + 16 <= $len {
            const $N: usize = 16;
            $group;
            $at += 16;
            std::hint::black_box(());
        }
        in_groups!(@ $len, $N, $at, $group, 8 4 2 1);
    }};
    (@ $len:expr, $N:ident, $at:ident, $group:expr, $($size:literal)*) => {$(
        if $len & $size != 0 {
            const $N: usize = $size;
            let $at = $len & !(2 * $size - 1);
            $group;
        }
    )*};
}

unsafe fn rows<S: Target, T: Lane, const HOW: u8>(sheet: &Sheet) {
    let sheet @ Sheet { len, stride, .. } = match *sheet {
        column @ Sheet {
            len: 1,
            pitch: 1,
            listing: None,
            ..
        } => Sheet {
            stride: column.row_stride,
            len: column.rows,
            rows: 1,
            ..column
        },
        sheet => sheet,
    };
    macro_rules! each_row {
        (|$tensor:ident, $lanes:ident| $row:expr) => {
            sheet.for_each_row::<T, T::Compute, HOW>(
                #[inline(always)]
                |$tensor, $lanes| $row,
            )
        };
    }
    // A constant stride vectorises.
    macro_rules! strided {
        ($stride:expr) => {
            each_row!(|tensor, lanes| for n in 0..len {
                group::<T, HOW, 1>(
                    tensor.offset((n as isize).wrapping_mul($stride)),
                    lanes.add(n),
                );
            })
        };
    }
    // SAFETY: the promise of `Mover`.
    unsafe {
        vectorised!(
            S,
            match (stride, len) {
                (_, 0) => {}
                (_, 1)
                    if sheet.pitch == 1
                        && let Some(listing) = sheet.listing
                        && listing.is_inside(sheet.rows) =>
                {
                    singles::<T, HOW>(sheet, listing)
                }
                (_, 1) => each_row!(|tensor, lanes| group::<T, HOW, 1>(tensor, lanes)),
                (1, 2) => each_row!(|tensor, lanes| group::<T, HOW, 2>(tensor, lanes)),
                (1, 3) => each_row!(|tensor, lanes| group::<T, HOW, 3>(tensor, lanes)),
                (1, 4) => each_row!(|tensor, lanes| group::<T, HOW, 4>(tensor, lanes)),
                (1, 256..) if HOW != ADD && T::DTYPE == T::Compute::DTYPE =>
                    each_row!(|tensor, lanes| match HOW {
                        LOAD => tensor.copy_to_nonoverlapping(lanes.cast(), len),
                        _ => tensor.copy_from(lanes.cast(), len),
                    }),
                (1, _) => each_row!(|tensor, lanes| in_groups!(len, |N, at| group::<T, HOW, N>(
                    tensor.add(at),
                    lanes.add(at)
                ))),
                (0, 2..=4) if HOW == LOAD => each_row!(|tensor, lanes| {
                    let pair = [convert::<T, T::Compute>(tensor.read()); 2];
                    write(lanes.cast(), pair);
                    write(lanes.add(len - 2).cast(), pair);
                }),
                (0, 64..) if HOW == LOAD => each_row!(|tensor, lanes| {
                    std::slice::from_raw_parts_mut(lanes, len).fill(convert(tensor.read()))
                }),
                (0, _) if HOW == LOAD => each_row!(|tensor, lanes| {
                    let value = convert::<T, T::Compute>(tensor.read());
                    in_groups!(len, |N, at| write(lanes.add(at).cast(), [value; N]))
                }),
                (2, _) if HOW == LOAD => strided!(2),
                (3, _) if HOW == LOAD => strided!(3),
                (4, _) if HOW == LOAD => strided!(4),
                (-1, _) if HOW == LOAD => strided!(-1),
                _ => strided!(stride),
            }
        )
    }
}
