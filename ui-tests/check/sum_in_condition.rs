use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, v: &Tensor<R1<3>>, mask: &Tensor<R1<3>, bool>) {
    tensor!(y[i] = if mask[k] { a[i, k] * v[k] } else { 0.0 });
}

fn main() {}
