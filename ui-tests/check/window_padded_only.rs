use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i] = pad(x[i - 1], 0.0));
}

fn main() {}
