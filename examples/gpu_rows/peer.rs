//! The processes that run PyTorch. They compile their rows side by side, and then time one at a time.

use crate::{Result, setting::Setting};
use serde_json::Value;
use std::{
    env,
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

const PROCESSES: usize = 12;

/// Each has every so many of the rows.
pub struct Peers(Vec<Child>);

fn reply(peer: &mut Child) -> Option<Value> {
    let line = BufReader::new(peer.stdout.as_mut()?).lines().next()?;
    serde_json::from_str(&line.ok()?).ok()
}

impl Peers {
    /// Returns once all are idle.
    pub fn start(rows: &[&str], Setting { device, shrink }: &Setting) -> Result<Self> {
        let python = env::var("PYTHON").unwrap_or_else(|_| "python3".into());
        let start = |first: usize| {
            Command::new(&python)
                .args([
                    "-c",
                    include_str!("peer.py"),
                    &device.to_string(),
                    &shrink.to_string(),
                ])
                .args(rows[first..].iter().step_by(PROCESSES))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .map_err(|error| {
                    format!("cannot start `{python}`: {error}; name a Python in PYTHON")
                })
        };
        let peers: std::result::Result<Vec<_>, _> =
            (0..rows.len().min(PROCESSES)).map(start).collect();
        let mut peers = Self(peers?);
        peers.0.iter_mut().for_each(|peer| drop(reply(peer)));
        Ok(peers)
    }

    /// PyTorch's times and sample of the row with this number, or `None` if it has failed.
    pub fn time(&mut self, number: usize, row: &str) -> Option<Value> {
        let peer = &mut self.0[number % PROCESSES];
        writeln!(peer.stdin.as_mut()?, "{row}").ok()?;
        reply(peer).filter(Value::is_object)
    }
}

impl Drop for Peers {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|peer| drop(peer.stdin.take()));
        self.0.iter_mut().for_each(|peer| drop(peer.wait()));
    }
}
