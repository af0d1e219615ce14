use indicial::prelude::*;

pub fn case(a: &Tensor<R2<3, 3>>, b: &Tensor<R2<2, 4>>) {
    _ = a.solve(b);
}

fn main() {}
