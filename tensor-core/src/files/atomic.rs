//! Writes a file so that it is never seen half done.

use crate::{Error, ErrorKind, Result};
use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{self, BufWriter},
    path::{Path, PathBuf},
};

/// Writes a temporary file beside `path` and renames it, so a crash or a full disk leaves the old file whole.
pub fn write(
    path: &Path,
    contents: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<()> {
    let failure = |error| {
        Error::new(
            ErrorKind::Io,
            format!("cannot write {}: {error}", path.display()),
        )
    };
    // Renaming over a link would replace the link and not the file that it names.
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    let random_name = || {
        target.with_file_name(format!(
            ".indicial-{:016x}.tmp",
            RandomState::new().hash_one(())
        ))
    };
    let (file, temporary) = create_unused(random_name).map_err(failure)?;
    let attempt = || {
        let mut out = BufWriter::new(file);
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
        failure(error)
    })
}

/// Makes a file under the first name that is free. No other process can get the same, whatever its id.
fn create_unused(mut next_name: impl FnMut() -> PathBuf) -> io::Result<(File, PathBuf)> {
    loop {
        let path = next_name();
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|file| (file, path)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io, io::Write};

    #[test]
    fn another_writer_s_temporary_file_is_left_alone() {
        let folder = tempfile::TempDir::new().unwrap();
        let [taken, free] = ["taken", "free"].map(|name| folder.path().join(name));
        fs::write(&taken, b"theirs").unwrap();
        let mut names = [taken.clone(), free.clone()].into_iter();
        let (_, ours) = super::create_unused(|| names.next().unwrap()).unwrap();
        assert_eq!((ours, fs::read(taken).unwrap()), (free, b"theirs".to_vec()));
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::TempDir::new().unwrap();
        let path = folder.path().join("file");
        super::write(&path, |out| out.write_all(b"old")).unwrap();
        let outcome = super::write(&path, |out| {
            out.write_all(&[0; 100_000])
                .and(Err(io::ErrorKind::StorageFull.into()))
        });
        assert!(outcome.unwrap_err().to_string().starts_with("cannot write"));
        assert_eq!(
            (
                fs::read(&path).unwrap(),
                fs::read_dir(&folder).unwrap().count()
            ),
            (b"old".to_vec(), 1)
        );
    }
}
