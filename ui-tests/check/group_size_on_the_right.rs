use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[h < 2, d] = x[(h, d) < 10]);
}

fn main() {}
