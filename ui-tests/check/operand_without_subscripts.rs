use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, s: &Tensor<R0>) {
    tensor!(y[i] = v[i] * s);
}

fn main() {}
