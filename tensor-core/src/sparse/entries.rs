//! A sparse matrix whose shape and element type are values.
//!
//! Positions are worked out on the host. Values move only by the library's own gathers and scatters, so every
//! operation here has a gradient and runs on any device.

use super::pattern::{Arrangement, ENTRIES, Pattern, cached, reserved};
use crate::{
    DType, Device, Result, fallible,
    layout::{Layout, Sizes},
    ops::{
        elementwise::{Map, Value},
        index::{Positions, gather, scatter_add},
        join::concat,
        range_error,
        reduce::{Reduction, reduce},
        reshape::reshape,
        shape_error,
        view::View,
    },
    raw::track,
    raw::{self, Form, RawTensor},
    site::{Argument, cast},
};
use indicial_ir::{Op, Reducer};
use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
};

/// `values` has one element for each position of `pattern`. If it has a second axis, the entries are whole
/// rows, and the pattern has one column.
#[derive(Clone)]
pub struct Entries {
    pub pattern: Arc<Pattern>,
    pub values: RawTensor,
    /// The untracked values in the order of the transpose, which every backward step of a product needs.
    transposed: OnceLock<RawTensor>,
}

impl Entries {
    pub fn new(pattern: Arc<Pattern>, values: RawTensor) -> Self {
        assert_eq!(pattern.len(), values.sizes()[0]);
        Self {
            pattern,
            values,
            transposed: OnceLock::new(),
        }
    }

    /// Sorts the entries, and adds up those at one position. There is a value for each position.
    pub fn of_positions(
        sizes: [usize; 2],
        positions: impl Iterator<Item = [i64; 2]>,
        values: &RawTensor,
    ) -> Result<Self> {
        let (pattern, placement) = Pattern::of_positions(sizes, positions)?;
        let values = match placement {
            Arrangement::InOrder => values.clone(),
            Arrangement::Gather(sources) => picked(values, &sources)?,
            Arrangement::Scatter(places) => {
                let totals = spread(
                    &cast(values, values.dtype().compute())?,
                    &places,
                    pattern.len(),
                )?;
                cast(&totals, values.dtype())?
            }
        };
        Ok(Self::new(pattern, values))
    }

    /// Takes one row of `values` for each of `rows`.
    pub fn of_rows(
        height: usize,
        rows: impl Iterator<Item = i64>,
        values: &RawTensor,
    ) -> Result<Self> {
        Layout::row_major(&[height, values.sizes()[1]])?;
        Self::of_positions([height, 1], rows.map(|row| [row, 0]), values)
    }

    /// The matrix as an operand of a call, or as a gradient.
    pub fn into_operand(self) -> Result<RawTensor> {
        let form = Form {
            layout: Layout::row_major(&self.sizes())?,
            dtype: self.values.dtype(),
            device: self.values.device(),
        };
        Ok(raw::Value::Sparse(form.into(), Arc::new(self)).into())
    }

    /// The matrix that an operand is, if it is sparse.
    pub fn behind(tensor: &RawTensor) -> Option<&Self> {
        tensor.value.downcast()
    }

    pub fn is_by_rows(&self) -> bool {
        self.values.sizes().len() == 2
    }

    pub fn sizes(&self) -> [usize; 2] {
        let [height, width] = self.pattern.sizes();
        [
            height,
            self.values.sizes().get(1).map_or(width, |&width| width),
        ]
    }

    pub fn with_values(&self, values: RawTensor) -> Self {
        Self::new(self.pattern.clone(), values)
    }

    pub fn to(&self, device: &Device) -> Result<Self> {
        Ok(self.with_values(self.values.to(device)?))
    }

    pub fn cast(&self, dtype: DType) -> Result<Self> {
        Ok(self.with_values(cast(&self.values, dtype)?))
    }

    pub fn scale(&self, factor: Argument) -> Result<Self> {
        let values = Value::Tensor(
            Cow::Borrowed(&self.values),
            &[None; 2][..self.values.sizes().len()],
        );
        let scaled =
            Map::Op(Op::Mul).apply(&mut [values, Value::Number(factor)], self.values.dtype())?;
        Ok(self.with_values(scaled))
    }

    /// Takes a matrix of the same kind.
    pub fn add(&self, other: &Self) -> Result<Self> {
        if self.sizes() != other.sizes() {
            return shape_error(format!(
                "cannot add sparse matrices of shapes {:?} and {:?}",
                self.sizes(),
                other.sizes()
            ));
        }
        if Arc::ptr_eq(&self.pattern, &other.pattern) {
            let dims = &[None; 2][..self.values.sizes().len()];
            let mut both =
                [self, other].map(|part| Value::Tensor(Cow::Borrowed(&part.values), dims));
            return Ok(self.with_values(Map::Op(Op::Add).apply(&mut both, self.values.dtype())?));
        }
        let positions = self.pattern.positions().chain(other.pattern.positions());
        Self::of_positions(
            self.pattern.sizes(),
            positions,
            &concat("add", &[&self.values, &other.values], 0)?,
        )
    }

    pub fn slice_rows(&self, rows: Range<usize>) -> Result<Self> {
        let [height, width] = self.pattern.sizes();
        if rows.start > rows.end || rows.end > height {
            return range_error(format!(
                "`slice_rows`: {rows:?} does not fit a matrix of {height} rows"
            ));
        }
        let entries = self.pattern.entries_of(rows.clone());
        let part = View::narrowed(
            "slice_rows",
            self.values.sizes(),
            0,
            entries.start,
            entries.len(),
        )?;
        let positions = self
            .pattern
            .positions_of(entries)
            .map(|[row, column]| [row - rows.start as i64, column]);
        Self::of_positions([rows.len(), width], positions, &part.of(&self.values)?)
    }

    /// Takes a matrix of single entries.
    pub fn transpose(&self) -> Result<Self> {
        let (pattern, sources) = self.pattern.transposed()?;
        let values = match track::is_recorded(&self.values) {
            true => picked(&self.values, sources)?,
            false => self.transposed_values()?.clone(),
        };
        Ok(Self::new(pattern.clone(), values))
    }

    pub fn transposed_values(&self) -> Result<&RawTensor> {
        cached(&self.transposed, || {
            picked(&self.values.detached(), &self.pattern.transposed()?.1)
        })
    }

    /// The same matrix as single entries.
    pub fn by_elements(&self) -> Result<Self> {
        if !self.is_by_rows() {
            return Ok(self.clone());
        }
        let [_, width] = self.sizes();
        let positions = self
            .pattern
            .positions()
            .flat_map(|[row, _]| (0..width as i64).map(move |column| [row, column]));
        Self::of_positions(
            self.sizes(),
            positions,
            &reshape(&self.values, &[self.values.layout().len()], true)?,
        )
    }

    /// The same matrix as whole rows: those in which it has an entry.
    pub fn by_rows(&self) -> Result<Self> {
        if self.is_by_rows() {
            return Ok(self.clone());
        }
        let [height, width] = self.sizes();
        let mut rows = reserved(height.min(self.pattern.len()))?;
        let renumbered = self.pattern.positions().map(|[row, column]| {
            if rows.last() != Some(&row) {
                rows.push(row);
            }
            (rows.len() as i64 - 1) * width as i64 + column
        });
        let places = RawTensor::from_vec(
            fallible::collected(renumbered, ENTRIES)?,
            &[self.pattern.len()],
        )?;
        let values = spread(&self.values, &places, rows.len() * width)?;
        let values = reshape(&values, &[rows.len(), width], true)?;
        Self::of_rows(height, rows.into_iter(), &values)
    }

    pub fn to_dense(&self) -> Result<RawTensor> {
        let [height, width] = self.pattern.sizes();
        let places = self
            .pattern
            .positions()
            .map(|[row, column]| row * width as i64 + column);
        let places =
            RawTensor::from_vec(fallible::collected(places, ENTRIES)?, &[self.pattern.len()])?;
        reshape(
            &spread(&self.values, &places, height * width)?,
            &self.sizes(),
            true,
        )
    }

    /// The dense vector that is left when `axis` is summed.
    pub fn sum(&self, axis: usize) -> Result<RawTensor> {
        let (dtype, kept) = (self.values.dtype(), 1 - axis);
        let along = |axis: usize| {
            reduce(
                Reduction::Plain(Reducer::Sum),
                &self.values,
                1 << axis,
                false,
            )
        };
        let terms = match (self.is_by_rows(), axis) {
            (true, 0) => return along(0),
            (true, _) => along(1)?,
            // A scatter adds one term after another, so a long sum needs the extra digits.
            (false, _) => cast(
                &self.values,
                if dtype.is_integer() {
                    dtype
                } else {
                    dtype.widest()
                },
            )?,
        };
        let places = &self.pattern.indices_on(&terms.device())?[kept];
        cast(&spread(&terms, places, self.sizes()[kept])?, dtype)
    }
}

/// The items of `values`, along its first axis, at each of `sources`.
pub fn picked(values: &RawTensor, sources: &RawTensor) -> Result<RawTensor> {
    gather(values, 0, &sources.to(&values.device())?, Positions::List)
}

/// `count` items of zeros, with each item of `values` added at its place.
pub fn spread(values: &RawTensor, places: &RawTensor, count: usize) -> Result<RawTensor> {
    let (mut sizes, device) = (Sizes::from_slice(values.sizes()), values.device());
    sizes[0] = count;
    let mut totals = RawTensor::zeros(&device, values.dtype(), &sizes)?;
    scatter_add(
        &mut totals,
        0,
        &places.to(&device)?,
        values,
        Positions::List,
    )?;
    Ok(totals)
}
