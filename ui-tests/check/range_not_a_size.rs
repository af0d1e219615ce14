use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>, scale: f32) {
    tensor!(y[i < scale] = x[0 + i]);
}

fn main() {}
