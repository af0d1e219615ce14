use indicial::prelude::*;

pub fn case(a: &mut Tensor<R1<3>>) {
    tensor! { for t { mut a[t] = 1.0 } };
}

fn main() {}
