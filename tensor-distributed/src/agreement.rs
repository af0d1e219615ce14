//! The comparison with which every call starts, so that ranks that differ get an error and do not wait for ever.
//!
//! While they agree, it costs one reduction of five numbers.

use crate::engine::Processes;
use indicial::{Error, ErrorKind, Result};
use indicial_runtime::{Array, Device};
use std::{
    cell::Cell,
    collections::HashMap,
    fmt::Display,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    rc::Rc,
};

const MOST_LISTED: usize = 12;

/// The kinds that an error keeps on its way to the other ranks. Any other becomes the first.
const KINDS: [ErrorKind; 10] = [
    ErrorKind::Unsupported,
    ErrorKind::Shape,
    ErrorKind::DType,
    ErrorKind::OutOfRange,
    ErrorKind::OutOfMemory,
    ErrorKind::Gradient,
    ErrorKind::Io,
    ErrorKind::Format,
    ErrorKind::NotFound,
    ErrorKind::Device,
];

/// A subject and what it is, such as "`bias`" and "f32 [4] on the CPU".
type Fact = (String, String);

/// What one rank is about to do.
pub struct Call {
    name: &'static str,
    facts: Vec<Fact>,
    gpus: Vec<Device>,
    /// The first reason why this rank cannot.
    refusal: Option<Error>,
}

impl Call {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            facts: Vec::new(),
            gpus: Vec::new(),
            refusal: None,
        }
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Those that hold its arrays.
    pub fn gpus(&self) -> &[Device] {
        &self.gpus
    }

    /// Adds something that must be the same on all ranks.
    pub fn state(&mut self, subject: impl Display, value: impl Display) {
        self.facts.push((subject.to_string(), value.to_string()));
    }

    /// Adds the type, sizes and kind of device of an array, with a remark after them.
    pub fn state_array(&mut self, subject: impl Display, array: &Array, remark: &str) {
        let is_on_host = array.device().backend().is_host();
        if !is_on_host && !self.gpus.contains(&array.device()) {
            self.gpus.push(array.device());
        }
        let place = if is_on_host { "the CPU" } else { "a GPU" };
        let sizes = array.layout().sizes();
        let value = format_args!("{} {sizes:?} on {place}{remark}", array.dtype());
        self.state(subject, value);
    }

    /// Makes the call fail on all ranks.
    pub fn refuse(&mut self, error: Error) {
        self.refusal.get_or_insert(error);
    }

    /// Refuses the call if this is an error.
    pub fn require<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.refuse(error)).ok()
    }

    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.name, &self.facts))
    }
}

pub struct Agreement {
    processes: Rc<Processes>,
    /// A rank that dropped its world while others made a call. No exchange is possible after that.
    departed: Cell<Option<usize>>,
}

/// The outcome of the one reduction.
struct Votes {
    are_alike: bool,
    has_refusal: bool,
}

impl Agreement {
    pub fn new(processes: Rc<Processes>) -> Self {
        Self {
            processes,
            departed: Cell::new(None),
        }
    }

    /// Waits for all ranks, and gives each the same outcome.
    pub fn reach(&self, call: Call) -> Result<()> {
        let name = call.name;
        let votes = self.vote(Some(&call)).map_err(|rank| {
            let message = format!("`{name}` needs every rank, but rank {rank} has ended");
            Error::new(ErrorKind::Unsupported, message)
        })?;
        if votes.has_refusal {
            return self.share(name, call.refusal.map_or(Ok(()), Err));
        }
        if votes.are_alike {
            return Ok(());
        }
        let own = serde_json::to_vec(&(name, &call.facts)).expect("strings have a JSON form");
        let first = self.processes.broadcast_bytes(own, 0);
        let (first_name, first_facts): (String, Vec<Fact>) =
            serde_json::from_slice(&first).expect("rank 0 runs the same release");
        let complaint = compare(&first_name, &first_facts, &call, self.processes.rank());
        self.first_error(complaint).map_or(Ok(()), Err)
    }

    /// Whether all ranks are leaving.
    pub fn leave(&self) -> bool {
        self.vote(None).is_ok()
    }

    /// After agreeing on a call, turns the failure of any rank into that of all.
    pub fn share<T>(&self, name: &str, outcome: Result<T>) -> Result<T> {
        if self.processes.size() == 1 {
            return outcome;
        }
        let own = outcome.as_ref().err().map(|error| {
            let rank = self.processes.rank();
            let message = format!("`{name}` failed on rank {rank}: {error}");
            Error::new(error.kind(), message)
        });
        self.first_error(own).map_or(outcome, Err)
    }

    /// A rank with no call is leaving. The error is the first such rank, if others stay.
    fn vote(&self, call: Option<&Call>) -> Result<Votes, usize> {
        if let Some(rank) = self.departed.get() {
            return Err(rank);
        }
        let fingerprint = call.map_or(0, Call::fingerprint) as i64;
        // The greatest complement is the complement of the least.
        let own = [
            fingerprint,
            !fingerprint,
            call.is_some_and(|call| call.refusal.is_some()).into(),
            call.is_some().into(),
            self.volunteer(call.is_none()),
        ];
        let [greatest, complement, has_refusal, has_call, leaver] = self
            .processes
            .greatest(&own)
            .try_into()
            .expect("as many numbers come back");
        if let Some(rank) = chosen(leaver).filter(|_| has_call == 1) {
            self.departed.set(Some(rank));
            return Err(rank);
        }
        Ok(Votes {
            are_alike: greatest == !complement,
            has_refusal: has_refusal == 1,
        })
    }

    /// A number whose greatest over the ranks tells [`chosen`] the first that is willing.
    fn volunteer(&self, is_willing: bool) -> i64 {
        if is_willing {
            !(self.processes.rank() as i64)
        } else {
            i64::MIN
        }
    }

    /// The error of the first rank that has one.
    fn first_error(&self, own: Option<Error>) -> Option<Error> {
        let root = chosen(self.processes.greatest(&[self.volunteer(own.is_some())])[0])?;
        let encoded = own.map_or(Vec::new(), |error| {
            let kind = KINDS.iter().position(|&kind| kind == error.kind());
            [&[kind.unwrap_or(0) as u8], error.to_string().as_bytes()].concat()
        });
        let received = self.processes.broadcast_bytes(encoded, root);
        let kind = KINDS[usize::from(received[0])];
        Some(Error::new(kind, String::from_utf8_lossy(&received[1..])))
    }
}

fn chosen(greatest: i64) -> Option<usize> {
    (greatest != i64::MIN).then_some(!greatest as usize)
}

/// How this rank's call differs from that of rank 0.
fn compare(first_name: &str, first_facts: &[Fact], call: &Call, rank: usize) -> Option<Error> {
    let name = call.name;
    if first_name != name {
        let message = format!("rank 0 called `{first_name}`, but rank {rank} called `{name}`");
        return Some(Error::new(ErrorKind::Unsupported, message));
    }
    if first_facts == call.facts {
        return None;
    }
    let mut lines = differences(first_facts, &call.facts, rank);
    if lines.len() > MOST_LISTED {
        let unlisted = lines.drain(MOST_LISTED..).count();
        lines.push(format!("and {unlisted} more"));
    }
    let message = format!("the ranks differ in `{name}`:\n  {}", lines.join("\n  "));
    Some(Error::new(ErrorKind::Shape, message))
}

/// Takes two lists that are not equal.
fn differences(first: &[Fact], own: &[Fact], rank: usize) -> Vec<String> {
    let [first_values, own_values] = [first, own].map(|facts| {
        let pairs = facts.iter().map(|(subject, value)| (subject, value));
        pairs.collect::<HashMap<_, _>>()
    });
    let mut lines = Vec::new();
    for (subject, _) in first {
        let value = first_values[subject];
        match own_values.get(subject) {
            None => lines.push(format!("rank 0 has {subject}, but rank {rank} does not")),
            Some(&other) if other != value => lines.push(format!(
                "{subject} is {value} for rank 0, but {other} for rank {rank}"
            )),
            Some(_) => {}
        }
    }
    for (subject, _) in own {
        if !first_values.contains_key(subject) {
            lines.push(format!("rank {rank} has {subject}, but rank 0 does not"));
        }
    }
    if lines.is_empty() {
        let position = first.iter().zip(own).take_while(|(a, b)| a == b).count();
        let [expected, found] = [first, own].map(|facts| match facts.get(position) {
            Some((subject, value)) => format!("{subject} ({value})"),
            None => "nothing".into(),
        });
        lines.push(format!(
            "the order differs: where rank 0 has {expected}, rank {rank} has {found}"
        ));
    }
    lines
}
