use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>) {
    tensor! { for t in 0..3 { h[t] = a[t] } };
}

fn main() {}
