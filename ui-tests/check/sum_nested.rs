use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, b: &Tensor<R2<3, 4>>) {
    tensor!(y[t, f] = swish(a[t, k] * b[k, f]) * (a[t, k] * b[k, f]));
}

fn main() {}
