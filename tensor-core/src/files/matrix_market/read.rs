//! Reads a Matrix Market file. Errors are the rest of a sentence that starts with its name.
//!
//! Nothing is reserved for what the size line claims: memory grows with the lines that are there.

use super::banner::{Banner, Field, Symmetry};
use crate::files::source::Blame;
use crate::{
    Arithmetic, DType, Error, ErrorKind, Result,
    element::Number,
    fallible,
    files::{
        elements::failure,
        source::{quoted, refusal},
    },
    layout::Layout,
    ops::view::transpose,
    raw::RawTensor,
    sparse::Entries,
};
use indicial_ir::Scalar;
use std::{
    borrow::Cow,
    fs::File,
    io::{BufRead, BufReader, Read},
};

const MOST_LINE_BYTES: usize = 1 << 20;

pub enum Loaded {
    Dense(RawTensor),
    Sparse(Entries),
}

pub fn read<E: Arithmetic>(file: File, check_shape: fn(&[usize]) -> Result<()>) -> Result<Loaded> {
    let mut lines = Lines {
        source: BufReader::new(file),
        bytes: Vec::new(),
        number: 0,
    };
    let banner = lines.banner()?;
    let unfit = match banner.field {
        Field::Real if E::DTYPE.is_integer() => Some("real"),
        Field::Complex if !E::DTYPE.is_complex() => Some("complex"),
        _ => None,
    };
    if let Some(kind) = unfit {
        return Err(Error::new(
            ErrorKind::DType,
            format!("holds {kind} numbers, expected {}", E::DTYPE),
        ));
    }
    let (sizes, count) = lines.sizes(&banner)?;
    check_shape(&sizes)?;

    let (mut positions, mut values) = (Vec::new(), Vec::<E>::new());
    let mut keep = |position: Option<[i64; 2]>, value| {
        let outcome = position.map_or(Ok(()), |position| {
            fallible::push(&mut positions, position, "positions")
        });
        outcome
            .and_then(|()| fallible::push(&mut values, value, "values"))
            .map_err(|it| it.because("cannot be read"))
    };
    for done in 0..count {
        let cut = || {
            refusal(format!(
                "is cut short: it announces {count} entries, but has {done}"
            ))
        };
        let line = lines.next_data()?.ok_or_else(cut)?;
        let mut words = line.text.split_whitespace();
        let position = match banner.is_array {
            true => None,
            false => Some([
                line.index(words.next(), "row", sizes[0])?,
                line.index(words.next(), "column", sizes[1])?,
            ]),
        };
        let value = line.value(banner.field, &mut words)?;
        // Some collections give a pattern values all the same, which SciPy skips too.
        if banner.field != Field::Pattern {
            line.finish(words)?;
        }
        keep(position, value)?;
        if let Some([row, column]) = position.filter(|[row, column]| row != column)
            && let Some(mirrored) =
                mirrored(value, banner.symmetry).map_err(|fault| line.fault(fault))?
        {
            keep(Some([column, row]), mirrored)?;
        }
    }
    if let Some(line) = lines.next_data()? {
        return Err(line.fault(format!("there are more entries than the {count} announced")));
    }
    let matrix = match banner.is_array {
        true => unpack(values, sizes, banner.symmetry).map(Loaded::Dense),
        false => RawTensor::from_vec(values, &[positions.len()])
            .and_then(|values| Entries::of_positions(sizes, positions.into_iter(), &values))
            .map(Loaded::Sparse),
    };
    matrix.map_err(|error| error.because("cannot be read"))
}

/// The element on the other side of the diagonal, if the symmetry implies one.
fn mirrored<E: Arithmetic>(value: E, symmetry: Symmetry) -> Result<Option<E>, String> {
    Ok(match (symmetry, value.scalar()) {
        (Symmetry::General, _) => None,
        (Symmetry::Hermitian, Scalar::Complex(re, im)) => {
            Some(E::from_scalar(Scalar::Complex(re, -im)))
        }
        (Symmetry::Symmetric | Symmetry::Hermitian, _) => Some(value),
        (Symmetry::Skew, Scalar::Complex(re, im)) => {
            Some(E::from_scalar(Scalar::Complex(-re, -im)))
        }
        (Symmetry::Skew, Scalar::Float(float)) => Some(E::from_scalar(Scalar::Float(-float))),
        (Symmetry::Skew, integer) => {
            let negated = exactly(-integer.to_i128());
            Some(
                negated
                    .ok_or_else(|| format!("the negative of {value} does not fit {}", E::DTYPE))?,
            )
        }
    })
}

fn exactly<E: Arithmetic>(integer: i128) -> Option<E> {
    Some(E::from_scalar(Scalar::Int(integer as i64)))
        .filter(|value| value.scalar().to_i128() == integer)
}

/// An array lists its columns, and with a symmetry only what lies below the diagonal or on it.
fn unpack<E: Arithmetic>(
    values: Vec<E>,
    [height, width]: [usize; 2],
    symmetry: Symmetry,
) -> Result<RawTensor> {
    if symmetry == Symmetry::General {
        return transpose(&RawTensor::from_vec(values, &[width, height])?, 0, 1);
    }
    let mut all = fallible::collected(std::iter::repeat_n(E::default(), height * width), "values")?;
    let gap = usize::from(symmetry == Symmetry::Skew);
    let positions =
        (0..width).flat_map(|column| (column + gap..height).map(move |row| (row, column)));
    for ((row, column), value) in positions.zip(values) {
        all[column * width + row] = mirrored(value, symmetry).map_err(refusal)?.unwrap_or(value);
        all[row * width + column] = value;
    }
    RawTensor::from_vec(all, &[height, width])
}

struct Lines {
    source: BufReader<File>,
    bytes: Vec<u8>,
    number: usize,
}

impl Lines {
    /// Moves to the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool> {
        loop {
            self.bytes.clear();
            self.number += 1;
            let mut limited = self.source.by_ref().take(MOST_LINE_BYTES as u64 + 1);
            match limited
                .read_until(b'\n', &mut self.bytes)
                .map_err(failure)?
            {
                0 => return Ok(false),
                len if len > MOST_LINE_BYTES => {
                    return Err(self
                        .line()
                        .fault(format!("it is longer than {MOST_LINE_BYTES} bytes")));
                }
                _ if self.bytes.trim_ascii().is_empty() => {}
                _ => return Ok(true),
            }
        }
    }

    fn line(&self) -> Line<'_> {
        Line {
            text: String::from_utf8_lossy(self.bytes.trim_ascii()),
            number: self.number,
        }
    }

    /// The next line that is neither blank nor a comment.
    fn next_data(&mut self) -> Result<Option<Line<'_>>> {
        while self.advance()? {
            if !self.bytes.trim_ascii_start().starts_with(b"%") {
                return Ok(Some(self.line()));
            }
        }
        Ok(None)
    }

    fn banner(&mut self) -> Result<Banner> {
        match self.source.fill_buf().map_err(failure)? {
            [0xEF, 0xBB, 0xBF, ..] => self.source.consume(3),
            [0x1F, 0x8B, ..] => return Err(refusal("is compressed with gzip; unpack it first")),
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                return Err(refusal("is in UTF-16; save it as UTF-8"));
            }
            _ => {}
        }
        if self.advance()? {
            Banner::parse(&self.line().text)
        } else {
            Err(refusal("is empty"))
        }
    }

    /// The matrix's sizes, and the number of lines of data.
    fn sizes(&mut self, banner: &Banner) -> Result<([usize; 2], usize)> {
        let line = self
            .next_data()?
            .ok_or_else(|| refusal("is cut short: it ends before its sizes"))?;
        let mut words = line.text.split_whitespace();
        let sizes @ [height, width] = [
            line.count(words.next(), "number of rows")?,
            line.count(words.next(), "number of columns")?,
        ];
        let all = Layout::row_major(&sizes)
            .map_err(|error| line.fault(error.to_string()))?
            .len();
        let count = match banner.symmetry {
            symmetry if symmetry != Symmetry::General && height != width => {
                return Err(line.fault(format!(
                    "a matrix with a symmetry is square, not {height} by {width}"
                )));
            }
            _ if !banner.is_array => line.count(words.next(), "number of entries")?,
            Symmetry::General => all,
            Symmetry::Symmetric | Symmetry::Hermitian => (all + height) / 2,
            Symmetry::Skew => (all - height) / 2,
        };
        line.finish(words).map(|()| (sizes, count))
    }
}

struct Line<'a> {
    text: Cow<'a, str>,
    number: usize,
}

impl Line<'_> {
    fn fault(&self, what: String) -> Error {
        refusal(format!("has a fault on line {}: {what}", self.number))
    }

    fn word<'w>(&self, word: Option<&'w str>, what: &str) -> Result<&'w str> {
        word.ok_or_else(|| self.fault(format!("{} has no {what}", quoted(&self.text))))
    }

    fn count(&self, word: Option<&str>, what: &str) -> Result<usize> {
        let word = self.word(word, what)?;
        word.parse()
            .map_err(|_| self.fault(format!("{} is not a {what}", quoted(word))))
    }

    /// Counts from 0, where the file counts from 1.
    fn index(&self, word: Option<&str>, what: &str, size: usize) -> Result<i64> {
        match self.count(word, what)? {
            index if (1..=size).contains(&index) => Ok(index as i64 - 1),
            index => Err(self.fault(format!("{what} {index} is not from 1 to {size}"))),
        }
    }

    fn value<'w, E: Arithmetic>(
        &self,
        field: Field,
        words: &mut impl Iterator<Item = &'w str>,
    ) -> Result<E> {
        if field == Field::Pattern {
            return Ok(E::from_scalar(Scalar::Int(1)));
        }
        let re = self.number::<E::RealPart>(words.next(), "value")?.scalar();
        if field != Field::Complex {
            return Ok(E::from_scalar(re));
        }
        let im = self
            .number::<E::RealPart>(words.next(), "imaginary part")?
            .scalar();
        Ok(E::from_scalar(Scalar::Complex(re.to_f64(), im.to_f64())))
    }

    fn number<E: Arithmetic>(&self, word: Option<&str>, what: &str) -> Result<E> {
        let word = self.word(word, what)?;
        // Fortran writes the exponent of a double with a D.
        let value = match E::DTYPE.is_float() {
            true => float(word).or_else(|| float(&word.replace(['d', 'D'], "e"))),
            false => word.parse().ok().and_then(exactly),
        };
        value.ok_or_else(|| {
            self.fault(format!(
                "{} is not a number that {} can hold",
                quoted(word),
                E::DTYPE
            ))
        })
    }

    /// Refuses anything but a comment after the last number.
    fn finish<'w>(&self, mut words: impl Iterator<Item = &'w str>) -> Result<()> {
        match words.next().filter(|word| !word.starts_with('%')) {
            Some(word) => Err(self.fault(format!(
                "{} is one number too many in {}",
                quoted(word),
                quoted(&self.text)
            ))),
            None => Ok(()),
        }
    }
}

fn float<E: Arithmetic>(word: &str) -> Option<E> {
    // Going through `f64` would round twice.
    let wide = if E::DTYPE == DType::F64 {
        word.parse().ok()?
    } else {
        word.parse::<f32>().ok()?.into()
    };
    let value = E::from_scalar(Scalar::Float(wide));
    let has_overflowed =
        value.scalar().to_f64().is_infinite() && word.contains(|it: char| it.is_ascii_digit());
    (!has_overflowed).then_some(value)
}
