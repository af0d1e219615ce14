use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.sum_axes::<(Ax<1>, Ax<-1>)>();
}

fn main() {}
