//! Downloads that time out, try again, and go on where they broke off.
//!
//! `hf-hub` trusts only the certificates bundled with it, so it fails behind a company's proxy. This client uses those of
//! the system.

use super::environment;
use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::{
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};
use ureq::{
    Agent, Body,
    http::{Method, Response, Uri},
    tls::{RootCerts, TlsConfig},
};

/// It gives up after this many failures in a row that bring no new bytes. The wait between them doubles.
const MOST_FAILURES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const MOST_REDIRECTS: usize = 10;

/// Once the hub has proved unreachable, each further file gets only one attempt.
static IS_DOWN: AtomicBool = AtomicBool::new(false);

#[derive(Debug)]
pub enum Failure {
    /// With the status.
    Refused(u16),
    Unreachable(String),
    /// Another attempt may do better.
    Passing(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(status) => {
                write!(
                    f,
                    "the server says {status}: there is no such model or file, or it needs an `HF_TOKEN`"
                )
            }
            Self::Unreachable(cause) | Self::Passing(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Failure {}

/// Whether a text is fit to name a folder and a part of a URL.
pub fn is_revision(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_alphanumeric())
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The scheme, the host and the port.
fn origin(url: &Uri) -> (Option<&str>, Option<String>, u16) {
    let usual = if url.scheme_str() == Some("https") {
        443
    } else {
        80
    };
    (
        url.scheme_str(),
        url.host().map(str::to_ascii_lowercase),
        url.port_u16().unwrap_or(usual),
    )
}

pub struct Client {
    agent: Agent,
    token: Option<String>,
    patience: Duration,
}

impl Client {
    pub fn new() -> Result<Self> {
        let patience = environment::patience()?;
        let config = Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .build(),
            )
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_resolve(Some(patience))
            .timeout_connect(Some(patience));
        Ok(Self {
            agent: config.build().new_agent(),
            token: environment::token()?,
            patience,
        })
    }

    /// The commit that the file at a URL belongs to, if the server says.
    pub fn commit(&self, url: &str) -> Result<Option<String>> {
        retry(|_| {
            self.request(Method::HEAD, url, &[])
                .map(|(_, commit)| commit)
        })
    }

    /// Completes `file`, which holds the start of what is at the URL.
    pub fn fetch(&self, url: &str, name: &str, file: &mut File) -> Result<()> {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}")?;
        let (mut bar, mut version, mut furthest) = (None, None, file.metadata()?.len());
        retry(|failures| {
            let start = file.seek(SeekFrom::End(0))?;
            let range = [
                ("Range", Some(format!("bytes={start}-"))),
                ("If-Range", version.clone()),
            ];
            let (response, _) =
                self.request(Method::GET, url, if start > 0 { &range } else { &[] })?;
            version = header(&response, "ETag").map(String::from);
            let total = expected_len(&response, start, file)?;
            let bar = bar.get_or_insert_with(|| {
                ProgressBar::no_length()
                    .with_style(style.clone())
                    .with_message(name.to_string())
            });
            total.inspect(|&total| bar.set_length(total));
            bar.set_position(file.stream_position()?);
            let outcome = self.copy(response.into_body(), &mut bar.wrap_write(&mut *file));
            let len = file.stream_position()?;
            if len > furthest {
                (furthest, *failures) = (len, 0);
            }
            outcome?;
            if let Some(total) = total.filter(|total| *total != len) {
                bail!(Failure::Passing(format!("{len} of {total} bytes came")));
            }
            bar.finish();
            Ok(())
        })
    }

    /// Follows redirects, and shows the token only to the server that was asked first. Also gives the commit.
    fn request(
        &self,
        method: Method,
        url: &str,
        headers: &[(&str, Option<String>)],
    ) -> Result<(Response<Body>, Option<String>)> {
        let first: Uri = url
            .parse()
            .with_context(|| format!("`{url}` is not a URL; see `HF_ENDPOINT`"))?;
        let (mut url, mut commit) = (first.clone(), None);
        for _ in 0..MOST_REDIRECTS {
            let token = self
                .token
                .as_ref()
                .filter(|_| origin(&url) == origin(&first));
            let mut request = if method == Method::HEAD {
                self.agent.head(&url)
            } else {
                self.agent.get(&url)
            };
            for (name, value) in headers
                .iter()
                .chain([&("Authorization", token.map(|it| format!("Bearer {it}")))])
            {
                request = value
                    .iter()
                    .fold(request, |request, value| request.header(*name, value));
            }
            let (sender, receiver) = mpsc::channel();
            thread::spawn(move || sender.send(request.call()));
            let response = match self.wait(&receiver).map_err(Failure::Unreachable)? {
                Err(error @ (ureq::Error::Http(_) | ureq::Error::BadUri(_))) => {
                    bail!("{error}; see `HF_ENDPOINT` and `HF_TOKEN`")
                }
                response => response.map_err(|error| Failure::Unreachable(error.to_string()))?,
            };
            commit = commit.or(header(&response, "X-Repo-Commit")
                .filter(|it| is_revision(it))
                .map(String::from));
            match (response.status().as_u16(), header(&response, "Location")) {
                (405 | 501, _) if method == Method::HEAD => {
                    return self.request(Method::GET, &first.to_string(), headers);
                }
                // The store that a large file lies in need not answer such a request.
                (..=399, _) if method == Method::HEAD && commit.is_some() => {
                    return Ok((response, commit));
                }
                (200 | 206 | 416, _) => return Ok((response, commit)),
                (301 | 302 | 303 | 307 | 308, Some(location)) => url = redirected(&url, location)?,
                (status @ (401 | 403 | 404), _) => bail!(Failure::Refused(status)),
                (status @ (408 | 429 | 500..), _) => {
                    bail!(Failure::Passing(format!("the server says {status}")))
                }
                (status, _) => bail!("the server says {status}"),
            }
        }
        bail!("the server redirects more than {MOST_REDIRECTS} times")
    }

    /// ureq can limit the time of a whole transfer, but not of a silence. So a thread of its own talks to the server.
    fn wait<T>(&self, receiver: &mpsc::Receiver<T>) -> Result<T, String> {
        let silent = |_| {
            format!(
                "it timed out: the server was silent for {:?}",
                self.patience
            )
        };
        receiver.recv_timeout(self.patience).map_err(silent)
    }

    fn copy(&self, body: Body, out: &mut impl Write) -> Result<()> {
        let (sender, receiver) = mpsc::sync_channel(16);
        thread::spawn(move || {
            let (mut reader, mut buffer) = (body.into_reader(), vec![0; 1 << 16]);
            loop {
                let piece = reader.read(&mut buffer).map(|len| buffer[..len].to_vec());
                let goes_on = piece.as_ref().is_ok_and(|it| !it.is_empty());
                if sender.send(piece).is_err() || !goes_on {
                    break;
                }
            }
        });
        loop {
            let piece: io::Result<Vec<u8>> = self.wait(&receiver).map_err(Failure::Passing)?;
            match &piece.map_err(|error| Failure::Passing(error.to_string()))?[..] {
                [] => return Ok(()),
                bytes => out.write_all(bytes).context("cannot write to the cache")?,
            }
        }
    }
}

/// The length of the whole file, if the response has it. The file is emptied unless the response goes on at its end.
fn expected_len(response: &Response<Body>, start: u64, file: &mut File) -> Result<Option<u64>> {
    let range = header(response, "Content-Range").unwrap_or_default();
    if response.status() == 206 && range.starts_with(&format!("bytes {start}-")) {
        return Ok(range
            .rsplit('/')
            .next()
            .and_then(|total| total.parse().ok()));
    }
    file.set_len(0).and_then(|()| file.rewind())?;
    match response.status().as_u16() {
        200 => Ok(response.body().content_length()),
        _ => bail!(Failure::Passing(format!(
            "the server cannot go on from byte {start}"
        ))),
    }
}

fn redirected(from: &Uri, location: &str) -> Result<Uri> {
    let base = iri_string::types::UriAbsoluteString::try_from(from.to_string());
    let target = iri_string::types::UriReferenceStr::new(location);
    let url = match (base, target) {
        (Ok(base), Ok(target)) => target.resolve_against(&base).to_string(),
        _ => location.into(),
    };
    url.parse()
        .map_err(|_| anyhow!("the server redirects to `{location}`, which is not a URL"))
}

/// An attempt that makes progress sets the count of failures back.
fn retry<T>(mut attempt: impl FnMut(&mut u32) -> Result<T>) -> Result<T> {
    let mut failures = 0;
    loop {
        let error = match attempt(&mut failures) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        failures += 1;
        match error.downcast_ref() {
            Some(Failure::Unreachable(_)) if failures == MOST_FAILURES || IS_DOWN.load(Relaxed) => {
                IS_DOWN.store(true, Relaxed);
                return Err(error);
            }
            Some(Failure::Unreachable(_) | Failure::Passing(_)) if failures < MOST_FAILURES => {
                thread::sleep(FIRST_WAIT * (1 << (failures - 1)))
            }
            _ => return Err(error),
        }
    }
}
