use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i] = x[i < 3]);
}

fn main() {}
