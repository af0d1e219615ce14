use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, b: &Tensor<R2<2, 4>>) {
    let _ = a + b;
}

fn main() {}
