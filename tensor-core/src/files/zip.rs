//! Writes arrays as the members of a zip archive, under exactly their names.

use super::{atomic, npy::NpyArray, source::quoted};
use crate::Result;
use flate2::{Compression, write::DeflateEncoder};
use rawzip::{
    CompressionMethod, RECOMMENDED_BUFFER_SIZE, ZipArchive, ZipArchiveWriter, path::EntryPath,
};
use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    path::Path,
};

/// Where the flags lie in a member's local header and in its entry of the central directory.
const FLAGS_AT: [u64; 2] = [6, 8];
const NAME_IS_UTF8: u16 = 1 << 11;

pub fn write(path: &Path, arrays: &[(&str, NpyArray)], method: CompressionMethod) -> Result<()> {
    atomic::write(path, |out| {
        let mut archive = ZipArchiveWriter::new(&mut *out);
        let mut names = BTreeSet::new();
        for (name, array) in arrays {
            if !names.insert(name) {
                return Err(io::Error::other(format!(
                    "the name `{name}` is taken twice"
                )));
            }
            if name.contains('\0') {
                return Err(io::Error::other(format!(
                    "NumPy would cut the name {} at its NUL",
                    quoted(name)
                )));
            }
            write_member(&mut archive, name, array, method).map_err(io::Error::other)?;
        }
        archive.finish().map_err(io::Error::other)?;
        if names.iter().all(|name| name.is_ascii()) {
            return Ok(());
        }
        out.flush()?;
        mark_names_as_utf8(out.get_mut()).map_err(io::Error::other)
    })
}

fn write_member(
    archive: &mut ZipArchiveWriter<impl Write>,
    name: &str,
    array: &NpyArray,
    method: CompressionMethod,
) -> Result<(), rawzip::Error> {
    // rawzip would take any other kind of name for a path, and tidy its `:`, `\`, `//` and `..` away.
    let file_name = EntryPath::verbatim(format!("{name}.npy").into_bytes());
    let (mut entry, config) = archive
        .new_file(file_name)
        .compression_method(method)
        .start()?;
    let summary = if method == CompressionMethod::STORE {
        let mut out = config.wrap(&mut entry);
        array.write(&mut out)?;
        out.finish()?.1
    } else {
        let mut out = config.wrap(DeflateEncoder::new(&mut entry, Compression::default()));
        array.write(&mut out)?;
        let (encoder, summary) = out.finish()?;
        encoder.finish()?;
        summary
    };
    entry.finish(summary).map(drop)
}

/// rawzip does not set this flag for a verbatim name, and without it Python reads the name in code page 437.
fn mark_names_as_utf8(file: &mut File) -> Result<(), rawzip::Error> {
    let mut buffer = vec![0; RECOMMENDED_BUFFER_SIZE];
    let archive = ZipArchive::from_file(file.try_clone()?, &mut buffer)?;
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry()? {
        let flags = entry.flags().bits() | NAME_IS_UTF8;
        let headers = [
            entry.local_header_offset(),
            entry.central_directory_offset(),
        ];
        for (header, offset) in headers.into_iter().zip(FLAGS_AT) {
            file.seek(SeekFrom::Start(header + offset))?;
            file.write_all(&flags.to_le_bytes())?;
        }
    }
    Ok(())
}
