use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, b: &Tensor<R1<2>>) {
    _ = a.solve(b);
}

fn main() {}
