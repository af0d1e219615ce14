use indicial::prelude::*;

pub fn case<S: Shape>(x: &Tensor<S>) {
    tensor!(y[i, j] = x[i, j]);
}

fn main() {}
