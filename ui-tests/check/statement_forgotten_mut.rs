use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor! {
        v[i] = v[i] * 2.0;
        y[i] = v[i]
    };
}

fn main() {}
