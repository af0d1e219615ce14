//! Prints the compiled bodies of the first random programs, as the macro would.

#[allow(dead_code)]
#[path = "src/lib.rs"]
mod generator;

use indicial_ir::{body, plan::Plan};
use std::{env, fs, path::Path};

const COMPILED_SEEDS: u64 = 400;

fn main() {
    let bodies = |seed| body::bodies(&[Plan::new(generator::Case::new(seed).typed())]) + ",\n";
    let source = format!("&[{}]", (0..COMPILED_SEEDS).map(bodies).collect::<String>());
    fs::write(
        Path::new(&env::var("OUT_DIR").unwrap()).join("bodies.rs"),
        source,
    )
    .unwrap();
    println!("cargo::rerun-if-changed=src");
}
