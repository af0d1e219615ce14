use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = sinc(v[i]));
}

fn main() {}
