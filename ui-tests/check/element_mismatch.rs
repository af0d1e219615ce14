use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, wide: &Tensor<R1<3>, f64>) {
    tensor!(y[i] = v[i] + wide[i] * wide[i]);
}

fn main() {}
