use indicial::prelude::*;

pub fn case(rows: &Tensor<(Dyn<'r'>, Const<3>)>, other: &Tensor<(Dyn<'s'>, Const<3>)>) {
    tensor!(y[r, k] = rows[r, k] + other[r, k]);
}

fn main() {}
