use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, b: &Tensor<R2<4, 5>>) -> f32 {
    let c = tensor!(c[i, j] = a[i, k] * b[k, j]);
    tensor!(total[] = sum[i, j](c[i, j])).item()
}

fn main() {}
