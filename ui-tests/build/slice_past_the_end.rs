use indicial::prelude::*;

fn main() {
    Tensor::<R1<3>>::zeros().slice(s![2..5]);
}
