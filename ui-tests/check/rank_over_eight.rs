use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor!(y[] = sum[i](v[i, i, i, i, i, i, i, i, i]));
}

fn main() {}
