use indicial::prelude::*;

pub fn case(a: &mut Tensor<R2<2, 3>>, v: &Tensor<R1<3>>) {
    tensor!(mut a[pos, k] = v[k]);
}

fn main() {}
