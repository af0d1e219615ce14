use indicial::prelude::*;

pub fn case(cube: &Tensor<R3<2, 3, 4>>) {
    let _ = cube.permute::<0, 1, 3>();
}

fn main() {}
