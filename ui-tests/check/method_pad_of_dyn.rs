use indicial::prelude::*;

pub fn case(rows: &Tensor<(Dyn<'r'>, Const<3>)>) {
    let _ = rows.pad::<0, 1, 1>(0.0);
}

fn main() {}
