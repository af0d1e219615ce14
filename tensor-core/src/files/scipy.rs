//! Sparse matrices in the `.npz` files of `scipy.sparse.save_npz`.

use super::{
    Npz,
    npy::NpyArray,
    npz,
    source::{self, quoted, refusal},
    zip,
};
use crate::files::source::Blame;
use crate::{
    AnyTensor, Arithmetic, DType, Error, ErrorKind, Result, fallible,
    ops::reshape::reshape,
    raw::RawTensor,
    site,
    sparse::{Coo, Csr, Entries, expand_pointers},
};
use indicial_shapes::{Dim, Shape};
use rawzip::CompressionMethod;
use std::path::Path;

macro_rules! scipy_files {
    ($($Format:ident $name:literal),*) => {$(
        /// # SciPy's files
        impl<R: Dim, C: Dim, E: Arithmetic> $Format<(R, C), E> {
            /// Reads a file of `scipy.sparse.save_npz`, in any of its formats: CSR, CSC, COO, BSR or DIA. A matrix
            /// of `bool` loads as ones and zeros of any type.
            ///
            /// # Errors
            /// If the file cannot be read, is damaged, or has another shape or element type.
            pub fn load_npz(path: impl AsRef<Path>) -> Result<Self> {
                Self::from_npz(&Npz::open(path)?)
            }

            /// [`load_npz`](Self::load_npz) from an open file, whose [limit](Npz::with_limit) then holds.
            ///
            /// # Errors
            /// As that has.
            pub fn from_npz(file: &Npz) -> Result<Self> {
                Self::new(load::<(R, C), E>(file)?)
            }

            /// Writes a compressed file for `scipy.sparse.load_npz`. It appears whole or not at all.
            ///
            /// # Errors
            /// If the file cannot be written, or the values are `f16` or `bf16`, which SciPy does not have.
            pub fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
                save(path.as_ref(), self.entries(), $name)
            }
        }
    )*};
}

scipy_files!(Csr "csr", Coo "coo");

fn save(
    path: &Path,
    Entries {
        pattern, values, ..
    }: &Entries,
    format: &str,
) -> Result<()> {
    if values.dtype() != values.dtype().compute() {
        let message = format!(
            "cannot be written: SciPy has no sparse {}; cast to f32",
            values.dtype()
        );
        return Err(Error::new(ErrorKind::Unsupported, message).of_file(path));
    }
    let [rows, columns] = match format {
        "csr" => [
            ("indptr", pattern.pointers()?),
            ("indices", pattern.columns()),
        ],
        _ => [("row", pattern.rows()?), ("col", pattern.columns())],
    };
    let shape = RawTensor::from_vec(pattern.sizes().map(|size| size as i64).into(), &[2])?;
    // Without this, SciPy makes one of its older matrix types, whose `*` is a matrix product.
    let is_array = RawTensor::from_vec(vec![true], &[])?;
    let tensors = [
        rows,
        columns,
        ("shape", &shape),
        ("data", values),
        ("_is_array", &is_array),
    ]
    .map(|(name, raw)| {
        (
            name,
            AnyTensor {
                raw: raw.detached(),
            },
        )
    });
    let mut arrays = npz::arrays(path, &tensors)?;
    arrays.push(("format", NpyArray::of_text(format)?));
    zip::write(path, &arrays, CompressionMethod::DEFLATE)
}

fn load<S: Shape, E: Arithmetic>(file: &Npz) -> Result<Entries> {
    let path = file.path();
    if !file.contains("format") {
        return Err(refusal("is not a sparse matrix of SciPy's: it has no `format`").of_file(path));
    }
    let (format, shape) = (file.word("format")?, integers(file, "shape")?);
    let sizes = shape
        .iter()
        .map(|&size| usize::try_from(size))
        .collect::<Result<Vec<_>, _>>();
    let Ok(&[height, width]) = sizes.as_deref() else {
        let shown = &shape[..shape.len().min(8)];
        return Err(refusal(format!(
            "has shape {shown:?}, which is not that of a matrix"
        ))
        .of_file(path));
    };
    let sizes = [height, width];
    source::expect_shape::<S>(&sizes).map_err(|error| error.of_file(path))?;
    let stored = file.checked("data", |header| match header.dtype()? {
        DType::Bool => Ok(()),
        other => source::expect_type::<E>(other),
    })?;
    // Repeated positions add up, and in a narrow type their count could wrap to zero.
    let is_pattern = stored.dtype() == DType::Bool;
    let data = if is_pattern {
        site::copy(&stored, DType::I64)?
    } else {
        stored
    };

    let entries = match (&*format, data.sizes()) {
        ("csr" | "csc", [_]) => {
            let (pointers, indices) = (integers(file, "indptr")?, integers(file, "indices")?);
            Entries::of_compressed(
                sizes,
                usize::from(format == "csc"),
                &pointers,
                indices.into_iter(),
                &data,
            )
        }
        ("coo", [_]) => {
            let (rows, columns) = if file.contains("coords") {
                let mut rows = integers(file, "coords")?;
                let columns = fallible::collected(rows.drain(rows.len() / 2..), "column indices")?;
                (rows, columns)
            } else {
                (integers(file, "row")?, integers(file, "col")?)
            };
            Entries::of_coordinates(sizes, rows.into_iter(), columns.into_iter(), &data)
        }
        ("bsr", [_, _, _]) => of_blocks(
            sizes,
            &integers(file, "indptr")?,
            &integers(file, "indices")?,
            &data,
        ),
        ("dia", [_, _]) if is_pattern => {
            of_diagonals::<i64>(sizes, &integers(file, "offsets")?, &data)
        }
        ("dia", [_, _]) => of_diagonals::<E>(sizes, &integers(file, "offsets")?, &data),
        (other, sizes) => Err(refusal(format!(
            "the format is {}, and `data` has shape {sizes:?}",
            quoted(other)
        ))),
    };
    let entries =
        entries.map_err(|error| error.because("is not a valid sparse matrix").of_file(path))?;
    if is_pattern {
        entries.cast(DType::Bool)?.cast(E::DTYPE)
    } else {
        Ok(entries)
    }
}

/// All elements of an array of integers.
fn integers(file: &Npz, name: &str) -> Result<Vec<i64>> {
    let raw = file.checked(name, |header| match header.dtype()? {
        dtype if dtype.is_integer() => Ok(()),
        other => Err(Error::new(
            ErrorKind::DType,
            format!("holds {other}, expected integers"),
        )),
    })?;
    if raw.dtype() == DType::I64 {
        raw.to_vec()
    } else {
        site::copy(&raw, DType::I64)?.to_vec()
    }
}

/// `data` holds equal blocks, which the pointers and indices place as those of a CSR matrix place elements.
fn of_blocks(
    sizes: [usize; 2],
    pointers: &[i64],
    indices: &[i64],
    data: &RawTensor,
) -> Result<Entries> {
    let &[count, height, width] = data.sizes() else {
        unreachable!("the caller has checked the rank")
    };
    if count != indices.len()
        || sizes[0].checked_rem(height) != Some(0)
        || sizes[1].checked_rem(width) != Some(0)
    {
        let (blocks, count) = (data.sizes(), indices.len());
        return Err(refusal(format!(
            "blocks of shape {blocks:?} do not fit {count} indices and shape {sizes:?}"
        )));
    }
    let (rows, block) = (
        expand_pointers(pointers, "block row", sizes[0] / height, count)?,
        [height, width],
    );
    let positions = rows.zip(indices).flat_map(|(row, &column)| {
        let at = move |index: i64, axis: usize, inner: usize| {
            index
                .saturating_mul(block[axis] as i64)
                .saturating_add(inner as i64)
        };
        (0..height * width)
            .map(move |inner| [at(row, 0, inner / width), at(column, 1, inner % width)])
    });
    Entries::of_positions(
        sizes,
        positions,
        &reshape(data, &[data.layout().len()], true)?,
    )
}

/// `data[d, column]` lies on the diagonal `offsets[d]`. As in SciPy, its zeros are not entries.
fn of_diagonals<E: Arithmetic>(
    sizes: [usize; 2],
    offsets: &[i64],
    data: &RawTensor,
) -> Result<Entries> {
    let &[count, len] = data.sizes() else {
        unreachable!("the caller has checked the rank")
    };
    if count != offsets.len() {
        return Err(refusal(format!(
            "there are {count} diagonals, but {} offsets",
            offsets.len()
        )));
    }
    let (mut positions, mut values) = (Vec::new(), Vec::new());
    for (number, value) in data.to_vec::<E>()?.into_iter().enumerate() {
        let (column, offset) = (number % len, offsets[number / len]);
        let row = (column as i64).saturating_sub(offset);
        if value != E::default() && column < sizes[1] && (0..sizes[0] as i64).contains(&row) {
            fallible::push(&mut positions, [row, column as i64], "positions")?;
            fallible::push(&mut values, value, "values")?;
        }
    }
    let values = RawTensor::from_vec(values, &[positions.len()])?;
    Entries::of_positions(sizes, positions.into_iter(), &values)
}
