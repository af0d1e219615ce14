use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, pair: &(Tensor<R1<3>>, usize)) {
    tensor!(pair.0[i] = v[i]);
}

fn main() {}
