use indicial::prelude::*;

#[derive(Module)]
pub struct Model {
    #[module(frozen)]
    pub w: Tensor<R1<3>>,
}

fn main() {}
