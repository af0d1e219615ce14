use indicial::prelude::*;

pub fn case(ids: &Tensor<R1<3>, i64>, scale: f32) {
    tensor!(y[i] = ids[i] * scale);
}

fn main() {}
