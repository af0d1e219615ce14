use indicial::prelude::*;

#[derive(Module)]
pub enum Model {
    #[module(skip)]
    Rate(f32),
}

fn main() {}
