//! Downloads, from a hub on this machine.

use crate::{
    command::{assert_refused, generate, report},
    tiny::Tiny,
};
use serde_json::Value;
use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    thread,
};
use tempfile::TempDir;

const WEIGHTS: &str = "model.safetensors";
const ARGUMENTS: [&str; 3] = ["a b", "--tokens", "2"];

#[derive(Clone, Debug)]
struct Request {
    path: String,
    headers: HashMap<String, String>,
}

/// What the server does with the next request for the weights.
#[derive(Clone)]
enum Trouble {
    Status(u16),
    Redirect(String),
    /// It sends so many bytes, and hangs up.
    Cut(usize),
    /// It sends so many bytes, and then nothing.
    Stall(usize),
    IgnoreRange,
}

#[derive(Default)]
struct State {
    troubles: Vec<Trouble>,
    requests: Vec<Request>,
}

/// Serves a folder as commit `c0ffee` of `test/tiny`. `main` moves on after the first request.
struct Hub {
    endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Hub {
    fn new(folder: &Path, troubles: impl IntoIterator<Item = Trouble>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            troubles: troubles.into_iter().collect(),
            requests: vec![],
        }));
        let (shared, folder) = (state.clone(), PathBuf::from(folder));
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| _ = answer(stream, &folder, &shared))
        });
        Self { endpoint, state }
    }

    fn requests_for(&self, name: &str) -> Vec<Request> {
        let requests = &self.state.lock().unwrap().requests;
        requests
            .iter()
            .filter(|it| it.path.ends_with(name))
            .cloned()
            .collect()
    }

    fn headers(&self, name: &str) -> Vec<String> {
        self.requests_for(WEIGHTS)
            .iter()
            .map(|it| it.headers.get(name).cloned().unwrap_or_default())
            .collect()
    }

    /// Nothing of the caller's own settings or caches reaches it.
    fn generate(&self, model: &str, home: &TempDir) -> Command {
        let mut command = generate(model, &ARGUMENTS);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy().to_uppercase();
            if text.starts_with("HF_") || text.ends_with("_PROXY") {
                command.env_remove(name);
            }
        }
        command
            .env("HF_ENDPOINT", &self.endpoint)
            .env("XDG_CACHE_HOME", home.path());
        command
    }
}

fn answer(mut stream: TcpStream, folder: &Path, state: &Mutex<State>) -> std::io::Result<()> {
    let lines = Vec::from_iter(
        BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|it| !it.is_empty()),
    );
    let headers = lines.iter().filter_map(|line| line.split_once(": "));
    let request = Request {
        path: lines[0].split(' ').nth(1).unwrap().into(),
        headers: headers
            .map(|(name, value)| (name.to_lowercase(), value.into()))
            .collect(),
    };
    let mut state = state.lock().unwrap();
    let is_first = !state
        .requests
        .iter()
        .any(|it| it.path.contains("/test/tiny/"));
    state.requests.push(request.clone());
    let trouble = (request.path.ends_with(WEIGHTS) && !state.troubles.is_empty())
        .then(|| state.troubles.remove(0));
    drop(state);

    let name = request
        .path
        .strip_prefix("/test/tiny/resolve/c0ffee/")
        .or(request.path.strip_prefix("/moved/"));
    let name = name.or(request
        .path
        .strip_prefix("/test/tiny/resolve/main/")
        .filter(|_| is_first));
    let whole = name.and_then(|name| fs::read(folder.join(name)).ok());
    let start = request
        .headers
        .get("range")
        .map(|it| it[6..it.len() - 1].parse::<usize>().unwrap());
    let (status, header, body) = match (&trouble, &whole, start) {
        (Some(Trouble::Status(status)), ..) => (*status, String::new(), &[][..]),
        (Some(Trouble::Redirect(to)), ..) => (302, format!("Location: {to}\r\n"), &[][..]),
        (_, None, _) => (404, String::new(), &[][..]),
        (Some(Trouble::IgnoreRange), Some(whole), _) | (_, Some(whole), None) => {
            (200, "X-Repo-Commit: c0ffee\r\n".into(), &whole[..])
        }
        (_, Some(whole), Some(start)) if start >= whole.len() => (416, String::new(), &[][..]),
        (_, Some(whole), Some(start)) => (
            206,
            format!(
                "Content-Range: bytes {start}-{}/{}\r\n",
                whole.len() - 1,
                whole.len()
            ),
            &whole[start..],
        ),
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\n{header}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    match trouble {
        _ if lines[0].starts_with("HEAD") => Ok(()),
        Some(Trouble::Cut(len)) => stream.write_all(&body[..len]),
        // The client hangs up when it ends, at the latest.
        Some(Trouble::Stall(len)) => stream
            .write_all(&body[..len])
            .map(|()| _ = thread::spawn(move || stream.read(&mut [0]))),
        _ => stream.write_all(body),
    }
}

/// A model, what it prints, and a folder for the cache.
fn start() -> (Tiny, Value, TempDir) {
    let tiny = Tiny::new();
    let expected = report(&mut generate(tiny.path(), &ARGUMENTS));
    (tiny, expected, TempDir::new().unwrap())
}

#[test]
fn a_download_tries_again_and_goes_on_where_it_broke_off() {
    let (tiny, expected, home) = start();
    let hub = Hub::new(
        tiny.path(),
        [
            Trouble::Status(503),
            Trouble::Cut(1000),
            Trouble::Stall(234),
            Trouble::Status(429),
        ],
    );
    assert_eq!(
        report(
            hub.generate("test/tiny", &home)
                .env("HF_HUB_DOWNLOAD_TIMEOUT", "2")
        ),
        expected
    );
    assert_eq!(
        hub.headers("range"),
        ["", "", "bytes=1000-", "bytes=1234-", "bytes=1234-"]
    );

    // All files came from one commit, and a second run asks for nothing, not even for those that are absent.
    let count = hub.requests_for("").len();
    assert!(
        hub.requests_for("")[1..]
            .iter()
            .all(|it| it.path.contains("/c0ffee/"))
    );
    assert!(
        home.path()
            .join("huggingface/hub/models--test--tiny/snapshots/c0ffee")
            .join(WEIGHTS)
            .is_file()
    );
    assert_eq!(report(&mut hub.generate("test/tiny", &home)), expected);
    assert_eq!(hub.requests_for("").len(), count);
    assert_refused(&mut hub.generate("test/other", &home), "no such model");
}

#[test]
fn a_later_run_takes_up_what_an_earlier_one_left() {
    let (tiny, expected, home) = start();
    let gives_up = [
        Trouble::Cut(500),
        Trouble::Status(500),
        Trouble::Status(500),
        Trouble::Status(500),
        Trouble::Status(502),
    ];
    let hub = Hub::new(
        tiny.path(),
        gives_up.into_iter().chain([Trouble::IgnoreRange]),
    );
    assert_refused(
        &mut hub.generate("test/tiny", &home),
        "model.safetensors cannot be downloaded: the server says 502",
    );
    assert_eq!(report(&mut hub.generate("test/tiny", &home)), expected);
    assert_eq!(hub.headers("range")[5..], ["bytes=500-"]);
}

#[test]
fn the_token_stays_within_the_hub() {
    let (tiny, expected, home) = start();
    let store = Hub::new(tiny.path(), []);
    let moves = ["../../../../moved", &format!("{}/moved", store.endpoint)]
        .map(|to| Trouble::Redirect(format!("{to}/{WEIGHTS}")));
    let hub = Hub::new(tiny.path(), moves);
    assert_eq!(
        report(hub.generate("test/tiny", &home).env("HF_TOKEN", "secret")),
        expected
    );
    assert_eq!(
        hub.requests_for(WEIGHTS)[1].path,
        "/moved/model.safetensors"
    );
    assert_eq!(hub.headers("authorization"), ["Bearer secret"; 2]);
    assert_eq!(store.headers("authorization"), [""]);

    let (usual, other) = (
        home.path().join("huggingface/token"),
        home.path().join("other"),
    );
    let sent = |name: &str, value: &Path| {
        assert_refused(
            hub.generate("test/other", &home).env(name, value),
            "no such model",
        );
        hub.requests_for("")
            .pop()
            .unwrap()
            .headers
            .remove("authorization")
    };
    assert_eq!(sent("HF_TOKEN", "".as_ref()), None);
    fs::write(usual, "stored\r\n")
        .and_then(|()| fs::write(&other, "named\n"))
        .unwrap();
    assert_eq!(sent("HF_TOKEN", "".as_ref()).unwrap(), "Bearer stored");
    assert_eq!(sent("HF_TOKEN_PATH", &other).unwrap(), "Bearer named");
}

#[test]
fn offline_it_uses_only_the_cache() {
    let (tiny, expected, home) = start();
    let (hub, cache) = (Hub::new(tiny.path(), []), home.path().join("cache"));
    let run = |offline: &str| {
        let mut command = hub.generate("test/tiny", &home);
        command
            .env("HF_HUB_CACHE", &cache)
            .env("HF_HUB_OFFLINE", offline);
        command
    };
    assert_refused(&mut run("1"), "`HF_HUB_OFFLINE` is set");
    let unversioned = home.path().join("huggingface/indicial/test/tiny");
    fs::create_dir_all(&unversioned).unwrap();
    for name in ["config.json", "tokenizer.json", WEIGHTS] {
        fs::copy(tiny.path().join(name), unversioned.join(name)).unwrap();
    }
    assert_eq!(report(&mut run("true")), expected);
    assert!(hub.requests_for("").is_empty());

    fs::remove_dir_all(unversioned).unwrap();
    assert_eq!(report(&mut run("0")), expected);
    assert_eq!(
        fs::read_to_string(cache.join("models--test--tiny/refs/main")).unwrap(),
        "c0ffee"
    );
    assert_eq!(report(&mut run("1")), expected);
}
