use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = log10(v[i]));
}

fn main() {}
