use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, rows: &Tensor<(Dyn<'r'>, Const<3>)>) {
    let _ = (rows, a).concat::<0>();
}

fn main() {}
