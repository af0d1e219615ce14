use indicial::prelude::*;

fn main() {
    Tensor::<R1<50257>>::zeros().reshape_to(R2::<2, 25000>::default());
}
