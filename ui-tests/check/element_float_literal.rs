use indicial::prelude::*;

pub fn case(ids: &Tensor<R1<3>, i64>) {
    tensor!(y[i] = ids[i] * 0.5);
}

fn main() {}
