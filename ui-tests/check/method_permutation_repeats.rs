use indicial::prelude::*;

pub fn case(cube: &Tensor<R3<2, 3, 4>>) {
    let _ = cube.permute::<0, 2, 2>();
}

fn main() {}
