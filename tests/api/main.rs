//! Tests through the public API. Expected values are written out or come from plain loops.

mod elements;
mod errors;
mod files;
mod functions;
mod fusion;
mod generic;
mod gradients;
mod hygiene;
mod lists;
mod numbers;
mod numerics;
mod products;
mod recurrences;
mod reducers;
mod shapes;
mod subscripts;
mod support;
mod updates;
