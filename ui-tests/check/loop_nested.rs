use indicial::prelude::*;

pub fn case(a: &Tensor<R1<3>>) {
    tensor! { for t { for u { h[t, u] = a[t] } } };
}

fn main() {}
