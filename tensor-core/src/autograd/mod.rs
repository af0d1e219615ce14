//! Gradients, as users ask for them. The graph that they come from is in `raw::track`.

mod custom;
mod derivatives;
mod expected;
mod gradients;
pub mod hooks;
mod inputs;
mod methods;
mod recompute;
mod walk;

pub use derivatives::{gradcheck, hessian_vector_product, jacobian};
pub use gradients::Gradients;
pub use inputs::TensorRefs;
pub use recompute::recompute;
