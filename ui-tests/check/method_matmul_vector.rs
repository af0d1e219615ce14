use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, v: &Tensor<R1<3>>) {
    let _ = v.matmul(a);
}

fn main() {}
