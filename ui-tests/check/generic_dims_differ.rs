use indicial::prelude::*;

pub fn case<B: Dim, T: Dim>(x: &Tensor<(B,)>, y: &Tensor<(T,)>) {
    tensor!(z[i] = x[i] + y[i]);
}

fn main() {}
