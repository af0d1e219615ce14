use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>, line: &Tensor<(Dyn<'n'>,)>) {
    tensor!(y[i] = line[i + p] * v[p]);
}

fn main() {}
