//! The special paths of the CPU engine, against plain loops and against the general path.

mod arithmetic;
mod copies;
mod lookups;
mod masks;
mod products;
mod quantized;
mod recurrences;
mod rows;
mod short_axes;
mod stream_spellings;
mod streams;
#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
mod threads;
mod windows;
