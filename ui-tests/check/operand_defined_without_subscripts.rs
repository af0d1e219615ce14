use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    tensor! {
        mu[] = mean[i](v[i]);
        y[i] = v[i] - mu
    };
}

fn main() {}
