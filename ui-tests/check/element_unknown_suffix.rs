use indicial::prelude::*;

pub fn case(ids: &Tensor<R1<3>, i64>) {
    tensor!(y[i] = ids[i] + 1usize);
}

fn main() {}
