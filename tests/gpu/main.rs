//! What is particular to GPUs: each kind of kernel at sizes that select it, errors, memory and captures.
//!
//! `cargo test --test gpu -- --include-ignored` runs them. Without a GPU they are skipped, unless
//! `INDICIAL_REQUIRE_GPU` is set. `tests/gpu/emulated` gives a command a stand-in for one.

/// Tests that need a GPU, and get it under the name in their parentheses.
macro_rules! gpu_tests {
    ($(fn $name:ident($gpu:ident) $body:block)*) => {$(
        #[test]
        #[ignore = "needs a GPU"]
        fn $name() {
            let Some($gpu) = &crate::support::gpu() else { return };
            $body
        }
    )*};
}

mod capture;
mod child;
mod devices;
mod driver;
mod large;
#[cfg(unix)]
mod libraries;
mod maps;
mod matrices;
mod order;
mod products;
mod rows;
mod streams;
mod support;
mod training;
