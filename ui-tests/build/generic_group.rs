use indicial::prelude::*;

fn split<const N: usize>(x: &Tensor<R1<N>>) -> Tensor<R2<3, 4>> {
    tensor!(y[h < 3, d < 4] = x[(h, d)])
}

fn main() {
    split(&Tensor::<R1<10>>::zeros());
}
