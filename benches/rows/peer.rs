//! PyTorch, in a Python process that takes one request per line.

use crate::Result;
use serde_json::{Value, json};
use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};
use tempfile::TempDir;

const ADVICE: &str =
    "the benchmark needs a Python with benches/requirements.txt installed; name it in PYTHON";

pub struct Peer {
    pub about: String,
    process: Child,
    replies: BufReader<ChildStdout>,
    /// Arrays pass through files in here.
    folder: TempDir,
}

impl Peer {
    pub fn start(threads: usize) -> Result<Self> {
        let (python, folder) = (env::var("PYTHON").unwrap_or_else(|_| "python3".into()), TempDir::new()?);
        let mut command = Command::new(&python);
        command
            .args(["-c", include_str!("peer.py")])
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut process =
            command.spawn().map_err(|error| format!("cannot run {python} ({error}): {ADVICE}"))?;
        let replies = BufReader::new(process.stdout.take().expect("it was piped"));
        let mut peer = Self { about: String::new(), process, replies, folder };
        peer.about = serde_json::from_value(peer.ask(&json!(["start", threads]))?)?;
        Ok(peer)
    }

    fn ask(&mut self, request: &Value) -> Result<Value> {
        let mut reply = String::new();
        let sent = writeln!(self.process.stdin.as_mut().expect("it was piped"), "{request}");
        if sent.and_then(|()| self.replies.read_line(&mut reply)).unwrap_or(0) == 0 {
            return Err(format!("Python stopped: {ADVICE}").into());
        }
        Ok(serde_json::from_str(&reply)?)
    }

    /// Sets up a row, and returns its result.
    pub fn prepare(&mut self, row: &str, inputs: &[(Vec<usize>, Vec<f32>)]) -> Result<Vec<f32>> {
        for (number, (_, values)) in inputs.iter().enumerate() {
            let bytes: Vec<_> = values.iter().flat_map(|value| value.to_ne_bytes()).collect();
            fs::write(self.folder.path().join(number.to_string()), bytes)?;
        }
        self.ask(&json!(["prepare", row, inputs.iter().map(|(sizes, _)| sizes).collect::<Vec<_>>()]))?;
        let bytes = fs::read(self.folder.path().join("result"))?;
        Ok(bytes.as_chunks().0.iter().map(|&value| f32::from_ne_bytes(value)).collect())
    }

    /// The mean seconds of a call during one turn.
    pub fn time(&mut self, turn: Duration) -> Result<f64> {
        Ok(serde_json::from_value(self.ask(&json!(["time", turn.as_secs_f64()]))?)?)
    }

    /// Downloads distilgpt2, and returns its folder.
    pub fn model_folder(&mut self) -> Result<PathBuf> {
        Ok(serde_json::from_value(self.ask(&json!(["model_folder"]))?)?)
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its input, at which it exits.
        let _ = self.process.wait();
    }
}
