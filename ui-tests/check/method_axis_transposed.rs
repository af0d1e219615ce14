use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.transpose::<0, 2>();
}

fn main() {}
