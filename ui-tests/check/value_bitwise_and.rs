use indicial::prelude::*;

pub fn case(mask: &Tensor<R1<3>, bool>) {
    tensor!(y[i] = mask[i] & mask[i]);
}

fn main() {}
