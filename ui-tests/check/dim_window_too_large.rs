use indicial::prelude::*;

pub fn case(_: <Const<3> as DimWindow<7, 1, 0>>::Out) {}

fn main() {}
