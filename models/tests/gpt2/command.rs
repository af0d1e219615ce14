use crate::tiny::{CONTEXT, Tiny, WORDS};
use serde_json::Value;
use std::{ffi::OsStr, fs, process::Command};

pub fn generate(model: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_generate"));
    command.arg("--model").arg(model).args(arguments);
    command
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn report(command: &mut Command) -> Value {
    serde_json::from_str(&output(command.arg("--json"))).unwrap()
}

#[track_caller]
pub fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && output.stdout.is_empty() && message.contains(cause),
        "{message}"
    );
}

#[test]
fn text_and_json_agree_and_a_seed_repeats() {
    let tiny = Tiny::new();
    let run = |more: &[&str]| generate(tiny.path(), &[&["--tokens", "12", "c a b"], more].concat());
    let greedy = report(&mut run(&[]));
    assert_eq!(greedy["prompt_ids"], serde_json::json!([2, 0, 1]));
    assert_eq!(greedy["greedy_ids"][0], greedy["top5_ids"][0]);
    let words: Vec<_> = greedy["greedy_ids"]
        .as_array()
        .unwrap()
        .iter()
        .map(|id| WORDS[id.as_u64().unwrap() as usize])
        .collect();
    assert_eq!(
        (words.len(), greedy["continuation"].as_str().unwrap()),
        (12, &words.join(" ")[..])
    );
    assert_eq!(output(&mut run(&[])), format!("c a b{}\n", words.join(" ")));

    assert_eq!(
        report(&mut run(&["--top-k", "1", "--temperature", "9"])),
        greedy
    );
    assert_eq!(
        report(&mut run(&["--top-p", "1e-9", "--temperature", "9"])),
        greedy
    );
    assert_refused(
        &mut run(&["--top-p", "0"]),
        "--top-p is 0, but must be above 0",
    );
    let drawn = |seed| report(&mut run(&["--temperature", "9", "--seed", seed]));
    assert!(drawn("1") == drawn("1") && drawn("1") != drawn("2"));
}

#[test]
fn bad_prompts_and_options_are_explained() {
    let tiny = Tiny::new();
    let (full, beyond) = ("a ".repeat(CONTEXT), "a ".repeat(CONTEXT + 1));
    assert_refused(&mut generate(tiny.path(), &[""]), "the prompt is empty");
    assert_refused(
        &mut generate(tiny.path(), &[" "]),
        "the prompt has no tokens",
    );
    assert_refused(
        &mut generate(tiny.path(), &[&beyond]),
        "has 301 tokens, but the model's context is 300",
    );
    assert_refused(
        &mut generate(tiny.path(), &[&full]),
        "use --tokens 1 or fewer",
    );
    assert_refused(
        &mut generate(tiny.path(), &["a", "--temperature", "-1"]),
        "must be 0 or more",
    );
    assert_refused(
        &mut generate(tiny.path().join("absent"), &["a"]),
        "neither a folder nor a model name",
    );
    assert_eq!(
        report(&mut generate(tiny.path(), &[&full, "--tokens", "1"]))["greedy_ids"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn bad_files_are_explained() {
    let mut tiny = Tiny::new();
    let (weights, config) = (
        tiny.path().join("model.safetensors"),
        tiny.path().join("config.json"),
    );
    let mut command = generate(tiny.path(), &["a"]);
    tiny.weights
        .get_mut("h.0.mlp.c_fc.weight")
        .unwrap()
        .0
        .reverse();
    tiny.save_weights();
    assert_refused(
        &mut command,
        "`h.0.mlp.c_fc.weight` has shape [3072, 768], expected [768, 3072]",
    );
    fs::File::options()
        .write(true)
        .open(&weights)
        .unwrap()
        .set_len(1_000_000)
        .unwrap();
    assert_refused(&mut command, "model.safetensors is cut short");
    fs::remove_file(&weights).unwrap();
    assert_refused(&mut command, "model.safetensors is missing");
    fs::write(&config, r#"{ "n_embd": 1000, "n_head": 16 }"#).unwrap();
    assert_refused(
        &mut command,
        "`n_embd` is 1000, which is not a positive multiple of `n_head`, 16",
    );
    fs::write(&config, r#"{ "n_embd": 7"#).unwrap();
    assert_refused(&mut command, "config.json: EOF");
}

#[test]
#[ignore = "downloads 2.2 GB of weights"]
fn pretrained_models_match_transformers() {
    for line in include_str!("reference.jsonl").lines() {
        let expected: Value = serde_json::from_str(line).unwrap();
        let [model, prompt] = ["model", "prompt"].map(|key| expected[key].as_str().unwrap());
        let found = report(&mut generate(model, &["--tokens", "32", prompt]));
        for key in ["prompt_ids", "top5_ids", "greedy_ids", "continuation"] {
            assert_eq!(found[key], expected[key], "{key} of {model}");
        }
        for rank in 0..5 {
            let [found, expected] =
                [&found, &expected].map(|it| it["top5_logits"][rank].as_f64().unwrap());
            assert!(
                (found - expected).abs() <= 2e-3,
                "{model}: {found}, expected {expected}"
            );
        }
    }
}
