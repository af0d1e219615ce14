use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[h < 3, d < 3] = x[(h, d)]);
}

fn main() {}
