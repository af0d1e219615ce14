//! One notation for all the floats of a tensor, with their points in line.

use crate::DType;
use indicial_ir::Scalar;

/// The most digits after the point, unless a precision is given.
const MOST_DIGITS: usize = 8;

/// From here on, a lone number has an exponent.
fn too_large(dtype: DType) -> f64 {
    match dtype {
        DType::F64 => 1e16,
        DType::F32 => 1e6,
        _ => 1e3,
    }
}

/// The decimal with the fewest digits that rounds to a finite value of this type, and how many those are.
pub fn shortest_decimal(value: f64, dtype: DType) -> (f64, usize) {
    const ENOUGH_DIGITS: usize = 17;
    let rounded = |digits: usize| Some((format!("{value:.0$e}", digits - 1).parse().ok()?, digits));
    let is_enough =
        |&(decimal, _): &(f64, usize)| Scalar::Float(decimal).cast(dtype).to_f64() == value;
    (1..ENOUGH_DIGITS)
        .filter_map(rounded)
        .find(is_enough)
        .unwrap_or((value, ENOUGH_DIGITS))
}

/// A number with no axes keeps all the digits that tell it from its neighbours.
pub fn alone(value: f64, dtype: DType) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let (decimal, _) = shortest_decimal(value, dtype);
    if value == 0.0 || (1e-4..too_large(dtype)).contains(&value.abs()) {
        return if decimal.fract() == 0.0 {
            format!("{decimal:.1}")
        } else {
            decimal.to_string()
        };
    }
    let text = format!("{decimal:e}");
    let (digits, exponent) = text.split_once('e').expect("the format has an exponent");
    format!(
        "{digits}e{:+03}",
        exponent.parse::<i32>().expect("an exponent is an integer")
    )
}

pub fn aligned(values: &[f64], dtype: DType, precision: Option<usize>) -> Vec<String> {
    let magnitudes = values
        .iter()
        .map(|value| value.abs())
        .filter(|value| value.is_finite() && *value != 0.0);
    let (least, most) = magnitudes.fold((f64::INFINITY, 0.0f64), |(least, most), value| {
        (least.min(value), most.max(value))
    });
    let too_large = too_large(dtype).min(1e8);
    let too_small = Scalar::Float(1e-4).cast(dtype).to_f64();
    // A precision asks for that many decimals, however small the values are.
    let is_scientific =
        most >= too_large || (precision.is_none() && (least < too_small || most / least > 1000.0));

    let parts: Vec<_> = values
        .iter()
        .map(|&value| {
            value
                .is_finite()
                .then(|| split(value, dtype, precision, is_scientific))
        })
        .collect();
    let widest = |part: usize| {
        parts
            .iter()
            .flatten()
            .map(|parts| parts[part].len())
            .max()
            .unwrap_or(0)
    };
    let (decimals, exponent_width) = (widest(1), widest(2).max(3));
    let word = |(&value, parts): (&f64, &Option<[String; 3]>)| match parts {
        None => value.to_string().to_lowercase(),
        Some([whole, ..]) if precision == Some(0) && !is_scientific => whole.clone(),
        Some([whole, fraction, _]) if !is_scientific => format!("{whole}.{fraction:<decimals$}"),
        Some(_) => {
            let [whole, fraction, exponent] = split(value, dtype, Some(decimals), true);
            let (sign, digits) = exponent.split_at(1);
            format!("{whole}.{fraction}e{sign}{digits:0>0$}", exponent_width - 1)
        }
    };
    values.iter().zip(&parts).map(word).collect()
}

/// The digits before the point, those after it, and the signed exponent. Without a precision they are the
/// fewest that tell the value from its neighbours.
fn split(value: f64, dtype: DType, precision: Option<usize>, is_scientific: bool) -> [String; 3] {
    let with = |digits: usize| {
        if is_scientific {
            format!("{value:.digits$e}")
        } else {
            format!("{value:.digits$}")
        }
    };
    let is_enough = |text: &String| {
        text.parse()
            .is_ok_and(|read| Scalar::Float(read).cast(dtype).to_f64() == value)
    };
    let text = precision.map_or_else(
        || {
            (0..MOST_DIGITS)
                .map(with)
                .find(is_enough)
                .unwrap_or_else(|| with(MOST_DIGITS))
        },
        with,
    );
    let (number, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = if precision.is_none() {
        fraction.trim_end_matches('0')
    } else {
        fraction
    };
    [
        whole.into(),
        fraction.into(),
        format!(
            "{}{exponent}",
            if exponent.starts_with('-') { "" } else { "+" }
        ),
    ]
}
