use indicial::prelude::*;

pub fn case(v: &mut Tensor<R1<3>>, wide: &Tensor<R1<3>, f64>) {
    tensor!(mut v[i] = wide[i]);
}

fn main() {}
