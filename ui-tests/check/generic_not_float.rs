use indicial::prelude::*;

pub fn case<E: Numeric>(x: &Tensor<R1<3>, E>) {
    tensor!(y[i] = exp(x[i]));
}

fn main() {}
