use indicial::prelude::*;

pub fn case(mask: &Tensor<R1<3>, bool>) {
    tensor!(y[] = sum[i](mask[i]));
}

fn main() {}
