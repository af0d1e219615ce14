use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>) {
    tensor! { for t { h[t] = a[t] + pad(h[t - 1, 0], 0.0) } };
}

fn main() {}
