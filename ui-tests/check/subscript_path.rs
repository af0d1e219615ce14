use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>, pair: &(Tensor<R1<3>>, usize)) {
    tensor!(y[i < 3] = x[pair.1 + i]);
}

fn main() {}
