use indicial::prelude::*;

pub fn case(ids: &Tensor<R2<4, 1>, i64>) {
    let _ = ids * 0.5;
}

fn main() {}
