use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.mean_axes::<(Ax<0>, Ax<2>)>();
}

fn main() {}
