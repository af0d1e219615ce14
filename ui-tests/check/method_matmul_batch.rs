use indicial::prelude::*;

pub fn case(cube: &Tensor<R3<2, 3, 4>>, other: &Tensor<R3<5, 4, 6>>) {
    let _ = cube.matmul(other);
}

fn main() {}
