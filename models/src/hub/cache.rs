//! Hugging Face's cache, which Python programs share. A model's first file fixes its revision.

use super::{
    download::{self, Failure},
    environment,
};
use crate::stored::Missing;
use anyhow::{Context, Result, bail};
use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

/// The revision that is asked for first. It stays the revision with a server that does not name its commits.
const BRANCH: &str = "main";

pub struct Model<'a> {
    name: &'a str,
    folder: PathBuf,
}

fn create_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().context("the cache has no folder")?;
    fs::create_dir_all(folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(folder)
}

impl<'a> Model<'a> {
    pub fn new(name: &'a str) -> Result<Self> {
        let folder = environment::cache()?.join(format!("models--{}", name.replace('/', "--")));
        Ok(Self { name, folder })
    }

    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(BRANCH)
    }

    fn revision(&self) -> Option<String> {
        let revision = fs::read_to_string(self.reference()).ok()?;
        Some(revision.trim().to_string()).filter(|it| download::is_revision(it))
    }

    fn path(&self, part: &str, revision: &str, name: &str) -> PathBuf {
        self.folder.join(part).join(revision).join(name)
    }

    fn url(&self, revision: &str, name: &str) -> String {
        format!(
            "{}/{}/resolve/{revision}/{name}",
            environment::endpoint(),
            self.name
        )
    }

    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let revision = self.revision();
        if let Some(revision) = &revision {
            let path = self.path("snapshots", revision, name);
            if path.is_file() {
                return Ok(path);
            }
            if self.path(".no_exist", revision, name).exists() {
                bail!(Missing::Absent(format!("`{}` has no {name}", self.name)));
            }
        }
        let cause = match environment::is_offline() {
            true => format!(
                "`HF_HUB_OFFLINE` is set, and {} has no {name}",
                self.folder.display()
            ),
            false => {
                let url = self.url(revision.as_deref().unwrap_or(BRANCH), name);
                let cannot = format!(
                    "`{}` is not a folder, and {url} cannot be downloaded",
                    self.name
                );
                match self.download(revision.clone(), name) {
                    Ok(path) => return Ok(path),
                    Err(error) => match error.downcast_ref() {
                        Some(Failure::Unreachable(_)) => format!("{cannot}: {error}"),
                        Some(Failure::Refused(_)) => {
                            bail!(Missing::Absent(format!("{cannot}: {error}")))
                        }
                        _ => return Err(error.context(cannot)),
                    },
                }
            }
        };
        // Release 52ce1b3 kept files here, with no revision.
        let unversioned =
            environment::home().map(|home| home.join("indicial").join(self.name).join(name));
        unversioned
            .filter(|path| path.is_file())
            .ok_or_else(|| Missing::Unknown(cause).into())
    }

    /// The file appears only once it is whole.
    fn download(&self, revision: Option<String>, name: &str) -> Result<PathBuf> {
        let client = download::Client::new()?;
        let revision = match revision {
            Some(revision) => revision,
            None => self.pin(
                client
                    .commit(&self.url(BRANCH, name))?
                    .as_deref()
                    .unwrap_or(BRANCH),
            )?,
        };
        let path = self.path("snapshots", &revision, name);
        let partial = self.folder.join("blobs").join(format!(
            "{revision}--{}.incomplete",
            name.replace('/', "--")
        ));
        create_parent(&partial)?;
        let file = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(&partial);
        let mut file = file.with_context(|| format!("cannot write to {}", partial.display()))?;
        // Another process may be at it, and may finish it meanwhile.
        file.lock()
            .with_context(|| format!("cannot lock {}", partial.display()))?;
        if path.is_file() {
            return Ok(path);
        }
        // A branch may have moved since an earlier run.
        if revision == BRANCH {
            file.set_len(0)?;
        }
        if let Err(error) = client.fetch(&self.url(&revision, name), name, &mut file) {
            if let Some(Failure::Refused(404)) = error.downcast_ref() {
                let mark = self.path(".no_exist", &revision, name);
                create_parent(&mark)?;
                fs::write(mark, "")?;
            }
            if file.metadata()?.len() == 0 {
                fs::remove_file(&partial).ok();
            }
            return Err(error);
        }
        file.sync_all()?;
        create_parent(&path)?;
        fs::rename(&partial, &path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Records the revision, unless another process has just recorded one. Gives the one that holds.
    fn pin(&self, revision: &str) -> Result<String> {
        let reference = self.reference();
        let mut staged = tempfile::NamedTempFile::new_in(create_parent(&reference)?)?;
        staged.write_all(revision.as_bytes())?;
        if let Some(theirs) = self.revision() {
            return Ok(theirs);
        }
        staged.persist(&reference)?;
        Ok(revision.into())
    }
}
