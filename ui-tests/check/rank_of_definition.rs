use indicial::prelude::*;

pub fn case(m: &Tensor<R2<3, 3>>, v: &Tensor<R1<3>>) {
    tensor! {
        t[i] = v[i];
        y[i, j] = t[i, j] + m[i, j]
    };
}

fn main() {}
