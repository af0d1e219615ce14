//! `finetune` and `generate --adapter` against PyTorch with PEFT. `finetune.py` writes what those compute.

use crate::{assert_close, device, folder, parsed, run};
use indicial::prelude::*;
use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

const GENERATE: &str = env!("CARGO_BIN_EXE_generate");

struct Case {
    fixture: Value,
    model: PathBuf,
    text: PathBuf,
    /// The commands run in it.
    folder: TempDir,
}

fn fixture(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("finetune.json")).unwrap()[name].take()
}

impl Case {
    fn tiny() -> Self {
        let fixture = fixture("tiny");
        let folder = folder(&fixture);
        let text = folder.path().join("text");
        fs::write(&text, fixture["text"].as_str().unwrap()).unwrap();
        Self {
            fixture,
            model: ".".into(),
            text,
            folder,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The losses of a run with the fixture's options but for `changes`, or else its error.
    fn finetune(&self, out: &str, changes: &[&str]) -> Result<Vec<f32>, String> {
        let key = |option: &str| option.split('=').next().map(String::from);
        let mut options: Vec<String> = parsed(&self.fixture["arguments"]);
        options.retain(|option| changes.iter().all(|change| key(change) != key(option)));
        let output = Command::new(env!("CARGO_BIN_EXE_finetune"))
            .current_dir(&self.folder)
            .args([&self.text, Path::new("--model"), &self.model])
            .args(["--out", out, "--device", &device().to_string()])
            .args(options)
            .args(changes)
            .output()
            .unwrap();
        if !output.status.success() {
            assert_eq!(output.status.code(), Some(1), "{output:?}");
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let losses = Tensor::<(Dyn<'s'>,)>::load_npy(self.path(out).join("loss.npy"));
        Ok(losses.unwrap().to_vec())
    }

    /// It leaves `generate` to find the model, from another working directory.
    fn assert_matches_pytorch(&self) {
        let losses = self.finetune("out", &[]).unwrap();
        assert_close(&losses, &self.fixture["losses"], 1e-4);
        let output = Command::new(GENERATE)
            .args([
                "--json",
                "--tokens=1",
                "--device",
                &device().to_string(),
                "--adapter",
            ])
            .arg(self.path("out"))
            .arg(self.fixture["prompt"].as_str().unwrap())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["top5_ids"], self.fixture["top5_ids"]);
        // The loss does not see an offset of all logits, so rounding moves that freely.
        let margins = |report: &Value| {
            let logits: Vec<f32> = parsed(&report["top5_logits"]);
            Vec::from_iter(logits.iter().map(|logit| logits[0] - logit))
        };
        assert_close(&margins(&report), &margins(&self.fixture).into(), 2e-3);
    }
}

#[test]
fn training_and_its_result_match_pytorch() {
    let case = Case::tiny();
    case.assert_matches_pytorch();
    let chart = fs::read_to_string(case.path("out/loss.svg")).unwrap();
    let is_curve = |line: &str| line.contains("#0000FF") && line.matches(',').count() == 6;
    assert!(chart.lines().any(is_curve), "{chart}");

    let losses = case.finetune("other", &["--recompute", "--batch=4", "--accumulate=1"]);
    assert_close(&losses.unwrap(), &case.fixture["losses"], 1e-4);
}

#[test]
fn a_resumed_run_in_bf16_gives_the_same_bits() {
    let case = Case::tiny();
    let straight = case.finetune("straight", &["--bf16"]).unwrap();
    assert_close(&straight, &case.fixture["losses"], 0.05);

    case.finetune("resumed", &["--bf16", "--steps=3"]).unwrap();
    // As if it had been stopped between saving the losses and saving the checkpoint.
    fs::copy(
        case.path("straight/loss.npy"),
        case.path("resumed/loss.npy"),
    )
    .unwrap();
    assert_eq!(case.finetune("resumed", &["--bf16"]).unwrap(), straight);
    let checkpoint = |out| fs::read(case.path(out).join("checkpoint.safetensors")).unwrap();
    assert!(checkpoint("straight") == checkpoint("resumed"));
}

#[test]
fn bad_input_is_explained() {
    let case = Case::tiny();
    let refused = |out, changes: &[&str], cause: &str| {
        let message = case.finetune(out, changes).unwrap_err();
        assert!(message.contains(cause), "{message}");
    };
    case.finetune("out", &["--steps=0"]).unwrap();
    refused("out", &["--rank=3"], "out has adapters of rank 2 for");
    refused(
        "out",
        &["--length=17"],
        "--length is 17, but the model's context is 16",
    );
    refused("out", &["--rate=NaN"], "--rate is NaN");
    refused("wild", &["--rate=1e30"], "lower --rate");
    refused("text", &[], "cannot write to text");
    fs::write(&case.text, "a b c d e f").unwrap();
    refused("out", &[], "has 6 tokens, but --length 6 needs 7");
    fs::write(&case.text, b"\xff\xfe").unwrap();
    refused("out", &[], "valid UTF-8");

    let mut config = case.fixture["config"].clone();
    config["n_layer"] = 1.into();
    fs::write(case.path("config.json"), config.to_string()).unwrap();
    for (adapter, cause) in [
        ("out", "h.1.mlp.c_fc.lora_A.weight` is unexpected"),
        ("absent", "adapter_config.json"),
    ] {
        let adapter = format!("--adapter={}", case.path(adapter).display());
        let message = run(GENERATE, &case.folder, &["a", &adapter]).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
#[ignore = "downloads 550 MB of weights"]
fn gpt2_trains_as_in_pytorch() {
    let case = Case {
        fixture: fixture("pretrained"),
        model: "openai-community/gpt2".into(),
        text: concat!(env!("CARGO_MANIFEST_DIR"), "/../LICENSE-APACHE").into(),
        folder: TempDir::new().unwrap(),
    };
    case.assert_matches_pytorch();
}
