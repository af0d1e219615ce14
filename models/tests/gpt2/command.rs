use crate::tiny::{CONTEXT, Tiny, WORDS};
use serde_json::Value;
use std::{
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::PathBuf,
    process::Command,
    thread,
};
use tempfile::TempDir;

fn generate(model: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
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

fn report(command: &mut Command) -> Value {
    serde_json::from_str(&output(command.arg("--json"))).unwrap()
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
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
    fs::write(&config, r#"{ "n_embd": 1024, "n_head": 16 }"#).unwrap();
    assert_refused(
        &mut command,
        "`n_embd` is 1024, not 768; `n_head` is 16, not 12",
    );
    fs::write(&config, r#"{ "n_embd": 7"#).unwrap();
    assert_refused(&mut command, "config.json: EOF");
}

/// Serves a folder as the model `test/tiny`. The first download of the weights breaks off halfway.
fn serve(folder: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let mut has_broken = false;
        for mut stream in listener.incoming().flatten() {
            let request: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            let name = request[0]
                .split(' ')
                .nth(1)
                .and_then(|path| path.strip_prefix("/test/tiny/resolve/main/"));
            let (status, body) = name.map_or((404, vec![]), |name| {
                (200, fs::read(folder.join(name)).unwrap())
            });
            let breaks =
                name == Some("model.safetensors") && !std::mem::replace(&mut has_broken, true);
            write!(
                stream,
                "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            )
            .unwrap();
            stream
                .write_all(&body[..body.len() >> u8::from(breaks)])
                .unwrap();
        }
    });
    endpoint
}

#[test]
fn a_broken_download_is_not_kept_and_a_whole_one_is() {
    let (tiny, home) = (Tiny::new(), TempDir::new().unwrap());
    let endpoint = serve(tiny.path().into());
    let from_hub = |model| {
        let mut command = generate(model, &["a b", "--tokens", "2"]);
        command
            .env("HF_HOME", home.path())
            .env("HF_ENDPOINT", &endpoint)
            .env("NO_PROXY", "127.0.0.1")
            .env_remove("HF_TOKEN");
        command
    };
    let expected = report(&mut generate(tiny.path(), &["a b", "--tokens", "2"]));
    assert_refused(&mut from_hub("test/other"), "no such model");
    assert_refused(
        &mut from_hub("test/tiny"),
        "model.safetensors cannot be downloaded",
    );
    assert_eq!(report(&mut from_hub("test/tiny")), expected);
    drop(tiny);
    assert_eq!(report(&mut from_hub("test/tiny")), expected);
}

#[test]
#[ignore = "downloads 1.2 GB of weights"]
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
