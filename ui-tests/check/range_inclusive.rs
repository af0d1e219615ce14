use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i <= 2] = x[0 + i]);
}

fn main() {}
