use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = nanprod[i](v[i]));
}

fn main() {}
