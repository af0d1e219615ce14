use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i < 3] = v[i] where i < 3);
}

fn main() {}
