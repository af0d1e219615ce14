//! The header of a GGUF file. Errors are the rest of a sentence that starts with the file's name.

use super::value::{GgufValue, Kind};
use crate::{
    DType, Quantization, Result,
    files::{
        elements,
        source::{quoted, refusal},
    },
    quantized::row_bytes,
};
use std::{collections::BTreeMap, io::Read, ops::Range};

const MOST_HEADER_BYTES: u64 = 100_000_000;
/// Of keys, and of tensors.
const MOST_ENTRIES: u64 = 1 << 16;
const MOST_AXES: u32 = 4;
/// Of arrays within arrays.
const MOST_DEPTH: usize = 8;

/// What a tensor holds.
#[derive(Clone, Copy)]
pub enum Contents {
    Plain(DType),
    Blocks(Quantization),
    /// With the format's number for it.
    Other(u32),
}

impl Contents {
    fn of(code: u32) -> Self {
        match code {
            0 => Self::Plain(DType::F32),
            1 => Self::Plain(DType::F16),
            2 => Self::Blocks(Quantization::Q4_0),
            6 => Self::Blocks(Quantization::Q5_0),
            8 => Self::Blocks(Quantization::Q8_0),
            12 => Self::Blocks(Quantization::Q4_K),
            13 => Self::Blocks(Quantization::Q5_K),
            14 => Self::Blocks(Quantization::Q6_K),
            24 => Self::Plain(DType::I8),
            25 => Self::Plain(DType::I16),
            26 => Self::Plain(DType::I32),
            27 => Self::Plain(DType::I64),
            28 => Self::Plain(DType::F64),
            30 => Self::Plain(DType::BF16),
            _ => Self::Other(code),
        }
    }
}

/// The name of a type that is not read.
pub fn name_of(code: u32) -> String {
    #[rustfmt::skip]
    const NAMES: [(u32, &str); 18] = [
        (3, "Q4_1"), (7, "Q5_1"), (9, "Q8_1"), (10, "Q2_K"), (11, "Q3_K"), (15, "Q8_K"), (16, "IQ2_XXS"), (17, "IQ2_XS"),
        (18, "IQ3_XXS"), (19, "IQ1_S"), (20, "IQ4_NL"), (21, "IQ3_S"), (22, "IQ2_S"), (23, "IQ4_XS"), (29, "IQ1_M"),
        (34, "TQ1_0"), (35, "TQ2_0"), (39, "MXFP4"),
    ];
    let known = NAMES.iter().find(|it| it.0 == code);
    known.map_or_else(|| format!("type {code}"), |it| it.1.into())
}

pub struct Entry {
    pub contents: Contents,
    /// Outermost first. The file lists them the other way round.
    pub sizes: Vec<usize>,
    /// Where it lies in the file.
    pub range: Range<usize>,
}

impl Entry {
    /// The element type and the sizes of what the file stores, if those are known.
    pub fn stored(&self) -> Result<Option<(DType, Vec<usize>)>> {
        let mut sizes = self.sizes.clone();
        Ok(match self.contents {
            Contents::Plain(dtype) => Some((dtype, sizes)),
            Contents::Blocks(format) => {
                let last = row_bytes(format, sizes.pop().unwrap_or(1))?;
                Some((DType::U8, [sizes, vec![last]].concat()))
            }
            Contents::Other(_) => None,
        })
    }
}

pub struct Header {
    bytes: Vec<u8>,
    /// Where each value starts in the bytes.
    pub keys: BTreeMap<String, (Kind, usize)>,
    pub tensors: BTreeMap<String, Entry>,
}

impl Header {
    /// Reads it from the start of a file of `len` bytes.
    pub fn read(source: impl Read, len: u64) -> Result<Self> {
        let mut reader = Reader {
            source,
            len,
            bytes: Vec::new(),
        };
        if reader.take(len.min(4))? != &b"GGUF"[..len.min(4) as usize] {
            return Err(refusal("is not a GGUF file"));
        }
        match reader.u32()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => {
                return Err(refusal(
                    "is big-endian; only little-endian GGUF files are read",
                ));
            }
            version => {
                return Err(refusal(format!(
                    "has GGUF version {version}; only 2 and 3 are read"
                )));
            }
        }
        let [tensor_count, key_count] = [reader.count("tensors")?, reader.count("keys")?];
        let mut keys = BTreeMap::new();
        for _ in 0..key_count {
            let (key, kind) = (reader.name()?, reader.kind()?);
            let start = reader.bytes.len();
            reader.values(kind, 1, 0)?;
            insert(&mut keys, key, (kind, start))?;
        }
        let mut tensors = BTreeMap::new();
        for _ in 0..tensor_count {
            let name = reader.name()?;
            let entry = reader.entry(&name)?;
            insert(&mut tensors, name, entry)?;
        }
        let mut header = Self {
            bytes: reader.bytes,
            keys,
            tensors,
        };
        header.place_tensors(len)?;
        Ok(header)
    }

    pub fn value(&self, key: &str) -> Option<GgufValue<'_>> {
        let &(kind, start) = self.keys.get(key)?;
        Some(GgufValue {
            kind,
            bytes: &self.bytes[start..],
        })
    }

    /// Turns each tensor's offset in the data into its range in the file.
    fn place_tensors(&mut self, len: u64) -> Result<()> {
        let alignment = match self.value("general.alignment").map(GgufValue::as_u64) {
            None => 32,
            Some(Some(alignment))
                if alignment.is_power_of_two() && alignment <= u32::MAX.into() =>
            {
                alignment as usize
            }
            Some(_) => {
                return Err(refusal(
                    "has a `general.alignment` that is not a power of two of 32 bits",
                ));
            }
        };
        let data_start = self.bytes.len().next_multiple_of(alignment);
        for (name, entry) in &mut self.tensors {
            let damaged = |fault: String| {
                refusal(format!(
                    "has a damaged header: tensor {} {fault}",
                    quoted(name)
                ))
            };
            let offset = entry.range.start;
            if !offset.is_multiple_of(alignment) {
                return Err(damaged(format!(
                    "starts at {offset}, which is no multiple of {alignment}"
                )));
            }
            let stored = entry.stored().map_err(|error| damaged(error.to_string()))?;
            let bytes = stored.map_or(0, |(dtype, sizes)| {
                sizes
                    .iter()
                    .fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size))
            });
            let start = data_start.saturating_add(offset);
            entry.range = start..start.saturating_add(bytes);
            if entry.range.end as u64 > len {
                let (name, sizes) = (quoted(name), &entry.sizes);
                return Err(refusal(format!(
                    "is cut short: its {len} bytes end before tensor {name} of shape {sizes:?} does"
                )));
            }
        }
        // Else a small file could ask for its memory many times over.
        let mut ranges = Vec::from_iter(self.tensors.iter().filter(|it| !it.1.range.is_empty()));
        ranges.sort_by_key(|it| it.1.range.start);
        match ranges
            .windows(2)
            .find(|pair| pair[0].1.range.end > pair[1].1.range.start)
        {
            Some(pair) => Err(refusal(format!(
                "has a damaged header: tensors {} and {} overlap",
                quoted(pair[0].0),
                quoted(pair[1].0)
            ))),
            None => Ok(()),
        }
    }
}

fn insert<T>(all: &mut BTreeMap<String, T>, name: String, value: T) -> Result<()> {
    if all.contains_key(&name) {
        return Err(refusal(format!(
            "has a damaged header: {} is there twice",
            quoted(&name)
        )));
    }
    all.insert(name, value);
    Ok(())
}

/// Keeps all that it reads.
struct Reader<R> {
    source: R,
    len: u64,
    bytes: Vec<u8>,
}

impl<R: Read> Reader<R> {
    fn take(&mut self, count: u64) -> Result<&[u8]> {
        let start = self.bytes.len();
        let end = count.saturating_add(start as u64);
        if end > self.len {
            return Err(refusal(format!(
                "is cut short: its {} bytes end inside the header",
                self.len
            )));
        }
        if end > MOST_HEADER_BYTES {
            return Err(refusal(format!(
                "claims a header of {end} bytes or more; the limit is {MOST_HEADER_BYTES}"
            )));
        }
        self.bytes.resize(end as usize, 0);
        self.source
            .read_exact(&mut self.bytes[start..])
            .map_err(elements::failure)?;
        Ok(&self.bytes[start..])
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(u32::from_le_bytes(
            self.take(4)?.try_into().expect("four bytes"),
        ))
    }

    fn u64(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(
            self.take(8)?.try_into().expect("eight bytes"),
        ))
    }

    fn usize(&mut self) -> Result<usize> {
        Ok(self.u64()?.try_into().unwrap_or(usize::MAX))
    }

    fn count(&mut self, what: &str) -> Result<u64> {
        match self.u64()? {
            count @ ..=MOST_ENTRIES => Ok(count),
            count => Err(refusal(format!(
                "claims {count} {what}; the limit is {MOST_ENTRIES}"
            ))),
        }
    }

    fn string(&mut self) -> Result<&[u8]> {
        let len = self.u64()?;
        self.take(len)
    }

    fn name(&mut self) -> Result<String> {
        let name = str::from_utf8(self.string()?).map(String::from);
        name.map_err(|_| refusal("has a damaged header: a name is not UTF-8"))
    }

    fn kind(&mut self) -> Result<Kind> {
        let code = self.u32()?;
        Kind::of(code)
            .ok_or_else(|| refusal(format!("has a damaged header: no value has type {code}")))
    }

    fn values(&mut self, kind: Kind, count: u64, depth: usize) -> Result<()> {
        match kind.size() {
            Some(size) => self.take(count.saturating_mul(size as u64)).map(drop),
            None if kind == Kind::Text => (0..count).try_for_each(|_| self.string().map(drop)),
            None if depth == MOST_DEPTH => Err(refusal(format!(
                "has arrays that are nested more than {MOST_DEPTH} deep"
            ))),
            None => (0..count).try_for_each(|_| {
                let (kind, count) = (self.kind()?, self.u64()?);
                self.values(kind, count, depth + 1)
            }),
        }
    }

    fn entry(&mut self, name: &str) -> Result<Entry> {
        let rank = self.u32()?;
        if rank > MOST_AXES {
            return Err(refusal(format!(
                "claims {rank} axes for tensor {}; the limit is {MOST_AXES}",
                quoted(name)
            )));
        }
        let mut sizes = (0..rank)
            .map(|_| self.usize())
            .collect::<Result<Vec<_>>>()?;
        sizes.reverse();
        let (contents, offset) = (Contents::of(self.u32()?), self.usize()?);
        Ok(Entry {
            contents,
            sizes,
            range: offset..offset,
        })
    }
}
