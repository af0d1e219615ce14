use indicial::prelude::*;

pub fn case() {
    tensor!();
}

fn main() {}
