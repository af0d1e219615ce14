use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i] = x[2..5]);
}

fn main() {}
