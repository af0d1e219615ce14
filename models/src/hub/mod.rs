//! Finds a model's files: in a folder, in Hugging Face's cache, or by downloading them.

mod cache;
mod download;
mod environment;

use crate::stored::Missing;
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};

pub enum Source {
    Folder(PathBuf),
    Hub(String),
}

impl Source {
    /// Takes an existing folder, or a name such as `distilbert/distilgpt2`.
    pub fn new(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        let is_name = model.split('/').count() <= 2 && is_plain(model);
        ensure!(
            is_name,
            "`{model}` is neither a folder nor a model name such as `distilbert/distilgpt2`"
        );
        Ok(Self::Hub(model.into()))
    }

    /// The path of a model that is one file: an existing one, or one on the hub such as `owner/model/file.gguf`.
    pub fn single_file(model: &str) -> Result<Option<PathBuf>> {
        let path = Path::new(model);
        if path.is_file() {
            return Ok(Some(model.into()));
        }
        if path.is_dir()
            || path
                .extension()
                .is_none_or(|it| !it.eq_ignore_ascii_case("gguf"))
        {
            return Ok(None);
        }
        match Vec::from_iter(model.splitn(3, '/'))[..] {
            [owner, name, file] if is_plain(model) && !Path::new(owner).exists() => {
                Self::Hub(format!("{owner}/{name}")).file(file).map(Some)
            }
            _ => bail!("{model} is missing"),
        }
    }

    /// What [`new`](Self::new) takes to find the same model from any working directory.
    pub fn name(&self) -> Result<String> {
        Ok(match self {
            Self::Folder(folder) => folder.canonicalize()?.display().to_string(),
            Self::Hub(model) => model.clone(),
        })
    }

    /// The path of one of the model's files. If it has none of that name, the error is a [`Missing`].
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) if folder.join(name).is_file() => Ok(folder.join(name)),
            Self::Folder(folder) => bail!(Missing::Absent(format!(
                "{} is missing",
                folder.join(name).display()
            ))),
            Self::Hub(model) => {
                ensure!(
                    is_plain(name),
                    "`{name}` is not the name of a file on the hub"
                );
                cache::Model::new(model)?.file(name)
            }
        }
    }
}

/// Whether a name means the same in a URL and below a folder.
fn is_plain(name: &str) -> bool {
    name.split('/').all(|part| {
        part.starts_with(char::is_alphanumeric)
            && part
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
    })
}
