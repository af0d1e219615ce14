//! A model's files, and the settings in them.

use anyhow::{Context, Result, bail, ensure};
use indicial::{Gguf, prelude::*};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::{
    collections::BTreeSet,
    fmt, fs,
    path::{Path, PathBuf},
};

/// Why a model has no file of some name.
#[derive(Debug)]
pub enum Missing {
    Absent(String),
    /// The hub may have it, but cannot be asked.
    Unknown(String),
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Absent(cause) | Self::Unknown(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for Missing {}

/// The path of a file that a model need not have.
pub fn optional(found: Result<PathBuf>) -> Result<Option<PathBuf>> {
    match found {
        Ok(path) => Ok(path.exists().then_some(path)),
        Err(error) => match error.downcast_ref() {
            Some(Missing::Absent(_)) => Ok(None),
            Some(Missing::Unknown(_)) => {
                eprintln!("warning: {error:#}; going on without it");
                Ok(None)
            }
            None => Err(error),
        },
    }
}

/// A file's text, without the mark that some editors put first.
pub fn text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot use {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&text(path)?).with_context(|| format!("cannot use {}", path.display()))
}

/// The contents of a JSON file that a model need not have.
pub fn optional_json<T: DeserializeOwned>(found: Result<PathBuf>) -> Result<Option<T>> {
    optional(found)?.as_deref().map(json).transpose()
}

/// Reads a configuration. Where it has a key of `fixed`, it must have that value, the only one that `source` can run.
pub fn config<T: DeserializeOwned>(path: &Path, source: &str, fixed: &Value) -> Result<T> {
    let json: Value = json(path)?;
    let read = || {
        let difference = |(key, ours): (&String, &Value)| {
            let is_same = |theirs: &Value| {
                theirs == ours
                    || theirs.is_null()
                    || theirs.as_f64().is_some_and(|it| Some(it) == ours.as_f64())
            };
            let theirs = json.get(key).filter(|theirs| !is_same(theirs))?;
            Some(format!("`{key}` is {theirs}, not {ours}"))
        };
        let differences = Vec::from_iter(
            fixed
                .as_object()
                .into_iter()
                .flatten()
                .filter_map(difference),
        );
        ensure!(
            differences.is_empty(),
            "{}. To run it, add that variant to {source}",
            differences.join("; ")
        );
        Ok(serde_path_to_error::deserialize(&json)?)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

/// One token, or several.
#[derive(Default, serde::Deserialize)]
#[serde(untagged, expecting = "expected a token's number, or a list of them")]
pub enum Ends {
    #[default]
    None,
    One(u32),
    Several(Vec<u32>),
}

impl Ends {
    /// The tokens that end a text: those of `generation_config.json`, or else these.
    pub fn unless_overridden(self, file: impl Fn(&str) -> Result<PathBuf>) -> Result<Vec<u32>> {
        #[derive(serde::Deserialize)]
        struct Generation {
            eos_token_id: Option<Ends>,
        }
        let generation: Option<Generation> = optional_json(file("generation_config.json"))?;
        Ok(
            match generation.and_then(|it| it.eos_token_id).unwrap_or(self) {
                Self::None => vec![],
                Self::One(id) => vec![id],
                Self::Several(ids) => ids,
            },
        )
    }
}

/// `whole / parts`, for two settings and their names.
pub fn share((whole, len): (&str, usize), (parts, count): (&str, usize)) -> Result<usize> {
    ensure!(
        len > 0 && len.checked_rem(count) == Some(0),
        "`{whole}` is {len}, which is not a positive multiple of `{parts}`, {count}"
    );
    Ok(len / count)
}

/// The path of `model.safetensors`, or else of the index of its shards, once all those are there.
pub fn weights_path(file: impl Fn(&str) -> Result<PathBuf>) -> Result<PathBuf> {
    #[derive(serde::Deserialize)]
    struct Index {
        weight_map: std::collections::HashMap<String, String>,
    }
    let single = file("model.safetensors");
    if single
        .as_ref()
        .map_or_else(|error| !error.is::<Missing>(), |path| path.exists())
    {
        return single;
    }
    let Some(index) = optional(file("model.safetensors.index.json"))? else {
        return single;
    };
    for shard in BTreeSet::from_iter(json::<Index>(&index)?.weight_map.values()) {
        if Path::new(shard).file_name() != Some(shard.as_ref()) {
            bail!(
                "{} names the shard `{shard}`, which is not beside it",
                index.display()
            );
        }
        file(shard)?;
    }
    Ok(index)
}

/// Opens a model's weights in place, so that they load at once and take no memory of their own.
pub fn map(path: &Path) -> Result<Safetensors> {
    // SAFETY: downloads replace a file by renaming, and the manual forbids changing one while its model runs.
    Ok(unsafe { Safetensors::open_mapped(path)? })
}

/// [`map`] for a GGUF file.
pub fn map_gguf(path: &Path) -> Result<Gguf> {
    // SAFETY: as in `map`.
    Ok(unsafe { Gguf::open_mapped(path)? })
}

/// What a GGUF file holds under a key, if anything. `read` gives `None` for a value of the wrong kind.
pub fn setting<'a, T>(
    file: &'a Gguf,
    key: &str,
    read: impl FnOnce(indicial::GgufValue<'a>) -> Option<T>,
) -> Result<Option<T>> {
    let value = file
        .metadata(key)
        .map(|value| read(value).with_context(|| format!("`{key}` has a value of the wrong kind")));
    value.transpose()
}

/// A [`setting`] that must be there.
pub fn required<'a, T>(
    file: &'a Gguf,
    key: &str,
    read: impl FnOnce(indicial::GgufValue<'a>) -> Option<T>,
) -> Result<T> {
    setting(file, key, read)?.with_context(|| format!("`{key}` is missing"))
}
