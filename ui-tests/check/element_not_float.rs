use indicial::prelude::*;

pub fn case(ids: &Tensor<R1<3>, i64>) {
    tensor!(y[i] = exp(ids[i]) + sqrt(ids[i]));
}

fn main() {}
