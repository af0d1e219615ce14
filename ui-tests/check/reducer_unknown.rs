use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[] = maen[i](v[i]));
}

fn main() {}
