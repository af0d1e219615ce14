use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>, b: &Tensor<R1<4>>) {
    tensor! { for t { g[t] = a[t] * pad(h[t - 1], 0.0); h[t] = g[t] + b[t] } };
}

fn main() {}
