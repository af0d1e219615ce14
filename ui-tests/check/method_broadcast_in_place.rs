use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, v: &mut Tensor<R1<3>>) {
    *v += a;
}

fn main() {}
