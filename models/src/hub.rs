//! Finds a model's files: in a folder, in Hugging Face's cache, or by downloading them.
//!
//! `hf-hub`'s own client trusts only the certificates bundled with it, so it fails behind a company's
//! proxy. This one uses those of the system.

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};
use ureq::tls::{RootCerts, TlsConfig};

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
        let is_word = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        let is_name = model.split('/').count() <= 2 && model.split('/').all(is_word);
        ensure!(
            is_name,
            "`{model}` is neither a folder nor a model name such as `distilbert/distilgpt2`"
        );
        Ok(Self::Hub(model.into()))
    }

    /// What [`new`](Self::new) takes to find the same model from any working directory.
    pub fn name(&self) -> Result<String> {
        Ok(match self {
            Self::Folder(folder) => folder.canonicalize()?.display().to_string(),
            Self::Hub(model) => model.clone(),
        })
    }

    pub fn file(&self, name: &str) -> Result<PathBuf> {
        let model = match self {
            Self::Folder(folder) if folder.join(name).is_file() => return Ok(folder.join(name)),
            Self::Folder(folder) => bail!("{} is missing", folder.join(name).display()),
            Self::Hub(model) => model,
        };
        let shared = hf_hub::Cache::from_env();
        if let Some(path) = shared.model(model.clone()).get(name) {
            return Ok(path);
        }
        let path = shared
            .path()
            .with_file_name("indicial")
            .join(model)
            .join(name);
        if !path.is_file() {
            let endpoint =
                env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
            let url = format!(
                "{}/{model}/resolve/main/{name}",
                endpoint.trim_end_matches('/')
            );
            let token = env::var("HF_TOKEN").ok().or_else(|| shared.token());
            download(&url, token, &path).with_context(|| {
                format!("`{model}` is not a folder, and {url} cannot be downloaded")
            })?;
        }
        Ok(path)
    }
}

/// The file appears only once it is whole.
fn download(url: &str, token: Option<String>, path: &Path) -> Result<()> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(Duration::from_secs(30)));
    let mut request = config.build().new_agent().get(url);
    if let Some(token) = token {
        request = request.header("Authorization", format!("Bearer {token}"));
    }
    let body = match request.call() {
        Err(ureq::Error::StatusCode(status @ (401 | 403 | 404))) => {
            bail!(
                "the server says {status}: there is no such model or file, or it needs an `HF_TOKEN`"
            )
        }
        response => response?.into_body(),
    };

    let (folder, name) = path
        .parent()
        .zip(path.file_name())
        .context("the cache has no folder")?;
    let staged = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
    let mut staged = staged.with_context(|| format!("cannot write to {}", folder.display()))?;
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
    let bar = body
        .content_length()
        .map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar
        .with_style(style)
        .with_message(name.to_string_lossy().into_owned());
    io::copy(&mut bar.wrap_read(body.into_reader()), &mut staged)?;
    staged.as_file().sync_all()?;
    staged.persist(path)?;
    bar.finish();
    Ok(())
}
