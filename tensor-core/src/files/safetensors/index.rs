//! The JSON index of a sharded model, which names the file of each tensor.

use super::shard;
use crate::files::source::Blame;
use crate::{
    Error, ErrorKind, Result,
    files::{
        atomic,
        elements::failure,
        source::{self, quoted, refusal},
    },
    raw::RawTensor,
};
use serde_json::{Map, Value, json};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Read,
    path::{Component, Path},
};

const MOST_BYTES: u64 = shard::MOST_HEADER_BYTES;

pub fn is_index(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// The file of each tensor, relative to the index's folder.
pub fn read(path: &Path) -> Result<BTreeMap<String, String>> {
    let (mut file, len) = source::open(path)?;
    let mut attempt = || {
        if len > MOST_BYTES {
            return Err(refusal(format!(
                "has {len} bytes; the limit for an index is {MOST_BYTES}"
            )));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(failure)?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let index: Value = serde_json::from_slice(json)
            .map_err(|error| refusal(format!("is cut short or damaged: {error}")))?;
        let Some(files) = index["weight_map"].as_object() else {
            return Err(refusal(
                "is not an index of safetensors files: it has no `weight_map`",
            ));
        };
        files
            .iter()
            .map(|(name, file)| Ok((name.clone(), inside_folder(name, file)?)))
            .collect()
    };
    attempt().map_err(|error| error.of_file(path))
}

fn inside_folder(name: &str, file: &Value) -> Result<String> {
    let descends = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    match file.as_str() {
        Some(file) if !file.is_empty() && Path::new(file).components().all(descends) => {
            Ok(file.into())
        }
        _ => Err(refusal(format!(
            "puts {} in {}, which is not a file in the index's folder",
            quoted(name),
            quoted(&file.to_string())
        ))),
    }
}

/// The shards get names that no file has, and the index comes last, so an old model stays whole until the
/// new one is.
pub fn save(
    path: &Path,
    tensors: &[(&str, RawTensor)],
    metadata: &[(&str, &str)],
    most: usize,
) -> Result<()> {
    let refuse = |why: String| {
        Error::new(
            ErrorKind::Io,
            format!("cannot write {}: {why}", path.display()),
        )
    };
    let Some(stem) = path
        .file_stem()
        .and_then(|stem| stem.to_str())
        .filter(|_| is_index(path))
    else {
        return Err(refuse(
            "the name of an index ends in `.json`, as in `model.safetensors.index.json`".into(),
        ));
    };
    let stem = stem
        .trim_end_matches(".index")
        .trim_end_matches(".safetensors");
    let groups = grouped(tensors, most);
    let names = free_names(path, stem, groups.len());
    let mut files = Map::new();
    for (group, file) in groups.iter().zip(&names) {
        for (name, _) in *group {
            if files
                .insert(name.to_string(), file.as_str().into())
                .is_some()
            {
                return Err(refuse(format!("the name `{name}` is taken twice")));
            }
        }
    }
    let total = tensors.iter().fold(0usize, |total, (_, tensor)| {
        total.saturating_add(shard::bytes_of(tensor))
    });
    let index = json!({ "metadata": { "total_size": total }, "weight_map": files });

    let old: BTreeSet<_> = read(path).unwrap_or_default().into_values().collect();
    let mut shards = groups.iter().zip(&names);
    let outcome = shards
        .try_for_each(|(group, file)| shard::save(&path.with_file_name(file), group, metadata))
        .and_then(|()| atomic::write(path, |out| Ok(serde_json::to_writer_pretty(out, &index)?)));
    let is_replaced =
        |file: &&String| file.starts_with(&format!("{stem}-")) && !names.contains(file);
    let unused: Vec<_> = if outcome.is_ok() {
        old.iter().filter(is_replaced).collect()
    } else {
        names.iter().collect()
    };
    unused
        .into_iter()
        .for_each(|file| _ = fs::remove_file(path.with_file_name(file)));
    outcome
}

/// Runs of tensors with at most `most` bytes. A larger tensor is alone in its run.
fn grouped<'a, 'b>(
    mut rest: &'a [(&'b str, RawTensor)],
    most: usize,
) -> Vec<&'a [(&'b str, RawTensor)]> {
    let mut groups = Vec::new();
    while !rest.is_empty() {
        let mut total = 0usize;
        let fitting = rest.iter().take_while(|(_, tensor)| {
            total = total.saturating_add(shard::bytes_of(tensor));
            total <= most
        });
        let (group, later) = rest.split_at(fitting.count().max(1));
        groups.push(group);
        rest = later;
    }
    groups
}

/// The names that transformers gives its shards, with a number added if any of them is taken.
fn free_names(index: &Path, stem: &str, count: usize) -> Vec<String> {
    let names = |attempt: usize| {
        let mark = if attempt == 0 {
            String::new()
        } else {
            format!(".{attempt}")
        };
        Vec::from_iter(
            (1..=count).map(|number| format!("{stem}-{number:05}-of-{count:05}{mark}.safetensors")),
        )
    };
    let is_free = |name: &String| index.with_file_name(name).symlink_metadata().is_err();
    (0..)
        .map(names)
        .find(|names| names.iter().all(is_free))
        .expect("the attempts are endless")
}
