use indicial::prelude::*;

pub fn case(mask: &mut Tensor<R1<3>, bool>) {
    tensor!(mut mask[i] += mask[i]);
}

fn main() {}
