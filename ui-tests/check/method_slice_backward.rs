use indicial::prelude::*;

pub fn case(v: &Tensor<R1<3>>) {
    let _ = v.slice(s![2..1]);
}

fn main() {}
