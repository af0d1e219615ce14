//! NumPy's `.npy` files.

mod header;
mod literal;

pub use header::Header;

use super::{atomic, elements, source};
use crate::files::source::Blame;
use crate::{
    AnyTensor, Element, Result, Tensor, layout::Sizes, ops::view::permute, raw::RawTensor,
};
use indicial_shapes::Shape;
use std::{
    io::{self, Read, Write},
    path::Path,
};

/// Looks at a header before the elements are read.
pub type Check = fn(&Header) -> Result<()>;

/// Passes what has this shape and element type.
pub fn is_of_type<S: Shape, E: Element>(header: &Header) -> Result<()> {
    source::expect_type::<E>(header.dtype()?).and(source::expect_shape::<S>(&header.sizes))
}

/// Reads an array from a source of `len` bytes. Errors are the rest of a sentence.
pub fn read(source: &mut dyn Read, len: u64, check: Check) -> Result<RawTensor> {
    let (header, room) = Header::read(source, len)?;
    let dtype = header.dtype()?;
    header.check_room(dtype.size(), room)?;
    check(&header)?;
    if !header.is_fortran {
        return elements::read(source, dtype, &header.sizes, header.is_big_endian());
    }
    let (sizes, axes): (Sizes, Sizes) = header
        .sizes
        .iter()
        .copied()
        .zip(0..header.sizes.len())
        .rev()
        .unzip();
    permute(
        &elements::read(source, dtype, &sizes, header.is_big_endian())?,
        &axes,
    )
}

/// A tensor that NumPy has a type for.
pub struct NpyArray {
    header: Header,
    elements: RawTensor,
}

impl NpyArray {
    /// Errors are the rest of a sentence.
    pub fn new(tensor: &RawTensor) -> Result<Self> {
        let (layout, mut elements) = (tensor.layout(), tensor.detached());
        let is_fortran = layout.is_column_major() && !layout.is_row_major();
        if is_fortran {
            elements = permute(
                &elements,
                &Sizes::from_iter((0..layout.sizes().len()).rev()),
            )?;
        }
        Ok(Self {
            header: Header::new(tensor.dtype(), tensor.sizes(), is_fortran)?,
            elements,
        })
    }

    /// A string of bytes, as an array with no axes.
    pub fn of_text(text: &str) -> Result<Self> {
        let header = Header {
            descr: format!("|S{}", text.len()),
            is_fortran: false,
            sizes: Sizes::new(),
        };
        Ok(Self {
            header,
            elements: RawTensor::from_vec(text.into(), &[text.len()])?,
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.header.to_bytes())?;
        elements::write(out, &self.elements)
    }
}

fn load(path: &Path, check: Check) -> Result<RawTensor> {
    let (mut file, len) = source::open(path)?;
    read(&mut file, len, check).map_err(|error| error.of_file(path))
}

fn save(path: &Path, tensor: &RawTensor) -> Result<()> {
    let array = NpyArray::new(tensor).map_err(|error| error.of_file(path))?;
    atomic::write(path, |out| array.write(out))
}

/// # NumPy's files
impl<S: Shape, E: Element> Tensor<S, E> {
    /// Reads a `.npy` file of any version and byte order. One in Fortran order gives a column-major tensor.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or has another shape or element type.
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), is_of_type::<S, E>).map(Self::from_raw)
    }

    /// Writes a `.npy` file. It appears whole or not at all, and an old one stays until then.
    ///
    /// # Errors
    /// If the file cannot be written, or the elements are `bf16`, which NumPy does not have.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self.raw())
    }
}

impl AnyTensor {
    /// [`Tensor::load_npy`], whatever the shape and element type.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or holds a type that is not a [`DType`](crate::DType).
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref(), |_| Ok(())).map(|raw| Self { raw })
    }

    /// As [`Tensor::save_npy`].
    ///
    /// # Errors
    /// As that has.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), &self.raw)
    }
}
