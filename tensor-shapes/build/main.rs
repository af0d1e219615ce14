//! Writes the impls that are too many to list by hand.

mod ranks;
mod table;

use std::{env, fs, path::PathBuf};

const QUIET: &str = "#[diagnostic::do_not_recommend]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build");
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(folder.join("table.rs"), table::impls()?)?;
    fs::write(folder.join("ranks.rs"), ranks::impls())?;
    Ok(())
}
