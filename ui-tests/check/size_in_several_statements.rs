use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, w: &Tensor<R1<4>>) {
    tensor! {
        mu[r] = mean[k](a[r, k] * w[k]);
        y[r, k] = (a[r, k] - mu[r]) * w[k]
    };
}

fn main() {}
