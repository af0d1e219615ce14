use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.reshape::<R1<7>>();
}

fn main() {}
