use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, c: &Tensor<R2<4, 3>>) {
    let _ = (a, c).concat_as::<1, Const<6>>();
}

fn main() {}
