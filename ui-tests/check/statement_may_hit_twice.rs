use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, x: &mut Tensor<R1<10>>, ids: &Tensor<R1<3>, i64>) {
    tensor!(mut x[ids[i]] = v[i]);
}

fn main() {}
