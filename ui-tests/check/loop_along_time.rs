use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>) {
    tensor! { for t { h[t] = cumsum[t](a[t]) } };
}

fn main() {}
