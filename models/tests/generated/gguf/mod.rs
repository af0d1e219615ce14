//! Models in GGUF files against llama.cpp, whose results `write.py` records, and chats with them.

use crate::{assert_close, device, parsed, run};
use indicial::Gguf;
use indicial_models::{
    decoder::Decoder,
    llama::Llama,
    speller::{Progress, Speller},
    vocabulary,
};
use serde_json::Value;
use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

const GENERATE: &str = env!("CARGO_BIN_EXE_generate");

fn path(name: &str) -> PathBuf {
    format!(
        "{}/tests/generated/gguf/{name}.gguf",
        env!("CARGO_MANIFEST_DIR")
    )
    .into()
}

#[test]
fn tokens_and_logits_match_llama_cpp() {
    let fixture: Value = serde_json::from_str(include_str!("expected.json")).unwrap();
    let texts = parsed::<Vec<String>>(&fixture["texts"]);
    for (name, expected) in fixture["models"].as_object().unwrap() {
        let (file, ids) = (
            Gguf::open(path(name)).unwrap(),
            parsed::<Vec<Vec<u32>>>(&expected["ids"]),
        );
        let tokenizer = vocabulary::tokenizer(&file).unwrap();
        for (text, ids) in texts.iter().zip(&ids) {
            assert_eq!(
                tokenizer.encode(&text[..], true).unwrap().get_ids(),
                ids,
                "{name}: {text}"
            );
        }
        assert_eq!(tokenizer.decode(&ids[1], true).unwrap(), texts[1]);
        let (speller, mut progress) = (Speller::new(&tokenizer, 340), Progress::default());
        let pieces = (1..=ids[1].len())
            .map(|len| speller.next_piece(&ids[1][..len], &mut progress).unwrap());
        assert_eq!(String::from_iter(pieces), texts[1]);
        assert_eq!(
            speller.text(&ids[2]).unwrap(),
            tokenizer.decode(&ids[2], true).unwrap()
        );
        let [before, first] = ["or", " the"].map(|it| {
            *tokenizer
                .encode(it, false)
                .unwrap()
                .get_ids()
                .last()
                .unwrap()
        });
        assert_eq!(
            speller.loses_space(before, first).unwrap(),
            name == "llama2"
        );

        let model = Llama::from_gguf(&file, &device()).unwrap();
        let (mut cache, (last, before)) = (model.cache(128), ids[0].split_last().unwrap());
        model.forward(before, &mut cache).unwrap();
        let logits = model.forward(&[*last], &mut cache).unwrap().to_vec();
        assert_close(
            &Vec::from_iter(logits.iter().copied().step_by(10)),
            &expected["logits"],
            5e-4,
        );
        assert_eq!(
            model.limits().ends,
            [1, tokenizer.token_to_id("<|im_end|>").unwrap()]
        );

        let report = run(GENERATE, path(name), &["--tokens=1", &texts[0]]).unwrap();
        assert_eq!(
            report["greedy_ids"][0],
            indicial_models::sampling::top(&logits, 1)[0]
        );
    }
}

#[test]
fn what_a_file_cannot_do_is_refused_by_name() {
    let (whole, folder) = (
        fs::read(path("llama2")).unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let changed = folder.path().join("changed.gguf");
    assert!(
        run(GENERATE, &changed, &["a"])
            .unwrap_err()
            .contains("changed.gguf is missing")
    );
    for (old, new, cause) in [
        ("llama", "gemma", r#"`general.architecture` is "gemma""#),
        ("linear", "dyna\0c", "`llama.rope.scaling.type` is"),
        (
            "rope.freq_base",
            "rope.freq_best",
            "`llama.rope.freq_best` is 300.0",
        ),
        (
            "llama.block_count",
            "other.block_count",
            "`llama.block_count` is missing",
        ),
        (
            "ffn_norm",
            "ffn_worm",
            "tensor `blk.0.ffn_worm.weight` belongs to a variant",
        ),
        (
            "ggml.scores",
            "ggml.snores",
            "`tokenizer.ggml.scores` is missing",
        ),
        ("chat_template", "chat_tempests", "has no chat template"),
    ] {
        let at = whole
            .windows(old.len())
            .position(|it| it == old.as_bytes())
            .unwrap();
        fs::write(
            &changed,
            [&whole[..at], new.as_bytes(), &whole[at + new.len()..]].concat(),
        )
        .unwrap();
        let message = run(GENERATE, &changed, &["--chat", "a"]).unwrap_err();
        assert!(
            message.contains(cause) && message.contains("changed.gguf"),
            "{message}"
        );
    }
}

/// The report of each reply, and the warnings.
fn chat(arguments: &[&str], input: &str) -> (Vec<Value>, String) {
    let mut command = Command::new(GENERATE);
    command
        .args(["--chat", "--json", "--tokens=4", "--model"])
        .arg(path("smollm"))
        .args(arguments);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let [reports, warnings] =
        [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{warnings}");
    (
        reports
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect(),
        warnings,
    )
}

#[test]
fn a_chat_keeps_the_conversation() {
    let (reports, _) = chat(&["--system=be", "first"], "\r\nsecond\r\nthird");
    assert_eq!(reports.len(), 3);
    // Each reply is what a new run makes of the whole text so far.
    let mut text = "<s>be<|im_end|>".to_string();
    for (report, message) in reports.iter().zip(["first", "second", "third"]) {
        text += &format!("{message}<|im_end|>");
        let afresh = run(GENERATE, path("smollm"), &["--tokens=4", &text]).unwrap();
        assert_eq!(
            (&report["prompt_ids"], &report["greedy_ids"]),
            (&afresh["prompt_ids"], &afresh["greedy_ids"])
        );
        assert_close(
            &parsed::<Vec<f32>>(&report["top5_logits"]),
            &afresh["top5_logits"],
            1e-4,
        );
        text += &format!("{}<|im_end|>", report["continuation"].as_str().unwrap());
    }
}

#[test]
fn a_full_context_loses_the_oldest_turns_but_not_the_system_message() {
    let (reports, warnings) = chat(&["--system=be"], &"xyzzy xyzzy xyzzy xyzzy\n".repeat(6));
    let prompts = Vec::from_iter(
        reports
            .iter()
            .map(|it| parsed::<Vec<u32>>(&it["prompt_ids"])),
    );
    assert!(
        prompts.len() == 6
            && prompts
                .iter()
                .all(|it| it.len() <= 124 && it.starts_with(&prompts[0]))
    );
    assert!(
        prompts[5].len() > 2 * prompts[0].len() && warnings.contains("forgets the oldest turn")
    );
}
