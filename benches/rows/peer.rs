//! The other libraries, in processes that take one request per line.

use crate::{Array, Result};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    env, fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};
use tempfile::TempDir;

const ADVICE: &str =
    "the benchmark needs a Python with benches/requirements.txt installed; name it in PYTHON";

struct Server {
    process: Child,
    replies: BufReader<ChildStdout>,
}

pub struct Peers {
    pub about: String,
    servers: Vec<Server>,
    /// The server of each contender.
    homes: HashMap<String, usize>,
    /// Arrays pass through files in here.
    folder: TempDir,
}

fn python() -> Command {
    Command::new(env::var("PYTHON").unwrap_or_else(|_| "python3".into()))
}

/// Downloads a model, and returns its folder.
pub fn model_folder(name: &str) -> Result<PathBuf> {
    let script = "import sys, os, huggingface_hub as hub\n\
                  print(os.path.dirname([hub.hf_hub_download(sys.argv[1], f) for f in ('config.json', 'model.safetensors')][0]))";
    let output = python()
        .args(["-c", script, name])
        .stderr(Stdio::inherit())
        .output()?;
    if output.status.success() {
        Ok(String::from_utf8(output.stdout)?.trim().into())
    } else {
        Err(ADVICE.into())
    }
}

impl Peers {
    pub fn start(is_alone: bool) -> Result<Self> {
        let threads = rayon::current_num_threads().to_string();
        let mut peers = Self {
            about: format!("{threads} threads"),
            servers: vec![],
            homes: HashMap::new(),
            folder: TempDir::new()?,
        };
        let (mut python, mut cargo) = (python(), Command::new(env!("CARGO")));
        python.args(["-c", include_str!("peer.py")]);
        cargo.args([
            "run",
            "--release",
            "--manifest-path",
            concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/Cargo.toml"),
            "--",
        ]);
        for mut command in [python, cargo].into_iter().filter(|_| !is_alone) {
            command.envs(
                ["RAYON", "OMP", "OPENBLAS", "MATMUL"]
                    .map(|library| (format!("{library}_NUM_THREADS"), &threads)),
            );
            let started = command
                .arg(peers.folder.path())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn();
            let mut process = started.map_err(|error| {
                format!("cannot run {:?} ({error}): {ADVICE}", command.get_program())
            })?;
            let mut server = Server {
                replies: BufReader::new(process.stdout.take().expect("it was piped")),
                process,
            };
            peers.about += &format!(
                "; {}",
                server.ask(&json!(["start"]))?.as_str().unwrap_or_default()
            );
            peers.servers.push(server);
        }
        Ok(peers)
    }

    /// Sets up a row, requires each peer's result to be ours, and returns their names.
    pub fn prepare(&mut self, row: &str, inputs: &[Array], ours: &[f32]) -> Result<Vec<String>> {
        for (number, (_, values)) in inputs
            .iter()
            .enumerate()
            .filter(|_| !self.servers.is_empty())
        {
            fs::write(
                self.folder.path().join(number.to_string()),
                values
                    .iter()
                    .flat_map(|value| value.to_ne_bytes())
                    .collect::<Vec<_>>(),
            )?;
        }
        let (request, mut all) = (
            json!([
                "prepare",
                row,
                inputs.iter().map(|(sizes, _)| sizes).collect::<Vec<_>>()
            ]),
            Vec::new(),
        );
        for (home, server) in self.servers.iter_mut().enumerate() {
            for name in serde_json::from_value::<Vec<String>>(server.ask(&request)?)? {
                let bytes = fs::read(self.folder.path().join(&name))?;
                let theirs: Vec<_> = bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&value| f32::from_ne_bytes(value))
                    .collect();
                require_equal(ours, &theirs)
                    .map_err(|fault| format!("{row}: {fault} in {name}"))?;
                self.homes.insert(name.clone(), home);
                all.push(name);
            }
        }
        Ok(all)
    }

    /// The mean seconds of a call during one turn.
    pub fn time(&mut self, name: &str, turn: Duration) -> Result<f64> {
        Ok(serde_json::from_value(
            self.servers[self.homes[name]].ask(&json!(["time", name, turn.as_secs_f64()]))?,
        )?)
    }
}

pub fn require_equal(ours: &[f32], theirs: &[f32]) -> Result<()> {
    let tolerance = 1e-4
        * theirs
            .iter()
            .fold(0.0, |largest, value| value.abs().max(largest));
    match ours
        .iter()
        .zip(theirs)
        .position(|(a, b)| (a - b).is_nan() || (a - b).abs() > tolerance)
    {
        _ if ours.len() != theirs.len() => {
            Err(format!("{} elements, but {}", ours.len(), theirs.len()).into())
        }
        Some(at) => Err(format!("element {at} is {}, but {}", ours[at], theirs[at]).into()),
        None => Ok(()),
    }
}

impl Server {
    fn ask(&mut self, request: &Value) -> Result<Value> {
        let mut reply = String::new();
        let sent = writeln!(
            self.process.stdin.as_mut().expect("it was piped"),
            "{request}"
        );
        if sent
            .and_then(|()| self.replies.read_line(&mut reply))
            .unwrap_or(0)
            == 0
        {
            return Err(format!("a peer stopped: {ADVICE}").into());
        }
        Ok(serde_json::from_str(&reply)?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input, at which it exits.
        let _ = self.process.wait();
    }
}
