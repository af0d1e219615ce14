use indicial::prelude::*;

pub type Sum = <Const<50257> as DimAdd<Const<1>>>::Out;

pub fn case(_: Sum) {}

fn main() {}
