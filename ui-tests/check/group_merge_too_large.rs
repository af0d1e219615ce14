use indicial::prelude::*;

pub fn case(big: &Tensor<R2<4000, 4000>>) {
    tensor!(y[(i, j)] = big[i, j]);
}

fn main() {}
