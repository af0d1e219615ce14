//! The special paths of the CPU engine, against plain loops and against the general path.

mod copies;
mod masks;
mod products;
mod streams;
#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
mod threads;
