//! The variables that Hugging Face's own client reads. An empty one counts as unset.

use crate::stored;
use anyhow::{Context, Result};
use std::{env, path::PathBuf, time::Duration};

fn text(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|it| it.trim().to_string())
        .filter(|it| !it.is_empty())
}

fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|it| !it.is_empty())?);
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

pub fn home() -> Option<PathBuf> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

pub fn cache() -> Result<PathBuf> {
    let cache = path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")));
    cache.context("there is no home folder for downloads; set `HF_HOME`")
}

pub fn token() -> Result<Option<String>> {
    let file = path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")));
    Ok(match (text("HF_TOKEN"), file) {
        (None, Some(file)) if file.exists() => {
            Some(stored::text(&file)?.trim().to_string()).filter(|it| !it.is_empty())
        }
        (token, _) => token,
    })
}

pub fn endpoint() -> String {
    let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    endpoint.trim_end_matches('/').into()
}

pub fn is_offline() -> bool {
    text("HF_HUB_OFFLINE")
        .is_some_and(|it| ["1", "on", "yes", "true"].contains(&&*it.to_lowercase()))
}

/// How long a server may be silent.
pub fn patience() -> Result<Duration> {
    let Some(text) = text("HF_HUB_DOWNLOAD_TIMEOUT") else {
        return Ok(Duration::from_secs(10));
    };
    let seconds = text.parse::<f64>().ok().filter(|it| *it > 0.0);
    let seconds = seconds.with_context(|| {
        format!("`HF_HUB_DOWNLOAD_TIMEOUT` is `{text}`, not a positive number of seconds")
    })?;
    Ok(Duration::from_secs_f64(seconds.min(1e6)))
}
