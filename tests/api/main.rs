//! Tests through the public API. Expected values are written out or come from plain loops.

mod elements;
mod errors;
mod files;
mod fusion;
mod generic;
mod gradients;
mod hygiene;
mod numbers;
mod numerics;
mod products;
mod reducers;
mod shapes;
mod subscripts;
mod support;
mod updates;
