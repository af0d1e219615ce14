use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, w: &Tensor<R1<4>>) {
    tensor!(y[i] = v[i + p] * w[p]);
}

fn main() {}
