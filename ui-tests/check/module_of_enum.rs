use indicial::prelude::*;

#[derive(Module)]
pub enum Model {}

fn main() {}
