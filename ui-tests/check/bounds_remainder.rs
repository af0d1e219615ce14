use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, x: &Tensor<R1<10>>) {
    tensor!(y[i] = x[i] + v[i % 4]);
}

fn main() {}
