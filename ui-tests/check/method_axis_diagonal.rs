use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.diagonal::<0, 1>();
}

fn main() {}
