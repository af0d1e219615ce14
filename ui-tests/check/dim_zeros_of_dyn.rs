use indicial::prelude::*;

pub fn case() {
    Tensor::<(Dyn<'n'>,)>::zeros();
}

fn main() {}
