use indicial::prelude::*;

pub fn case(first: &nn::Linear<Const<4>, Const<8>>, second: &nn::Linear<Const<6>, Const<2>>, x: &Tensor<R2<3, 4>>) {
    second.forward(&first.forward(x));
}

fn main() {}
