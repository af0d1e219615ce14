use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, wide: &Tensor<R2<2, 3>, f64>) {
    let _ = a - wide;
}

fn main() {}
