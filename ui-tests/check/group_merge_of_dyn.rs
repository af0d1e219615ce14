use indicial::prelude::*;

pub fn case(rows: &Tensor<(Dyn<'r'>, Const<3>)>) {
    tensor!(y[(r, k)] = rows[r, k]);
}

fn main() {}
