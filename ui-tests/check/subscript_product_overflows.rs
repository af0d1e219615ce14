use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[] = x[4000000000 * 4000000000]);
}

fn main() {}
