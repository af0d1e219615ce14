use indicial::prelude::*;

fn main() {
    Tensor::<R1<6>>::zeros().reshape_infer::<(Dyn<'a'>, Dyn<'b'>)>();
}
