use indicial::prelude::*;

pub fn case(_: <Const<10> as DimDiv<Const<3>>>::Out) {}

fn main() {}
