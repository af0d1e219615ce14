use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[i] = if v[i] { 1.0 } else { 0.0 });
}

fn main() {}
