use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(let y[i] = v[i]);
}

fn main() {}
