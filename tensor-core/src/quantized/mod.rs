//! Block-quantised matrices.

mod encode;

use crate::{
    DType, Device, Error, ErrorKind, Float, Quantization, Result, Tensor,
    error::or_panic,
    fallible,
    operand::{Eager, Subscripted},
    raw::RawTensor,
    site,
};
use indicial_shapes::{Dim, Dyn, Shape};
use std::{fmt, marker::PhantomData};

/// So many elements are widened at a time, on their way into blocks.
const PIECE: usize = 1 << 18;

/// A matrix of shape `S` whose rows are stored as blocks of small integers with scales.
///
/// `tensor!` reads it like a tensor of `f32`, on any device. Kernels decode the blocks as they reach them, so a product
/// never widens the matrix whole. It has no gradient of its own, and gradients pass by it to the other operands.
///
/// The manual's page on quantised weights has examples.
#[derive(Clone)]
pub struct Quantized<S> {
    /// Rows of bytes, at the start of their buffer.
    blocks: RawTensor,
    /// The same memory, under the format's element type.
    elements: RawTensor,
    shape: PhantomData<fn() -> S>,
}

/// The bytes of a row. An error is the rest of a sentence that starts with the matrix.
pub(crate) fn row_bytes(format: Quantization, columns: usize) -> Result<usize> {
    let len = format.block_len();
    let fault =
        || format!("has rows of {columns} elements, but {format} needs a multiple of {len}");
    let bytes = columns
        .is_multiple_of(len)
        .then(|| columns / len)
        .and_then(|it| it.checked_mul(format.block_bytes()));
    bytes.ok_or_else(|| Error::new(ErrorKind::Shape, fault()))
}

fn of_matrix(error: Error) -> Error {
    Error::new(error.kind(), format!("the matrix {error}"))
}

impl<R: Dim, C: Dim> Quantized<(R, C)> {
    /// Rounds a matrix to `Q8_0` or `Q4_0`, with the same result as llama.cpp. It stays on its device.
    ///
    /// # Errors
    /// For any other format, if a row is not a whole number of blocks, or if an element is not finite or is too large for
    /// a scale of `f16`.
    pub fn new<E: Float>(matrix: &Tensor<(R, C), E>, format: Quantization) -> Result<Self> {
        let encode = encode::encoder(format).ok_or_else(|| {
            let message =
                format!("a matrix can be rounded to Q8_0 or Q4_0; {format} can only be read");
            Error::new(ErrorKind::Unsupported, message)
        })?;
        let [rows, columns] = matrix.sizes();
        let pitch = row_bytes(format, columns).map_err(of_matrix)?;
        let mut bytes =
            fallible::collected(std::iter::repeat_n(0u8, rows * pitch), "bytes of blocks")?;
        let mut blocks = bytes.chunks_exact_mut(format.block_bytes());
        let height = PIECE.div_ceil(columns.max(1));
        for top in (0..rows).step_by(height) {
            let piece = matrix
                .detach()
                .narrow::<0>(top, height.min(rows - top))
                .cast::<f32>()
                .to_vec();
            for (number, (values, block)) in piece
                .chunks(format.block_len())
                .zip(&mut blocks)
                .enumerate()
            {
                if !encode(values, block).is_finite() || values.iter().any(|it| it.is_nan()) {
                    let magnitudes = values.iter().map(|it| it.abs()).enumerate();
                    let (at, _) = magnitudes
                        .max_by(|a, b| a.1.total_cmp(&b.1))
                        .expect("a block has elements");
                    let (value, at) = (values[at], number * format.block_len() + at);
                    let position = [top + at / columns, at % columns];
                    let message = format!(
                        "element {position:?} of the matrix is {value}, which {format} cannot hold"
                    );
                    return Err(Error::new(ErrorKind::OutOfRange, message));
                }
            }
        }
        Self::from_blocks(bytes, format, matrix.shape())?.try_to(&matrix.device())
    }

    /// Takes blocks in the layout of GGUF files, row after row.
    ///
    /// # Errors
    /// If a row is not a whole number of blocks, or the bytes are not as many as the shape needs.
    pub fn from_blocks(
        bytes: Vec<u8>,
        format: Quantization,
        (rows, columns): (R, C),
    ) -> Result<Self> {
        let [rows, columns] = [rows.size(), columns.size()];
        let (pitch, len) = (row_bytes(format, columns).map_err(of_matrix)?, bytes.len());
        if rows.checked_mul(pitch) != Some(len) {
            let message = format!(
                "[{rows}, {columns}] in {format} takes {rows} rows of {pitch} bytes, but {len} bytes were given"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Self::of(RawTensor::from_vec(bytes, &[rows, pitch])?, format)
    }

    /// Takes a row-major matrix of bytes whose rows are whole blocks, and which has this shape once it is decoded.
    pub(crate) fn of(blocks: RawTensor, format: Quantization) -> Result<Self> {
        let elements = decoded_view(&blocks, format)?;
        assert!(<(R, C)>::from_sizes(elements.sizes()).is_some());
        Ok(Self {
            blocks,
            elements,
            shape: PhantomData,
        })
    }

    /// How it is stored.
    pub fn format(&self) -> Quantization {
        self.elements
            .dtype()
            .quantization()
            .expect("it was made of blocks")
    }

    /// The numbers of rows and columns.
    pub fn sizes(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.elements.sizes()[axis])
    }

    /// The same, as the dims of its type.
    pub fn shape(&self) -> (R, C) {
        Shape::from_sizes(self.elements.sizes()).expect("a matrix has its shape")
    }

    /// The bytes of each row, as [`from_blocks`](Self::from_blocks) takes them. Nothing is copied.
    pub fn blocks(&self) -> Tensor<(R, Dyn<'_'>), u8> {
        Tensor::from_raw(self.blocks.clone())
    }

    /// All elements, in a tensor of their own.
    ///
    /// # Panics
    /// If memory runs out.
    #[track_caller]
    pub fn dequantize(&self) -> Tensor<(R, C)> {
        Tensor::from_raw(or_panic(site::copy(&self.elements, DType::F32)))
    }

    /// Where it is.
    pub fn device(&self) -> Device {
        self.blocks.device()
    }

    /// The matrix on a device. If it is there already, nothing is copied.
    ///
    /// # Panics
    /// If the device's memory runs out, or the device fails.
    #[track_caller]
    pub fn to(&self, device: &Device) -> Self {
        or_panic(self.try_to(device))
    }

    fn try_to(&self, device: &Device) -> Result<Self> {
        Self::of(self.blocks.to(device)?, self.format())
    }
}

/// The elements of row-major bytes whose last axis is whole blocks.
pub(crate) fn decoded_view(blocks: &RawTensor, format: Quantization) -> Result<RawTensor> {
    let mut sizes = blocks.sizes().to_vec();
    let last = sizes.last_mut().expect("blocks lie along an axis");
    *last = (*last / format.block_bytes()).saturating_mul(format.block_len());
    Ok(blocks.array()?.as_quantized(format, &sizes)?.into())
}

#[diagnostic::do_not_recommend]
impl<S> Subscripted for Quantized<S> {
    type Shape = S;
    type Element = f32;
    type Timing = Eager;

    fn raw(&self) -> &RawTensor {
        &self.elements
    }
}

impl<R: Dim, C: Dim> fmt::Debug for Quantized<(R, C)> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Quantized({:?}, {}, {})",
            self.sizes(),
            self.format(),
            self.device()
        )
    }
}
