use indicial::prelude::*;

pub fn case(norm: &nn::LayerNorm<Const<4>>, x: &Tensor<R2<3, 5>>) {
    norm.forward(x);
}

fn main() {}
