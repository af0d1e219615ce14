use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>) {
    tensor! { for t { h[t] = a[t]; } mut h[t] += 1.0; h };
}

fn main() {}
