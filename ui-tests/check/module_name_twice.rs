use indicial::prelude::*;

#[derive(Module)]
pub struct Model {
    pub w: Tensor<R1<3>>,
    #[module(rename = "w")]
    pub v: Tensor<R1<3>>,
}

fn main() {}
