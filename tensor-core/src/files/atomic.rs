//! Writes a file so that it is never seen half done.

use crate::{Error, ErrorKind, Result};
use std::{
    fs::{self, File},
    io::{self, BufWriter},
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Writes a temporary file beside `path` and renames it, so a crash or a full disk leaves the old file whole.
pub fn write(path: &Path, contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    // Renaming over a link would replace the link and not the file that it names.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let temporary = target.with_file_name(format!(
        ".indicial-{}-{}.tmp",
        std::process::id(),
        COUNT.fetch_add(1, Relaxed)
    ));
    let attempt = || {
        let mut out = BufWriter::new(File::create(&temporary)?);
        if let Ok(old) = fs::metadata(&target).map(|old| old.is_file().then(|| old.permissions())) {
            let permissions = old.ok_or_else(|| io::Error::other("it is not a regular file"))?;
            out.get_ref().set_permissions(permissions)?;
        }
        contents(&mut out)?;
        out.into_inner()?.sync_all()?;
        fs::rename(&temporary, &target)
    };
    attempt().map_err(|error| {
        let _ = fs::remove_file(&temporary);
        Error::new(ErrorKind::Io, format!("cannot write {}: {error}", path.display()))
    })
}

#[cfg(test)]
mod tests {
    use std::{fs, io, io::Write};

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("file");
        super::write(&path, |out| out.write_all(b"old")).unwrap();
        let outcome = super::write(&path, |out| {
            out.write_all(&[0; 100_000]).and(Err(io::ErrorKind::StorageFull.into()))
        });
        assert!(outcome.unwrap_err().to_string().starts_with("cannot write"));
        assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()), (b"old".to_vec(), 1));
    }
}
