use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.sum::<2>();
}

fn main() {}
