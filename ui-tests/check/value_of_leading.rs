use indicial::prelude::*;

pub fn case() {
    tensor!(y[..] = index(..));
}

fn main() {}
