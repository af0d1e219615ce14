//! Llama, BERT and ResNet against transformers and timm. `fixtures.py` writes what those compute.

mod finetune;
mod gguf;
mod pretrain;
mod variants;

use indicial::prelude::*;
use indicial_models::{
    bert::Bert, decoder::Decoder, gpt2::Gpt2, hub::Source, llama::Llama, replay::Feeder,
    resnet::ResNet,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;

const PICTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/generated/picture.png");

fn fixture(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("fixtures.json")).unwrap()[name].take()
}

fn parsed<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

fn wave(len: usize, seed: usize) -> Tensor<(Dyn<'_'>,)> {
    tensor!(
        y[n < len] = ((index(n) * index(n) % 10007 * 31 + index(n) * 7919 + seed * 104729) % 10007)
            as f32
            / 10007.0
            - 0.5
    )
}

/// The folder of a model with the fixture's configuration and weights.
fn folder(fixture: &Value) -> TempDir {
    let (folder, weights) = (
        TempDir::new().unwrap(),
        parsed::<Vec<(String, Vec<usize>, String, f32, f32)>>(&fixture["weights"]),
    );
    let made =
        weights
            .into_iter()
            .enumerate()
            .map(|(seed, (name, sizes, dtype, scale, offset))| {
                let values = AnyTensor::from(wave(sizes.iter().product(), seed) * scale + offset);
                (
                    name,
                    values.reshape(&sizes).unwrap().cast(dtype.parse().unwrap()),
                )
            });
    Safetensors::save(
        folder.path().join("model.safetensors"),
        &made.collect::<Vec<_>>(),
        &[],
    )
    .unwrap();
    fs::write(
        folder.path().join("config.json"),
        fixture["config"].to_string(),
    )
    .unwrap();
    let vocab: serde_json::Map<_, _> = ('a'..='l')
        .zip(0..)
        .map(|(word, id)| (word.into(), id.into()))
        .collect();
    let model = json!({ "type": "WordLevel", "vocab": vocab, "unk_token": "a" });
    let tokenizer = json!({ "version": "1.0", "added_tokens": [], "pre_tokenizer": { "type": "Whitespace" }, "model": model });
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
    folder
}

/// Where a call with no operand puts its result: the GPU, when the tests are told to use it.
fn device() -> Device {
    wave(1, 0).device()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &Value, tolerance: f32) {
    let expected: Vec<f32> = parsed(expected);
    let worst = found
        .iter()
        .zip(&expected)
        .map(|(a, b)| (a - b).abs())
        .max_by(f32::total_cmp)
        .unwrap();
    assert!(
        found.len() == expected.len() && worst <= tolerance,
        "off by {worst}"
    );
}

/// What a command prints as JSON, or else its error.
fn run(program: &str, model: impl AsRef<Path>, arguments: &[&str]) -> Result<Value, String> {
    let output = Command::new(program)
        .arg("--json")
        .arg("--model")
        .arg(model.as_ref())
        .args(arguments)
        .output()
        .unwrap();
    if output.status.success() {
        Ok(serde_json::from_slice(&output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

/// On a GPU, single tokens replay a captured step, which must also survive a longer piece, a cut and a cache that grows.
fn assert_feeds_as_forward_does(model: &impl Decoder, count: usize) {
    let ids = Vec::from_iter((0..count as u32).map(|n| n * n % 11));
    let (mut feeder, mut cache) = (Feeder::new(model), model.cache(count));
    let mut len = 0;
    for step in [3, 1, 1, 0, 1, count - 9, 1, 1, 1] {
        if step == 0 {
            len -= 1;
            feeder.truncate(len);
            cache.truncate(len);
            continue;
        }
        let piece = &ids[len..len + step];
        let expected = model.forward(piece, &mut cache).unwrap().to_vec();
        assert_close(
            &feeder.feed(piece).unwrap().to_vec(),
            &json!(expected),
            2e-4,
        );
        len += step;
    }
    let error = feeder.feed(&[1 << 20]).unwrap_err().to_string();
    assert!(
        error.contains("is not in the model's vocabulary"),
        "{error}"
    );
}

#[test]
fn a_feeder_gives_the_logits_of_the_plain_cache() {
    let mut llama = fixture("llama");
    llama["config"]["max_position_embeddings"] = 600.into();
    assert_feeds_as_forward_does(
        &Llama::from_folder(folder(&llama).path(), &device()).unwrap(),
        516,
    );
    let folder = pretrain::untrained();
    assert_feeds_as_forward_does(&Gpt2::from_folder(folder.path(), &device()).unwrap(), 16);
}

#[test]
fn llama_matches_transformers() {
    let fixture = fixture("llama");
    let (folder, ids) = (folder(&fixture), parsed::<Vec<u32>>(&fixture["ids"]));
    let model = Llama::from_folder(folder.path(), &device()).unwrap();
    let mut cache = model.cache(ids.len());
    for (step, piece) in [&ids[..3], &ids[3..4], &ids[4..]].into_iter().enumerate() {
        assert_close(
            &model.forward(piece, &mut cache).unwrap().to_vec(),
            &fixture["logits"][step],
            2e-4,
        );
    }
    assert_eq!(model.limits().ends, [10, 11]);

    let generate = || {
        run(
            env!("CARGO_BIN_EXE_generate"),
            &folder,
            &["--tokens", "2", "a b e"],
        )
    };
    let (report, logits) = (
        generate().unwrap(),
        parsed::<Vec<f32>>(&fixture["logits"][0]),
    );
    assert_eq!(
        report["greedy_ids"][0],
        indicial_models::sampling::top(&logits, 1)[0]
    );
}

#[test]
fn bert_matches_transformers_whatever_the_padding() {
    let fixture = fixture("bert");
    let folder = folder(&fixture);
    let model = Bert::load(|name| Ok(folder.path().join(name)), &device()).unwrap();
    assert_close(
        &model
            .embed(&parsed::<Vec<_>>(&fixture["ids"]))
            .unwrap()
            .to_vec(),
        &fixture["embeddings"],
        1e-5,
    );
    assert!(
        model
            .embed(&[vec![12]])
            .unwrap_err()
            .to_string()
            .contains("outside the vocabulary of 12")
    );

    let embed = |texts| run(env!("CARGO_BIN_EXE_embed"), &folder, texts);
    let first = parsed::<Vec<f32>>(&fixture["embeddings"])[..384].to_vec();
    assert_close(
        &first,
        &embed(&["d b e", "a"]).unwrap()["embeddings"][0],
        1e-5,
    );
    let long = "a ".repeat(121);
    assert!(
        run(env!("CARGO_BIN_EXE_embed"), &folder, &["a", &long])
            .unwrap_err()
            .contains("text 1 has 121 tokens, but the model takes 1 to 120")
    );
}

#[test]
fn resnet_matches_timm() {
    let fixture = fixture("resnet");
    let folder = folder(&fixture);
    let (model, config) = ResNet::load(|name| Ok(folder.path().join(name)), &device()).unwrap();
    assert_close(
        &model
            .forward(&wave(2 * 3 * 45 * 70, 0).reshape_to(R4::<2, 3, 45, 70>::default()))
            .to_vec(),
        &fixture["logits"],
        1e-3,
    );
    // Pillow rounds to whole bytes after each direction.
    let pixels = config
        .pretrained_cfg
        .apply(&Tensor::load_image(PICTURE).unwrap().to(&device()))
        .unwrap();
    assert_close(&pixels.to_vec(), &fixture["pixels"], 1.2 / 255.0 / 0.2);

    let classify = |arguments| run(env!("CARGO_BIN_EXE_classify"), &folder, arguments);
    let best = model.forward(&pixels.unsqueeze::<0>()).argmax_all().item();
    assert_eq!(
        classify(&[PICTURE]).unwrap()["top5_labels"][0],
        format!("class {best}")
    );
    assert!(
        classify(&[concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")])
            .unwrap_err()
            .contains("is not a JPEG or PNG file")
    );
}

#[test]
#[ignore = "downloads 140 MB of weights"]
fn pretrained_encoders_match_transformers_and_timm() {
    let fixture = fixture("pretrained");
    let report = run(
        env!("CARGO_BIN_EXE_embed"),
        "sentence-transformers/all-MiniLM-L6-v2",
        &parsed::<Vec<String>>(&fixture["sentences"])
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>(),
    )
    .unwrap();
    assert_eq!(report["ids"], fixture["ids"]);
    assert_close(
        &parsed::<Vec<Vec<f32>>>(&report["embeddings"]).concat(),
        &fixture["embeddings"],
        1e-4,
    );

    let source = Source::new("timm/resnet18.a1_in1k").unwrap();
    let (model, _) = ResNet::load(|name| source.file(name), &device()).unwrap();
    let pixels = (wave(3 * 224 * 224, 0) * 4.0).reshape_to(R4::<1, 3, 224, 224>::default());
    assert_close(&model.forward(&pixels).to_vec(), &fixture["logits"], 1e-3);
}
