use indicial::prelude::*;

pub fn case() {
    let _ = Tensor::from([0usize, 2]);
}

fn main() {}
