use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[] = v[3]);
}

fn main() {}
