//! The special paths of the CPU engine, against plain loops and against the general path.

mod chains;
mod copies;
mod masks;
mod products;
#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
mod threads;
