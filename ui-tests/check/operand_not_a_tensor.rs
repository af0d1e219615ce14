use indicial::prelude::*;

pub fn case(scale: f32) {
    tensor!(y[i] = scale[i]);
}

fn main() {}
