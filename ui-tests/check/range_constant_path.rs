use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[i < u8::BITS] = x[0 + i]);
}

fn main() {}
