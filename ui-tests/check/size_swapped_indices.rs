use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, b: &Tensor<R2<3, 4>>, w: &Tensor<R1<4>>) {
    tensor!(y[i, o] = a[i, k] * b[o, k] + w[o]);
}

fn main() {}
