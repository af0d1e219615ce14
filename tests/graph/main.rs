//! Deferred graphs against eager execution, and `einsum` against plain loops.

mod einsum;
mod fusion;
mod long;
mod long_programs;
mod random;
mod running;
#[allow(dead_code)]
#[path = "../api/support.rs"]
mod support;
