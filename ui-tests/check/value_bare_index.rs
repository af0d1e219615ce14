use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[d] = v[d] / sqrt(d as f32));
}

fn main() {}
