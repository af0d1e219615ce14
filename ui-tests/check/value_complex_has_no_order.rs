use indicial::prelude::*;

pub fn case(z: &Tensor<R1<3>, indicial::Complex<f32>>) {
    tensor!(y[i] = relu(z[i]));
}

fn main() {}
