pub mod attention;
pub mod conv;
pub mod dense;
pub mod norm;
pub mod pool;
mod width;
pub mod window;
