use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, cube: &Tensor<R3<2, 5, 3>>) {
    tensor!(y[.., k] = a[.., k] + cube[.., k]);
}

fn main() {}
