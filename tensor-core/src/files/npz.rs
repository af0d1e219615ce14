//! NumPy's `.npz` files: zip archives of `.npy` files.

use super::{
    elements::failure,
    npy::{self, Check, Header, NpyArray},
    source::{self, refusal},
    zip::write,
};
use crate::files::source::Blame;
use crate::{AnyTensor, Element, Error, ErrorKind, Result, Tensor, raw::RawTensor};
use flate2::read::DeflateDecoder;
use indicial_shapes::Shape;
use rawzip::{
    CompressionMethod, FileReader, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipArchiveEntryWayfinder,
};
use std::{
    collections::BTreeMap,
    fmt,
    io::Read,
    path::{Path, PathBuf},
};

const DEFAULT_LIMIT: u64 = 4 << 30;
/// No deflate stream grows by more than this.
const MOST_RATIO: u64 = 1032;

/// An open `.npz` file, stored or compressed. Each array is read when it is asked for, and its checksum is
/// checked.
pub struct Npz {
    path: PathBuf,
    len: u64,
    archive: ZipArchive<FileReader>,
    members: BTreeMap<String, Member>,
    limit: u64,
}

struct Member {
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
}

impl Npz {
    /// Opens the file and reads its list of arrays.
    ///
    /// # Errors
    /// If the file cannot be read, is cut short, or is not a zip archive.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (mut file, len) = source::open(path)?;
        let mut start = [0; 2];
        match file.read_exact(&mut start).map(|()| &start) {
            Ok(b"PK") => Ok(()),
            Ok(b"\x93N") => Err(refusal("is a .npy file, not an archive; use `load_npy`")),
            Ok(_) => Err(refusal("is not a .npz file")),
            Err(error) => Err(failure(error)),
        }
        .map_err(|error| error.of_file(path))?;

        let list = || {
            let (mut buffer, mut members) = (vec![0; RECOMMENDED_BUFFER_SIZE], BTreeMap::new());
            let archive = ZipArchive::from_file(file, &mut buffer)?;
            let mut entries = archive.entries(&mut buffer);
            while let Some(entry) = entries.next_entry()? {
                let (name, method) = (entry.file_path(), entry.compression_method());
                let name = String::from_utf8_lossy(name.as_ref());
                let member = Member {
                    place: entry.wayfinder(),
                    method,
                    is_encrypted: entry.flags().is_encrypted(),
                };
                if !entry.is_dir() {
                    members.insert(
                        name.strip_suffix(".npy").unwrap_or(&name).to_owned(),
                        member,
                    );
                }
            }
            Ok(Self {
                path: path.into(),
                len,
                archive,
                members,
                limit: DEFAULT_LIMIT,
            })
        };
        list().map_err(|error: rawzip::Error| {
            refusal(format!("is cut short or damaged: {error}")).of_file(path)
        })
    }

    /// Sets the most bytes to which one compressed array may grow, which is 4 GiB at first.
    #[must_use]
    pub fn with_limit(self, bytes: u64) -> Self {
        Self {
            limit: bytes,
            ..self
        }
    }

    /// The names of the arrays, sorted.
    pub fn names(&self) -> Vec<String> {
        self.members.keys().cloned().collect()
    }

    /// Whether the file has an array of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    /// The array of this name, checked against the type asked for.
    ///
    /// # Errors
    /// If there is no such array, it is damaged or beyond the limit, or its shape or element type differs.
    pub fn get<S: Shape, E: Element>(&self, name: &str) -> Result<Tensor<S, E>> {
        self.checked(name, npy::is_of_type::<S, E>)
            .map(Tensor::from_raw)
    }

    /// The array of this name, whatever its shape and element type.
    ///
    /// # Errors
    /// If there is no such array, it is damaged or beyond the limit, or it holds a type that is not a
    /// [`DType`](crate::DType).
    pub fn get_any(&self, name: &str) -> Result<AnyTensor> {
        self.checked(name, |_| Ok(())).map(|raw| AnyTensor { raw })
    }

    /// Writes named tensors as `numpy.savez` does. The file appears whole or not at all, and an old one stays
    /// until then.
    ///
    /// # Errors
    /// If the file cannot be written, a name is taken twice or holds a NUL, or a tensor holds `bf16`, which NumPy does not have.
    pub fn save(path: impl AsRef<Path>, tensors: &[(impl AsRef<str>, AnyTensor)]) -> Result<()> {
        write(
            path.as_ref(),
            &arrays(path.as_ref(), tensors)?,
            CompressionMethod::STORE,
        )
    }

    /// [`save`](Self::save), compressed as by `numpy.savez_compressed`.
    ///
    /// # Errors
    /// As that has.
    pub fn save_compressed(
        path: impl AsRef<Path>,
        tensors: &[(impl AsRef<str>, AnyTensor)],
    ) -> Result<()> {
        write(
            path.as_ref(),
            &arrays(path.as_ref(), tensors)?,
            CompressionMethod::DEFLATE,
        )
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn checked(&self, name: &str, check: Check) -> Result<RawTensor> {
        self.member(name, |source, len| npy::read(source, len, check))
    }

    /// An array that holds one short word of ASCII, as bytes or as UTF-32.
    pub(super) fn word(&self, name: &str) -> Result<String> {
        self.member(name, |source, len| {
            let (header, room) = Header::read(source, len)?;
            if !header.code().starts_with(['S', 'U']) || room > 256 {
                return Err(refusal("is not a short string"));
            }
            let mut bytes = vec![0; room as usize];
            source.read_exact(&mut bytes).map_err(failure)?;
            Ok(bytes
                .into_iter()
                .filter(|&byte| byte != 0)
                .map(char::from)
                .collect())
        })
    }

    /// Gives `read` the bytes of a member and their number.
    fn member<T>(
        &self,
        name: &str,
        read: impl FnOnce(&mut dyn Read, u64) -> Result<T>,
    ) -> Result<T> {
        let attempt = || {
            let member = self
                .members
                .get(name)
                .ok_or_else(|| Error::new(ErrorKind::NotFound, "is missing"))?;
            let len = self.plausible_len(member)?;
            let entry = self
                .archive
                .get_entry(member.place)
                .map_err(|it| refusal(format!("is damaged: {it}")))?;
            let bytes: Box<dyn Read> = match member.method {
                CompressionMethod::STORE => Box::new(entry.reader()),
                _ => Box::new(DeflateDecoder::new(entry.reader())),
            };
            let mut source = entry.verifying_reader(bytes);
            let value = read(&mut source, len)?;
            // The checksum is compared at the end of the stream.
            match source.read(&mut [0]).map_err(failure)? {
                0 => Ok(value),
                _ => Err(refusal(
                    "is damaged: it has more bytes than its header describes",
                )),
            }
        };
        attempt().map_err(|error| error.of_tensor(&self.path, name))
    }

    /// The length that a member claims, if its bytes in the file could give so many.
    fn plausible_len(&self, member: &Member) -> Result<u64> {
        let (len, held) = (
            member.place.uncompressed_size_hint(),
            member.place.compressed_size_hint().min(self.len),
        );
        let unsupported = |what| {
            Err(Error::new(
                ErrorKind::Unsupported,
                format!("{what}, which is not supported"),
            ))
        };
        let (ratio, limit) = match member.method {
            _ if member.is_encrypted => return unsupported("is encrypted".into()),
            CompressionMethod::STORE => (1, u64::MAX),
            CompressionMethod::DEFLATE => (MOST_RATIO, self.limit),
            other => return unsupported(format!("is compressed with method {other}")),
        };
        if len > held.saturating_mul(ratio) {
            return Err(refusal(format!(
                "claims {len} bytes, which its {held} bytes in the file cannot hold"
            )));
        }
        if len > limit {
            let message = format!(
                "grows to {len} bytes; the limit is {limit}, and `Npz::with_limit` raises it"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        Ok(len)
    }
}

impl fmt::Debug for Npz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Npz")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

pub(super) fn arrays<'a>(
    path: &Path,
    tensors: &'a [(impl AsRef<str>, AnyTensor)],
) -> Result<Vec<(&'a str, NpyArray)>> {
    let array = |name, tensor| {
        NpyArray::new(tensor)
            .map(|it| (name, it))
            .map_err(|it| it.of_tensor(path, name))
    };
    tensors
        .iter()
        .map(|(name, tensor)| array(name.as_ref(), &tensor.raw))
        .collect()
}
