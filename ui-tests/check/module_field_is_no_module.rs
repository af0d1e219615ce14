use indicial::prelude::*;

#[derive(Module)]
pub struct Model {
    pub rate: f32,
}

fn main() {}
