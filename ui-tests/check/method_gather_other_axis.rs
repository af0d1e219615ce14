use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, ids: &Tensor<R2<4, 1>, i64>) {
    let _ = a.gather::<1, _>(ids);
}

fn main() {}
