//! Sparse matrices against plain `f64` loops, their dense twins and finite differences.

#[path = "../files/allocations.rs"]
mod allocations;
mod embedding;
mod gradients;
mod notation;
mod products;
mod structure;
mod support;
