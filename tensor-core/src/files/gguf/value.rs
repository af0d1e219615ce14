//! The metadata of a GGUF file. Values stay as the file has them, so a vocabulary takes no more memory than its bytes.

use std::fmt;

/// The type of a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With its size in bytes.
    Unsigned(usize),
    Signed(usize),
    Float(usize),
    Bool,
    Text,
    Array,
}

impl Kind {
    pub fn of(code: u32) -> Option<Self> {
        use Kind::*;
        const ALL: [Kind; 13] = [
            Unsigned(1),
            Signed(1),
            Unsigned(2),
            Signed(2),
            Unsigned(4),
            Signed(4),
            Float(4),
            Bool,
            Text,
            Array,
            Unsigned(8),
            Signed(8),
            Float(8),
        ];
        ALL.get(code as usize).copied()
    }

    /// The bytes of a value, if all have the same number.
    pub fn size(self) -> Option<usize> {
        match self {
            Self::Unsigned(size) | Self::Signed(size) | Self::Float(size) => Some(size),
            Self::Bool => Some(1),
            Self::Text | Self::Array => None,
        }
    }
}

/// A value in the metadata of a [`Gguf`](crate::Gguf) file. Each method gives `None` for a value of another kind.
#[derive(Clone, Copy)]
pub struct GgufValue<'a> {
    pub(super) kind: Kind,
    /// They start with the value, which has been checked to be whole.
    pub(super) bytes: &'a [u8],
}

impl<'a> GgufValue<'a> {
    /// The little-endian integer in the first bytes.
    fn bits(self, size: usize) -> u64 {
        let mut word = [0; 8];
        word[..size].copy_from_slice(&self.bytes[..size]);
        u64::from_le_bytes(word)
    }

    fn integer(self) -> Option<i128> {
        match self.kind {
            Kind::Unsigned(size) => Some(self.bits(size).into()),
            Kind::Signed(size) => {
                let spare = 64 - 8 * size;
                Some(((self.bits(size) << spare) as i64 >> spare).into())
            }
            _ => None,
        }
    }

    /// An integer of any width that is not negative.
    pub fn as_u64(self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    /// An integer of any width that fits.
    pub fn as_i64(self) -> Option<i64> {
        self.integer()?.try_into().ok()
    }

    /// Any number.
    pub fn as_f64(self) -> Option<f64> {
        match self.kind {
            Kind::Float(4) => Some(f32::from_bits(self.bits(4) as u32).into()),
            Kind::Float(_) => Some(f64::from_bits(self.bits(8))),
            _ => self.integer().map(|it| it as f64),
        }
    }

    /// A truth value.
    pub fn as_bool(self) -> Option<bool> {
        (self.kind == Kind::Bool).then(|| self.bytes[0] != 0)
    }

    /// A string, if it is UTF-8, as the format asks.
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// A string, whatever its bytes.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        (self.kind == Kind::Text).then(|| &self.bytes[8..][..self.bits(8) as usize])
    }

    /// The items of an array.
    pub fn items(self) -> Option<impl ExactSizeIterator<Item = Self> + Clone + use<'a>> {
        (self.kind == Kind::Array).then_some(())?;
        let kind = Kind::of(self.bits(4) as u32)?;
        let count = Self {
            bytes: &self.bytes[4..],
            ..self
        }
        .bits(8) as usize;
        let mut bytes = &self.bytes[12..];
        Some((0..count).map(move |_| {
            let item = Self { kind, bytes };
            bytes = &bytes[item.len()..];
            item
        }))
    }

    fn len(self) -> usize {
        match self.items() {
            Some(items) => 12 + items.map(Self::len).sum::<usize>(),
            None => self
                .kind
                .size()
                .unwrap_or_else(|| 8 + self.bits(8) as usize),
        }
    }
}

impl fmt::Debug for GgufValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(items) = self.items() {
            f.debug_list().entries(items).finish()
        } else if let Some(bytes) = self.as_bytes() {
            String::from_utf8_lossy(bytes).fmt(f)
        } else if let Some(integer) = self.integer() {
            integer.fmt(f)
        } else if let Some(float) = self.as_f64() {
            float.fmt(f)
        } else {
            (self.as_bool() == Some(true)).fmt(f)
        }
    }
}
