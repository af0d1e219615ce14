use indicial::prelude::*;

fn last(x: &Tensor<R1<50257>>) -> f32 {
    tensor!(y[] = x[50257]).item()
}

fn main() {
    last(&Tensor::zeros());
}
