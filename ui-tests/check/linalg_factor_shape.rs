use indicial::prelude::*;

pub fn case(a: &Tensor<R2<5, 3>>) {
    let _: Tensor<R2<5, 5>> = a.qr().unwrap().0;
}

fn main() {}
