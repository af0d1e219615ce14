use indicial::prelude::*;

pub fn case(a: &Tensor<R3<5, 2, 3>>) {
    _ = a.cholesky();
}

fn main() {}
