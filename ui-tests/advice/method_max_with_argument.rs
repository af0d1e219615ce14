use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    let _ = v.max(0);
}

fn main() {}
