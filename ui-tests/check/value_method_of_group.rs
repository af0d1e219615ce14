use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = (v[i] + 1.0).exp());
}

fn main() {}
