use indicial::prelude::*;

pub fn case(a: &Tensor<R2<2, 3>>, rows: &Tensor<(Dyn<'r'>, Const<3>)>) {
    tensor!(y[r, k] = rows[r, k] + a[r, k]);
}

fn main() {}
