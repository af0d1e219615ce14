pub mod attention;
pub mod conv;
pub mod dense;
pub mod norm;
pub mod pool;
pub mod recurrent;
mod width;
pub mod window;
