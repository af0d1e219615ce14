use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, x: &mut Tensor<R1<10>>) {
    tensor!(mut x[2 + i < 3] = v[i]);
}

fn main() {}
