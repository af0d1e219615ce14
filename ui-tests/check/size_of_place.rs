use indicial::prelude::*;

pub fn case(v: &mut Tensor<R1<3>>, w: &Tensor<R1<4>>) {
    tensor!(mut v[i] = w[i]);
}

fn main() {}
