use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i < 3] = x[i / 0]);
}

fn main() {}
