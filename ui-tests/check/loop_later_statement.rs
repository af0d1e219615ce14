use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>) {
    tensor! { for t { g[t] = a[t] + h[t]; h[t] = g[t] } };
}

fn main() {}
