use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>) {
    let _ = a.broadcast_to(R2::<2, 4>::default());
}

fn main() {}
