use indicial::prelude::*;

pub fn case(x: &Tensor<R1<10>>) {
    tensor!(y[] = x[1.5]);
}

fn main() {}
