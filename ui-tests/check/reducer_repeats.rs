use indicial::prelude::*;

pub fn case(m: &Tensor<R2<3, 3>>) {
    tensor!(y[] = sum[i, i](m[i, i]));
}

fn main() {}
