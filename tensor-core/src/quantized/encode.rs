//! Rounds floats to blocks, to the same bits as llama.cpp does.

use crate::{Quantization, f16};

/// Writes a block, and gives its scale.
pub type Encoder = fn(values: &[f32], block: &mut [u8]) -> f16;

pub fn encoder(format: Quantization) -> Option<Encoder> {
    match format {
        Quantization::Q8_0 => Some(eight_bits),
        Quantization::Q4_0 => Some(four_bits),
        _ => None,
    }
}

/// The first value of the greatest magnitude.
fn extreme(values: &[f32]) -> f32 {
    let greater = |most: f32, &value: &f32| {
        if value.abs() > most.abs() {
            value
        } else {
            most
        }
    };
    values.iter().fold(0.0, greater)
}

/// Stores the scale, and gives it with what the values are multiplied by and the bytes for them.
fn start(block: &mut [u8], scale: f32) -> (f16, f32, &mut [u8]) {
    let (stored, rest) = block.split_at_mut(size_of::<f16>());
    let rounded = f16::from_f32(scale);
    stored.copy_from_slice(&rounded.to_le_bytes());
    (
        rounded,
        if scale == 0.0 { 0.0 } else { scale.recip() },
        rest,
    )
}

fn eight_bits(values: &[f32], block: &mut [u8]) -> f16 {
    let (scale, factor, bytes) = start(block, extreme(values).abs() / 127.0);
    for (byte, value) in bytes.iter_mut().zip(values) {
        *byte = (value * factor).round() as i8 as u8;
    }
    scale
}

/// The extreme becomes -8, so that no level is wasted.
fn four_bits(values: &[f32], block: &mut [u8]) -> f16 {
    let (scale, factor, bytes) = start(block, extreme(values) / -8.0);
    let level = |value: f32| ((value * factor + 8.5) as u8).min(15);
    let (low, high) = values.split_at(bytes.len());
    for (byte, (&low, &high)) in bytes.iter_mut().zip(low.iter().zip(high)) {
        *byte = level(low) | level(high) << 4;
    }
    scale
}
