//! Prints tensors as NumPy does.

mod floats;

pub use floats::shortest_decimal;

use crate::{DType, error::or_panic, fallible, raw::RawTensor};
use indicial_ir::Scalar;
use std::fmt;

/// A tensor with more elements shows only the ends of each long axis.
const MOST_SHOWN: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;

pub fn display(tensor: &RawTensor, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.write_str(&text(tensor, f.precision(), f.alternate(), 0))
}

pub fn debug(tensor: &RawTensor, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    const OPENING: &str = "Tensor(";
    let elements = text(tensor, f.precision(), false, OPENING.len());
    let (sizes, dtype, device) = (tensor.sizes(), tensor.dtype(), tensor.device());
    write!(
        f,
        "{OPENING}{elements}, shape={sizes:?}, dtype={dtype}, device={device})"
    )
}

/// The text, for a line that already holds `indent` characters.
fn text(tensor: &RawTensor, precision: Option<usize>, shows_all: bool, indent: usize) -> String {
    if tensor.layout().is_empty() {
        return "[]".into();
    }
    let is_elided = !shows_all && tensor.layout().len() > MOST_SHOWN;
    let shown = |&size: &usize| -> Vec<Option<usize>> {
        match is_elided && size > 2 * EDGE {
            true => (0..EDGE)
                .map(Some)
                .chain([None])
                .chain((size - EDGE..size).map(Some))
                .collect(),
            false => (0..size).map(Some).collect(),
        }
    };
    let count = if is_elided { 0 } else { tensor.layout().len() };
    let mut values = or_panic(fallible::reserved(count, "elements to print"));
    let axes: Vec<_> = tensor.sizes().iter().map(shown).collect();
    // One download is quicker than one for each element, unless few of many are shown.
    let whole = (!is_elided).then(|| tensor.on_host().ok()).flatten();
    collect(
        whole.as_deref().unwrap_or(tensor),
        &axes,
        &mut Vec::new(),
        &mut values,
    );
    if axes.is_empty() && precision.is_none() && tensor.dtype().is_float() {
        return floats::alone(values[0].to_f64(), tensor.dtype());
    }
    if axes.is_empty() && precision.is_none() && tensor.dtype().is_complex() {
        let part = |part| {
            floats::alone(part, tensor.dtype().real())
                .trim_end_matches(".0")
                .to_owned()
        };
        let (re, im) = (part(values[0].to_f64()), part(values[0].imaginary()));
        return if re == "0" {
            format!("{im}j")
        } else {
            format!("({re}{}j)", signed(&im))
        };
    }
    let mut cells = cells(&values, tensor.dtype(), precision);
    if axes.is_empty() {
        return cells.remove(0);
    }
    let mut out = String::new();
    nest(&axes, &mut cells.iter(), indent + 1, LINE_WIDTH, &mut out);
    out
}

fn collect(
    tensor: &RawTensor,
    axes: &[Vec<Option<usize>>],
    position: &mut Vec<usize>,
    values: &mut Vec<Scalar>,
) {
    let Some((shown, inner)) = axes.split_first() else {
        return values.extend(tensor.scalar(position));
    };
    for &at in shown.iter().flatten() {
        position.push(at);
        collect(tensor, inner, position, values);
        position.pop();
    }
}

/// The text of each value, all of one width.
fn cells(values: &[Scalar], dtype: DType, precision: Option<usize>) -> Vec<String> {
    let words = match dtype {
        _ if dtype.is_float() => floats::aligned(
            &values
                .iter()
                .map(|value| value.to_f64())
                .collect::<Vec<_>>(),
            dtype,
            precision,
        ),
        _ if dtype.is_complex() => complex_cells(values, dtype.real(), precision),
        DType::Bool => values
            .iter()
            .map(|value| value.to_bool().to_string())
            .collect(),
        _ => values
            .iter()
            .map(|value| value.to_i128().to_string())
            .collect(),
    };
    let width = words.iter().map(String::len).max().unwrap_or(0);
    words
        .into_iter()
        .map(|word| format!("{word:>width$}"))
        .collect()
}

fn signed(number: &str) -> String {
    if number.starts_with('-') {
        number.into()
    } else {
        format!("+{number}")
    }
}

/// The real parts have one notation, and the imaginary parts another.
fn complex_cells(values: &[Scalar], part: DType, precision: Option<usize>) -> Vec<String> {
    let column = |of: fn(Scalar) -> f64| {
        floats::aligned(
            &Vec::from_iter(values.iter().copied().map(of)),
            part,
            precision,
        )
    };
    let imaginary: Vec<_> = column(Scalar::imaginary)
        .iter()
        .map(|word| signed(word))
        .collect();
    let width = imaginary.iter().map(String::len).max().unwrap_or(0);
    let cell = |(re, im): (&String, &String)| {
        let (digits, padding) = im.split_at(im.trim_end().len());
        format!(
            "{re}{:>width$}j{padding}",
            digits,
            width = width - padding.len()
        )
    };
    column(Scalar::to_f64)
        .iter()
        .zip(&imaginary)
        .map(cell)
        .collect()
}

/// Writes one pair of brackets, whose contents start in column `indent` and end before `width`.
fn nest(
    axes: &[Vec<Option<usize>>],
    cells: &mut std::slice::Iter<String>,
    indent: usize,
    width: usize,
    out: &mut String,
) {
    let mut column = indent;
    out.push('[');
    for (number, at) in axes[0].iter().enumerate() {
        let word = if at.is_none() {
            "..."
        } else if axes.len() == 1 {
            cells.next().map_or("", String::as_str)
        } else {
            ""
        };
        if number > 0 && (axes.len() > 1 || column + 1 + word.len() >= width) {
            out.truncate(out.trim_end().len());
            *out += &"\n".repeat((axes.len() - 1).max(1));
            *out += &" ".repeat(indent);
            column = indent;
        } else if number > 0 {
            out.push(' ');
            column += 1;
        }
        *out += word;
        column += word.len();
        if word.is_empty() {
            nest(&axes[1..], cells, indent + 1, width.saturating_sub(1), out);
        }
    }
    out.push(']');
}
