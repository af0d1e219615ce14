use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>, n: usize) {
    tensor!(y[i < n - 1] = x[0 + i]);
}

fn main() {}
