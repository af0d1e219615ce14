//! Gradients, as users ask for them. The graph that they come from is in `raw::track`.

mod derivatives;
mod gradients;
mod methods;
mod walk;

pub use derivatives::{gradcheck, hessian_vector_product, jacobian};
pub use gradients::Gradients;
