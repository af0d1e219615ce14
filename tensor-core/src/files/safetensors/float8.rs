//! Floats of 8 bits, which are widened when they are loaded.

use crate::{
    DType, Result,
    ops::{
        index::{Positions, gather},
        reshape::reshape,
    },
    raw::RawTensor,
    site,
};
use safetensors::Dtype;

#[derive(Clone, Copy)]
pub struct Float8 {
    format: Dtype,
    mantissa_bits: i32,
    bias: i32,
}

impl Float8 {
    pub fn of(format: Dtype) -> Option<Self> {
        let (mantissa_bits, bias) = match format {
            Dtype::F8_E4M3 => (3, 7),
            Dtype::F8_E5M2 => (2, 15),
            Dtype::F8_E4M3FNUZ => (3, 8),
            Dtype::F8_E5M2FNUZ => (2, 16),
            Dtype::F8_E8M0 => (0, 127),
            _ => return None,
        };
        Some(Self {
            format,
            mantissa_bits,
            bias,
        })
    }

    fn value(self, bits: u8) -> f64 {
        let Self {
            format,
            mantissa_bits,
            bias,
        } = self;
        let magnitude = match (format, bits & 0x7f) {
            (Dtype::F8_E8M0, _) if bits == u8::MAX => return f64::NAN,
            (Dtype::F8_E8M0, _) => return 2f64.powi(i32::from(bits) - bias),
            (Dtype::F8_E4M3FNUZ | Dtype::F8_E5M2FNUZ, _) if bits == 0x80 => f64::NAN,
            (Dtype::F8_E4M3, 0x7f) | (Dtype::F8_E5M2, 0x7d..) => f64::NAN,
            (Dtype::F8_E5M2, 0x7c) => f64::INFINITY,
            (_, rest) => {
                let exponent = i32::from(rest >> mantissa_bits);
                let mantissa =
                    i32::from(rest) % (1 << mantissa_bits) + (exponent.min(1) << mantissa_bits);
                f64::from(mantissa) * 2f64.powi(exponent.max(1) - bias - mantissa_bits)
            }
        };
        if bits < 0x80 { magnitude } else { -magnitude }
    }

    /// Takes the bits as `u8`s.
    pub fn widened(self, stored: &RawTensor, wanted: Option<DType>) -> Result<RawTensor> {
        let values = Vec::from_iter((0..=u8::MAX).map(|bits| self.value(bits)));
        let dtype = wanted
            .filter(|dtype| dtype.is_float())
            .unwrap_or(DType::BF16);
        let table = site::cast(&RawTensor::from_vec(values, &[256])?, dtype)?;
        let codes = reshape(stored, &[stored.layout().len()], true)?;
        reshape(
            &gather(&table, 0, &codes, Positions::List)?,
            stored.sizes(),
            true,
        )
    }
}
