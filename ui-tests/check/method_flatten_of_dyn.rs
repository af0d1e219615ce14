use indicial::prelude::*;

pub fn case(rows: &Tensor<(Dyn<'r'>, Const<3>)>) {
    let _ = rows.flatten();
}

fn main() {}
