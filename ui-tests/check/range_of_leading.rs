use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[.. < 3] = v[..]);
}

fn main() {}
