//! The `pretrain` command, on a tiny model. `../pretrain/follow.py` compares it with PyTorch.

use crate::{device, fixture, folder, run};
use indicial::prelude::*;
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

const TINY: &str =
    "--layers=1 --width=16 --heads=2 --length=16 --batch=2 --vocabulary=12 --rate=0.03 --steps=24";

/// What it prints, or else its error.
fn pretrain(folder: &Path, arguments: &str) -> Result<String, String> {
    let key = |word: &str| word.split('=').next().map(String::from);
    let usual = TINY
        .split(' ')
        .filter(|it| arguments.split(' ').all(|own| key(own) != key(it)));
    let output = Command::new(env!("CARGO_BIN_EXE_pretrain"))
        .current_dir(folder)
        .env_remove("INDICIAL_TEST_DEVICE")
        .args(usual.chain(arguments.split(' ')))
        .arg(format!("--device={}", device()))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    match output.status.success() {
        true => Ok(text(output.stdout)),
        false => Err(text(output.stderr)),
    }
}

/// A folder with the same five tokens over and over, in `ids.bin` and `ids.npy`.
fn with_ids() -> TempDir {
    let folder = TempDir::new().unwrap();
    let ids = Tensor::from_fn_of((Dyn::<'_'>(200),), |[n]| (n % 5) as u16);
    let bytes = Vec::from_iter(ids.to_vec().into_iter().flat_map(u16::to_le_bytes));
    fs::write(folder.path().join("ids.bin"), bytes).unwrap();
    ids.cast::<i32>()
        .save_npy(folder.path().join("ids.npy"))
        .unwrap();
    folder
}

pub fn untrained() -> TempDir {
    let folder = with_ids();
    pretrain(folder.path(), "ids.bin --out=. --until=0").unwrap();
    folder
}

fn losses(folder: &Path) -> Vec<f32> {
    Tensor::<(Dyn<'_'>,)>::load_npy(folder.join("loss.npy"))
        .unwrap()
        .to_vec()
}

#[test]
fn it_learns_a_text_and_generate_goes_on_with_it() {
    let folder = folder(&fixture("llama"));
    fs::write(folder.path().join("text"), "a b c d e ".repeat(40)).unwrap();
    let printed = pretrain(folder.path(), "text --tokenizer=. --out=model").unwrap();
    let lines = Vec::from_iter(printed.lines());
    assert!(
        lines.len() == 3
            && lines[2].starts_with("step 24: loss 0.")
            && lines[2].ends_with(" tokens a second"),
        "{printed}"
    );
    let model = folder.path().join("model");
    assert!((losses(&model)[0] - 12f32.ln()).abs() < 0.1);
    let flags = ["c d", "--tokens=4", &format!("--device={}", device())];
    let report = run(env!("CARGO_BIN_EXE_generate"), model, &flags).unwrap();
    assert_eq!(report["greedy_ids"], serde_json::json!([4, 0, 1, 2]));
}

#[test]
fn a_resumed_run_has_the_losses_of_an_unbroken_one() {
    let folder = with_ids();
    for arguments in [
        "ids.bin --out=whole --until=8",
        "ids.npy --out=parts --until=3",
        "ids.npy --out=parts --until=8",
    ] {
        pretrain(folder.path(), arguments).unwrap();
    }
    let [whole, parts] = ["whole", "parts"].map(|it| losses(&folder.path().join(it)));
    assert_eq!((whole.len(), parts.len()), (8, 8));
    let tolerance = if device().is_cpu() { 0.0 } else { 1e-2 };
    assert!(
        whole
            .iter()
            .zip(&parts)
            .all(|(a, b)| (a - b).abs() <= tolerance),
        "{whole:?} {parts:?}"
    );
}

#[test]
fn bad_input_is_named() {
    let folder = untrained();
    fs::write(folder.path().join("odd.bin"), [0; 41]).unwrap();
    Tensor::<R1<40>>::zeros()
        .save_npy(folder.path().join("floats.npy"))
        .unwrap();
    for (arguments, message) in [
        ("odd.bin", "odd.bin has 41 bytes, but each token takes two"),
        (
            "floats.npy",
            "floats.npy holds f32, but token ids are integers",
        ),
        ("missing.bin", "cannot read missing.bin"),
        (
            "ids.bin --vocabulary=4",
            "token 4 is not in the model's vocabulary of 4",
        ),
        (
            "ids.bin --length=200",
            "ids.bin has 200 tokens, but --length 200 needs 201",
        ),
        ("ids.bin --heads=3", "--heads"),
        ("ids.bin --out=. --layers=2", "has a model of --layers 1 "),
    ] {
        let error = pretrain(folder.path(), arguments).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
