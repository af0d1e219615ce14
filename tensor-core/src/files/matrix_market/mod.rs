//! Matrix Market files: matrices as text, in coordinate or array layout.

mod banner;
mod read;
mod write;

use super::source;
use crate::files::source::Blame;
use crate::{
    Arithmetic, Error, ErrorKind, Result, Tensor,
    sparse::{Coo, Csr, Entries},
};
use indicial_shapes::Dim;
use read::{Loaded, read};
use std::path::Path;

fn load<R: Dim, C: Dim, E: Arithmetic>(path: &Path) -> Result<Loaded> {
    let (file, _) = source::open(path)?;
    read::<E>(file, source::expect_shape::<(R, C)>).map_err(|error| error.of_file(path))
}

macro_rules! sparse_files {
    ($($Format:ident),*) => {$(
        /// # Matrix Market files
        impl<R: Dim, C: Dim, E: Arithmetic> $Format<(R, C), E> {
            /// Reads a general, symmetric, skew-symmetric or Hermitian matrix. Entries at one position are added up, and
            /// those of a pattern are 1. Of an array, the elements that are not zero are stored.
            ///
            /// # Errors
            /// If the file cannot be read, is damaged, has another shape, or has values that `E` cannot hold.
            pub fn load_matrix_market(path: impl AsRef<Path>) -> Result<Self> {
                Self::new(match load::<R, C, E>(path.as_ref())? {
                    Loaded::Sparse(entries) => entries,
                    Loaded::Dense(dense) => Entries::of_dense::<E>(&dense, false)?,
                })
            }

            /// Writes a general matrix in coordinate layout, with digits that read back exactly. The file
            /// appears whole or not at all.
            ///
            /// # Errors
            /// If the file cannot be written.
            pub fn save_matrix_market(&self, path: impl AsRef<Path>) -> Result<()> {
                write::sparse::<E>(path.as_ref(), self.entries())
            }
        }
    )*};
}

sparse_files!(Csr, Coo);

/// # Matrix Market files
impl<R: Dim, C: Dim, E: Arithmetic> Tensor<(R, C), E> {
    /// Reads a general, symmetric, skew-symmetric or Hermitian matrix, in array or coordinate layout.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, has another shape, or has values that `E` cannot hold; or if
    /// it is in coordinate layout and would take more than 4 GiB.
    pub fn load_matrix_market(path: impl AsRef<Path>) -> Result<Self> {
        const MOST_BYTES: u128 = 4 << 30;
        let entries = match load::<R, C, E>(path.as_ref())? {
            Loaded::Dense(dense) => return Ok(Self::from_raw(dense)),
            Loaded::Sparse(entries) => entries,
        };
        let sizes = entries.sizes();
        let bytes = sizes[0] as u128 * sizes[1] as u128 * size_of::<E>() as u128;
        let dense = match bytes {
            ..=MOST_BYTES => entries
                .to_dense()
                .map_err(|error| error.because("cannot be read")),
            _ => Err(Error::new(
                ErrorKind::OutOfMemory,
                format!(
                    "is sparse, and its shape {sizes:?} would take {bytes} bytes; load it as a `Csr`"
                ),
            )),
        };
        dense
            .map(Self::from_raw)
            .map_err(|error| error.of_file(path.as_ref()))
    }

    /// Writes a general matrix in array layout, with digits that read back exactly. The file appears whole or
    /// not at all.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save_matrix_market(&self, path: impl AsRef<Path>) -> Result<()> {
        write::dense::<E>(path.as_ref(), self.raw())
    }
}
