use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, r8: &Tensor<R8<1, 1, 1, 1, 1, 1, 1, 1>>) {
    tensor!(y[.., i] = r8[..] * v[i]);
}

fn main() {}
