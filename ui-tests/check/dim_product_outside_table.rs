use indicial::prelude::*;

pub fn case(_: <Const<784> as DimMul<Const<513>>>::Out) {}

fn main() {}
