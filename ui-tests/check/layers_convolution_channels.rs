use indicial::prelude::*;

pub fn case(conv: &nn::Conv2d<Const<3>, Const<8>>, x: &Tensor<R4<1, 4, 5, 5>>) {
    conv.forward(x);
}

fn main() {}
