use indicial::prelude::*;

pub fn case<S: Shape>(x: &Tensor<S>) {
    tensor!(y[..] = sum[k](x[.., k]));
}

fn main() {}
