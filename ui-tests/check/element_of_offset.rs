use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>, scale: f32) {
    tensor!(y[i < 3] = x[{scale} + i]);
}

fn main() {}
