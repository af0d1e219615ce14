//! Prints the compiled bodies of the first random programs, as the macro would.

#[allow(dead_code)]
#[path = "src/lib.rs"]
mod generator;

use indicial_ir::{DType, body, plan::Plan};
use std::{env, fs, path::Path};

const COMPILED_SEEDS: u64 = 400;

fn main() {
    let bodies = |seed| {
        let plan = Plan::new(generator::Case::new(seed).typed());
        let real = if plan.dtypes.contains(&DType::F64) {
            "f64"
        } else {
            "f32"
        };
        let list = body::bodies(&[plan]).unwrap_or("&[]".into());
        format!(
            "|| {{ type {} = {real}; const {{ {list} }} }},\n",
            body::REAL
        )
    };
    let source = format!("&[{}]", (0..COMPILED_SEEDS).map(bodies).collect::<String>());
    fs::write(
        Path::new(&env::var("OUT_DIR").unwrap()).join("bodies.rs"),
        source,
    )
    .unwrap();
    println!("cargo::rerun-if-changed=src");
}
