use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>, n: usize) {
    tensor!(y[i] = x[i + {n}]);
}

fn main() {}
