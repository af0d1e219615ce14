use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(mut v[i] += 1.0);
}

fn main() {}
