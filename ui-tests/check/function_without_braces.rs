use indicial::prelude::*;

indicial::function! { fn half_root(x) { sqrt(x) / 2 } }

pub fn case(a: &Tensor<R1<3>>) {
    tensor!(y[i] = half_root(a[i]));
}

fn main() {}
