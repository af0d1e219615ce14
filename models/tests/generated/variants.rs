//! Each kind of checkpoint and each setting, on the tiny models of `variants.py`.

use crate::{assert_close, device, folder, parsed, run};
use indicial::prelude::*;
use indicial_models::{
    bert::Bert,
    chat::{Message, Template},
    decoder::Decoder,
    gpt2::Gpt2,
    llama::Llama,
};
use serde_json::{Value, json};
use std::{fs, path::Path};

const GENERATE: &str = env!("CARGO_BIN_EXE_generate");
const EMBED: &str = env!("CARGO_BIN_EXE_embed");

pub fn fixture(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("variants.json")).unwrap()[name].take()
}

/// Writes a file as some editors on Windows do.
pub fn write(folder: impl AsRef<Path>, name: &str, contents: &Value) {
    let path = folder.as_ref().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(
        path,
        format!("\u{feff}{contents:#}\n").replace('\n', "\r\n"),
    )
    .unwrap();
}

fn changed(fixture: &Value, changes: Value) -> Value {
    let mut config = fixture["config"].clone();
    config
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    config
}

fn tensors(folder: &Path) -> Vec<(String, AnyTensor)> {
    let file = Safetensors::open(folder.join("model.safetensors")).unwrap();
    Vec::from_iter(
        file.names()
            .into_iter()
            .map(|name| (name.clone(), file.get_any(&name).unwrap())),
    )
}

/// The cache starts empty, and grows.
#[track_caller]
fn assert_logits<M: Decoder>(folder: &Path, fixture: &Value) {
    let (model, ids) = (
        M::from_folder(folder, &device()).unwrap(),
        parsed::<Vec<u32>>(&fixture["ids"]),
    );
    let mut cache = model.cache(0);
    for (step, piece) in [0..3, 3..4, 4..ids.len()].into_iter().enumerate() {
        model.reserve(&mut cache, piece.end);
        assert_close(
            &model.forward(&ids[piece], &mut cache).unwrap().to_vec(),
            &fixture["logits"][step],
            2e-5,
        );
    }
}

#[test]
fn decoders_of_any_size_and_type_match_transformers() {
    for fixture in ["llama3", "biases", "linear", "qwen2", "mistral"].map(fixture) {
        assert_logits::<Llama>(folder(&fixture).path(), &fixture);
    }
    for fixture in ["gpt2", "gpt2_untied"].map(fixture) {
        assert_logits::<Gpt2>(folder(&fixture).path(), &fixture);
    }
}

#[test]
fn older_configurations_and_shards_mean_the_same() {
    let fixture = fixture("llama3");
    let (folder, mut scaling) = (
        folder(&fixture),
        fixture["config"]["rope_parameters"].clone(),
    );
    let theta = scaling.as_object_mut().unwrap().remove("rope_theta");
    write(
        &folder,
        "config.json",
        &changed(
            &fixture,
            json!({ "rope_parameters": null, "rope_scaling": scaling, "rope_theta": theta }),
        ),
    );
    let index = folder.path().join("model.safetensors.index.json");
    Safetensors::save_sharded(index, &tensors(folder.path()), &[], 8000).unwrap();
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    assert_logits::<Llama>(folder.path(), &fixture);
}

#[test]
fn the_generation_config_ends_a_text() {
    for name in ["qwen2", "gpt2"] {
        let folder = folder(&fixture(name));
        let ids = || run(GENERATE, &folder, &["--tokens=4", "b c"]).unwrap()["greedy_ids"].take();
        write(
            &folder,
            "generation_config.json",
            &json!({ "eos_token_id": [] }),
        );
        let all = ids();
        assert_eq!(all.as_array().unwrap().len(), 4);
        write(
            &folder,
            "generation_config.json",
            &json!({ "eos_token_id": [99, all[0]] }),
        );
        assert_eq!(ids(), json!([all[0]]));
    }
}

#[test]
fn other_settings_are_refused_by_name() {
    for (name, changes, cause) in [
        (
            "linear",
            json!({ "hidden_act": "gelu" }),
            r#"`hidden_act` is "gelu", not "silu""#,
        ),
        (
            "linear",
            json!({ "rope_scaling": { "type": "yarn" } }),
            r#"`rope_type` is "yarn""#,
        ),
        (
            "linear",
            json!({ "rope_parameters": { "rope_type": "llama3", "factor": 8 } }),
            "`low_freq_factor`",
        ),
        (
            "linear",
            json!({ "partial_rotary_factor": 0.5 }),
            "`partial_rotary_factor` is 0.5",
        ),
        (
            "linear",
            json!({ "quantization_config": { "bits": 4 } }),
            "`quantization_config`",
        ),
        (
            "linear",
            json!({ "num_key_value_heads": 4 }),
            "`num_attention_heads` is 6, which is not a positive multiple of `num_key_value_heads`, 4",
        ),
        (
            "linear",
            json!({ "num_attention_heads": 0 }),
            "`num_attention_heads` is 0",
        ),
        (
            "linear",
            json!({ "hidden_size": "wide" }),
            "hidden_size: invalid type",
        ),
        (
            "linear",
            json!({ "intermediate_size": 1u64 << 60 }),
            "gate_proj.weight` has shape [40, 24], expected",
        ),
        (
            "linear",
            json!({ "mlp_bias": true }),
            "`model.layers.0.mlp.gate_proj.bias` is missing",
        ),
        (
            "linear",
            json!({ "model_type": "gemma" }),
            r#"`model_type` is "gemma""#,
        ),
        (
            "qwen2",
            json!({ "use_sliding_window": true }),
            "`use_sliding_window` is true",
        ),
        (
            "qwen2",
            json!({ "tie_word_embeddings": false }),
            "`lm_head.weight` is missing",
        ),
        (
            "gpt2",
            json!({ "activation_function": "mish" }),
            "activation_function: unknown variant `mish`",
        ),
        ("gpt2", json!({ "n_head": 3 }), "`n_embd` is 20"),
        (
            "sentences",
            json!({ "position_embedding_type": "relative_key" }),
            "`position_embedding_type`",
        ),
        (
            "sentences",
            json!({ "is_decoder": true }),
            "`is_decoder` is true",
        ),
    ] {
        let fixture = fixture(name);
        let folder = folder(&fixture);
        write(&folder, "config.json", &changed(&fixture, changes));
        let message = run(
            if name == "sentences" { EMBED } else { GENERATE },
            &folder,
            &["a"],
        )
        .unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn pooling_and_the_maximum_length_match_sentence_transformers() {
    let fixture = fixture("sentences");
    let (folder, texts) = (folder(&fixture), parsed::<Vec<String>>(&fixture["texts"]));
    let embed = || {
        run(
            EMBED,
            &folder,
            &Vec::from_iter(texts.iter().map(String::as_str)),
        )
    };
    let older = |(name, tensor): (String, _)| {
        (
            format!("bert.{name}")
                .replace("Norm.weight", "Norm.gamma")
                .replace("Norm.bias", "Norm.beta"),
            tensor,
        )
    };
    let renamed = Vec::from_iter(tensors(folder.path()).into_iter().map(older));
    for case in fixture["cases"].as_array().unwrap() {
        case["files"]
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, contents)| write(&folder, name, contents));
        let found = parsed::<Vec<Vec<f32>>>(&embed().unwrap()["embeddings"]).concat();
        assert_close(&found, &case["embeddings"], 2e-5);
        Safetensors::save(folder.path().join("model.safetensors"), &renamed, &[]).unwrap();
    }
    let model = Bert::load(|name| Ok(folder.path().join(name)), &device()).unwrap();
    assert_eq!(model.recipe.most_tokens, Some(8));

    write(
        &folder,
        "1_Pooling/config.json",
        &json!({ "pooling_mode": "median" }),
    );
    assert!(
        embed()
            .unwrap_err()
            .contains("`pooling_mode`: unknown variant `median`")
    );
    write(
        &folder,
        "modules.json",
        &json!([{ "type": "sentence_transformers.models.Dense", "path": "" }]),
    );
    assert!(
        embed()
            .unwrap_err()
            .contains(r#"modules.json lists ["Dense"]"#)
    );
}

#[test]
fn a_chat_template_writes_what_transformers_does() {
    let (fixture, folder) = (fixture("chat"), tempfile::tempdir().unwrap());
    let message = |(role, content): (String, String)| Message {
        role: role.leak(),
        content,
    };
    let messages = Vec::from_iter(parsed::<Vec<_>>(&fixture["turns"]).into_iter().map(message));
    let load = || Template::load(|name| Ok(folder.path().join(name)));
    assert!(
        load()
            .err()
            .unwrap()
            .to_string()
            .contains("no chat template")
    );

    let (own, named) = (
        &fixture["template"],
        json!([{ "name": "default", "template": fixture["template"] }]),
    );
    for template in [own, &named, &json!("overridden")] {
        let config = json!({ "chat_template": template, "bos_token": "<s>", "eos_token": { "content": "</s>" } });
        write(&folder, "tokenizer_config.json", &config);
        if template == "overridden" {
            fs::write(
                folder.path().join("chat_template.jinja"),
                own.as_str().unwrap().replace('\n', "\r\n"),
            )
            .unwrap();
        }
        assert_eq!(load().unwrap().render(&messages).unwrap(), fixture["text"]);
    }
    let refusal = load()
        .unwrap()
        .render(&[message(("user".into(), "!".into()))])
        .unwrap_err();
    assert!(refusal.to_string().contains("no shouting"));
}
