use indicial::prelude::*;

#[derive(Module)]
pub union Model {
    pub bits: u32,
}

fn main() {}
