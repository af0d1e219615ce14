use indicial::prelude::*;

pub fn case(line: &Tensor<(Dyn<'n'>,)>) {
    tensor!(y[h < 2, d] = line[(h, d)]);
}

fn main() {}
