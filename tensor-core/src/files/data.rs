//! A file with tensors at known offsets, which are read or mapped.

use super::{elements, source::Blame};
use crate::{DType, Error, ErrorKind, Result, raw::RawTensor, storage::Storage};
use memmap2::Mmap;
use std::{
    fs::File,
    io::{Seek, SeekFrom},
    ops::Range,
    path::Path,
    ptr::NonNull,
    sync::{Arc, Mutex, PoisonError},
};

pub struct Data {
    file: Mutex<File>,
    map: Option<Arc<Mmap>>,
}

impl Data {
    pub fn new(file: File) -> Self {
        Self {
            file: file.into(),
            map: None,
        }
    }

    /// Makes the tensors that are loaded from now on use the file's pages.
    ///
    /// # Safety
    /// Nothing may change or truncate the file while this value or one of its tensors is alive.
    pub unsafe fn map(&mut self, path: &Path) -> Result<()> {
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's promise.
        let map = unsafe { Mmap::map(&*file) };
        let failure = |error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot map {}: {error}", path.display()),
            )
        };
        self.map = Some(map.map_err(failure)?.into());
        Ok(())
    }

    /// The little-endian tensor in a range of the file. Errors are the rest of a sentence that starts with its name.
    pub fn tensor(&self, range: Range<usize>, dtype: DType, sizes: &[usize]) -> Result<RawTensor> {
        let is_usable = dtype != DType::Bool
            && range.start.is_multiple_of(dtype.size())
            && cfg!(target_endian = "little");
        if let Some(map) = self.map.as_ref().filter(|_| is_usable) {
            let part = NonNull::from(&map[range]);
            // SAFETY: the map keeps its pages, and whoever made it has vouched for the file. It starts on a page, so
            // the part is aligned, and any bits are a valid number.
            let mapped = unsafe {
                let storage = Storage::external(part.cast(), part.len(), false, map.clone());
                RawTensor::from_storage(storage, dtype, sizes)
            };
            return mapped.map_err(|error| error.because("cannot be read"));
        }
        // Going through a map would keep a second copy resident.
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start as u64))
            .map_err(elements::failure)?;
        elements::read(&mut *file, dtype, sizes, false)
    }
}
