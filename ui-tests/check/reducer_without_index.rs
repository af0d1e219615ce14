use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[] = sum(v[i]));
}

fn main() {}
