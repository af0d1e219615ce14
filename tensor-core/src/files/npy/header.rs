//! What a `.npy` file says about its array. Errors are the rest of a sentence that starts with its name.

use super::literal::PythonLiteral;
use crate::{
    DType, Error, ErrorKind, Result,
    files::{
        elements::failure,
        source::{quoted, refusal},
    },
    layout::Sizes,
};
use indicial_ir::Family;
use std::io::Read;

const MAGIC: &[u8] = b"\x93NUMPY";
/// All that version 1 can hold. Only structured types, which are refused anyway, need more.
const MOST_BYTES: u32 = 65_535;
const MOST_AXES: usize = 8;
/// The elements start at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy's name for a type, without the byte order.
fn code_of(dtype: DType) -> Option<String> {
    let kind = match dtype.family() {
        _ if dtype == DType::BF16 => return None,
        Family::Float | Family::Half => 'f',
        Family::Signed => 'i',
        Family::Unsigned => 'u',
        Family::Bool => 'b',
        Family::Complex => 'c',
        Family::Blocks => return None,
    };
    Some(format!("{kind}{}", dtype.size()))
}

pub struct Header {
    /// NumPy's name for the type, such as `<f4`.
    pub descr: String,
    pub is_fortran: bool,
    pub sizes: Sizes,
}

impl Header {
    pub fn new(dtype: DType, sizes: &[usize], is_fortran: bool) -> Result<Self> {
        let Some(code) = code_of(dtype) else {
            let message =
                format!("cannot be written: NumPy has no {dtype}; cast to f32, or use safetensors");
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let order = if dtype.size() == 1 { '|' } else { '<' };
        Ok(Self {
            descr: format!("{order}{code}"),
            is_fortran,
            sizes: sizes.into(),
        })
    }

    /// Reads the start of a source of `len` bytes, and tells how many are left.
    pub fn read(source: &mut dyn Read, len: u64) -> Result<(Self, u64)> {
        let mut taken = 0;
        let mut next = |count: u32| {
            taken += u64::from(count);
            if taken > len {
                return Err(refusal(format!(
                    "is cut short: its {len} bytes end inside the header"
                )));
            }
            let mut bytes = vec![0; count as usize];
            source
                .read_exact(&mut bytes)
                .map(|()| bytes)
                .map_err(failure)
        };
        let start = next(len.min(MAGIC.len() as u64) as u32)?;
        match start[..] {
            _ if MAGIC.starts_with(&start) => {}
            [b'P', b'K', ..] => {
                return Err(refusal(
                    "is a zip archive, not a .npy file; use `Npz::open`",
                ));
            }
            [0x80, 2..=5, ..] => return Err(refusal("is a pickle, not a .npy file")),
            _ => return Err(refusal("is not a .npy file")),
        }
        let version = next(2)?;
        let length_bytes = match version[0] {
            1 => 2,
            2 | 3 => 4,
            _ => {
                return Err(refusal(format!(
                    "has version {}.{}, not 1, 2 or 3",
                    version[0], version[1]
                )));
            }
        };
        let length = next(length_bytes)?
            .iter()
            .rev()
            .fold(0, |length, &byte| length << 8 | u32::from(byte));
        if length > MOST_BYTES {
            return Err(refusal(format!(
                "claims a header of {length} bytes; the limit is {MOST_BYTES}"
            )));
        }
        // Only the names of fields may be other than ASCII, so Latin-1 needs no decoding of its own.
        let header = Self::parse(&String::from_utf8_lossy(&next(length)?))?;
        Ok((header, len - taken))
    }

    fn parse(text: &str) -> Result<Self> {
        let damaged = |what: &str| {
            refusal(format!(
                "has a damaged header: {what} in {}",
                quoted(text.trim())
            ))
        };
        let Some(PythonLiteral::Dictionary(fields)) = PythonLiteral::parse(text) else {
            return Err(damaged("no Python dictionary"));
        };
        let field = |name: &str| {
            fields
                .iter()
                .rfind(|(key, _)| *key == name)
                .map(|(_, value)| value)
        };
        let descr = match field("descr") {
            Some(PythonLiteral::Text(descr)) => descr.to_string(),
            Some(PythonLiteral::Sequence(_)) => {
                let message =
                    "holds a structured type, which is not supported; save each field by itself";
                return Err(Error::new(ErrorKind::DType, message));
            }
            _ => return Err(damaged("no valid `descr`")),
        };
        let Some(&PythonLiteral::Flag(is_fortran)) = field("fortran_order") else {
            return Err(damaged("no valid `fortran_order`"));
        };
        let size = |item: &PythonLiteral| {
            if let &PythonLiteral::Count(size) = item {
                Some(size)
            } else {
                None
            }
        };
        let sizes: Option<Sizes> = match field("shape") {
            Some(PythonLiteral::Sequence(items)) => items.iter().map(size).collect(),
            _ => None,
        };
        let sizes = sizes.ok_or_else(|| damaged("no valid `shape`"))?;
        if sizes.len() > MOST_AXES {
            let message = format!(
                "has {} axes, but a tensor has at most {MOST_AXES}",
                sizes.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Self {
            descr,
            is_fortran,
            sizes,
        })
    }

    pub fn is_big_endian(&self) -> bool {
        self.descr.starts_with('>') || (cfg!(target_endian = "big") && !self.descr.starts_with('<'))
    }

    /// The type without its byte order, such as `f4`.
    pub fn code(&self) -> &str {
        self.descr
            .strip_prefix(['<', '>', '|', '='])
            .unwrap_or(&self.descr)
    }

    pub fn dtype(&self) -> Result<DType> {
        let code = self.code();
        let has_the_code = |&dtype: &DType| code_of(dtype).is_some_and(|known| known == code);
        if let Some(dtype) = DType::ALL.into_iter().find(has_the_code) {
            return Ok(dtype);
        }
        let (kind, advice) = match code.chars().next() {
            Some('O') => ("pickled Python objects", "save an array of numbers"),
            Some('c') => (
                "complex numbers",
                "convert them with `astype(np.complex128)`",
            ),
            Some('S' | 'U') => ("strings", "save an array of numbers"),
            Some('M' | 'm') => ("elements", "convert them with `astype(np.int64)`"),
            _ => ("elements", "convert them with `astype`"),
        };
        let message = format!(
            "holds {kind} of type {}, which is not supported; {advice}",
            quoted(&self.descr)
        );
        Err(Error::new(ErrorKind::DType, message))
    }

    /// Refuses an array that does not fit the bytes after its header.
    pub fn check_room(&self, element_size: usize, room: u64) -> Result<()> {
        let needed = self.sizes.iter().fold(element_size as u128, |all, &size| {
            all.saturating_mul(size as u128)
        });
        if needed <= room.into() {
            return Ok(());
        }
        let sizes = &self.sizes;
        Err(refusal(format!(
            "is cut short: shape {sizes:?} needs {needed} bytes, but {room} follow the header"
        )))
    }

    /// In version 1, which every NumPy reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let sizes: String = self.sizes.iter().map(|size| format!("{size}, ")).collect();
        let (descr, is_fortran) = (&self.descr, if self.is_fortran { "True" } else { "False" });
        let text =
            format!("{{'descr': '{descr}', 'fortran_order': {is_fortran}, 'shape': ({sizes}), }}");
        let before = MAGIC.len() + 4;
        let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
        let padded = format!("{text:<width$}\n", width = length - 1);
        [
            MAGIC,
            &[1, 0],
            &(length as u16).to_le_bytes(),
            padded.as_bytes(),
        ]
        .concat()
    }
}
