//! Keeps compiled kernels on disk.
//!
//! An entry is its whole key, the compiled image, and a checksum of both. It appears by a rename, so that processes
//! can share the folder. Any fault only makes a miss.

use std::{
    env, fs,
    hash::{DefaultHasher, Hasher},
    path::PathBuf,
    sync::atomic::{AtomicU64, Ordering},
};

pub struct Cache(PathBuf);

fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl Cache {
    /// `INDICIAL_CACHE_DIR` names the folder, or turns the cache off if it is empty.
    pub fn of_user() -> Option<Self> {
        let folder = |name| {
            env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        if env::var_os("INDICIAL_CACHE_DIR").is_some() {
            return folder("INDICIAL_CACHE_DIR").map(Self);
        }
        let caches = folder("XDG_CACHE_HOME").or_else(|| folder("LOCALAPPDATA"));
        Some(Self(
            caches
                .or_else(|| Some(folder("HOME")?.join(".cache")))?
                .join("indicial"),
        ))
    }

    fn path(&self, key: &str) -> PathBuf {
        self.0
            .join(format!("{:016x}.kernel", checksum(key.as_bytes())))
    }

    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(key)).ok()?;
        let (contents, sum) = entry.split_last_chunk()?;
        let image = contents.strip_prefix(key.as_bytes())?.strip_prefix(b"\0")?;
        (checksum(contents) == u64::from_le_bytes(*sum)).then(|| image.to_vec())
    }

    pub fn write(&self, key: &str, image: &[u8]) {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let path = self.path(key);
        let mut entry = [key.as_bytes(), b"\0", image].concat();
        entry.extend(checksum(&entry).to_le_bytes());
        let draft = path.with_extension(format!(
            "{}-{}",
            std::process::id(),
            DRAFTS.fetch_add(1, Ordering::Relaxed)
        ));
        let outcome = fs::create_dir_all(&self.0).and_then(|()| fs::write(&draft, entry));
        if outcome.and_then(|()| fs::rename(&draft, path)).is_err() {
            _ = fs::remove_file(draft);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_foreign_entry_is_a_miss_and_can_be_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(folder.path().join("new"));
        assert_eq!(cache.read("key"), None);
        cache.write("key", b"image");
        let entry = fs::read(cache.path("key")).unwrap();
        for at in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped[..], &entry[..at]] {
                fs::write(cache.path("key"), damaged).unwrap();
                assert_eq!(cache.read("key"), None);
            }
        }
        fs::write(cache.path("ke"), &entry).unwrap();
        assert_eq!(cache.read("ke"), None);
        cache.write("key", b"image");
        assert_eq!(cache.read("key").unwrap(), b"image");
    }

    #[test]
    fn readers_never_see_a_part_of_an_entry() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(folder.path().into());
        let image = vec![7; 100_000];
        let rewrite = || {
            for _ in 0..20 {
                cache.write("key", &image);
                assert_eq!(cache.read("key").as_ref(), Some(&image));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(rewrite)));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
