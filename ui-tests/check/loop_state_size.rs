use indicial::prelude::*;

pub fn case(x: &Tensor<R2<9, 3>>, u: &Tensor<R2<4, 3>>) {
    tensor! { for t { h[t, j] = x[t, j] + pad(h[t - 1, k], 0.0) * u[k, j] } };
}

fn main() {}
