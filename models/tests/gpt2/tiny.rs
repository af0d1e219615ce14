//! A one-layer model with random weights and a vocabulary of eight words.

use safetensors::{Dtype, tensor::TensorView};
use serde_json::json;
use std::{collections::BTreeMap, fs, path::Path};
use tempfile::TempDir;

pub const WORDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "h"];
pub const CONTEXT: usize = 300;

pub struct Tiny {
    pub folder: TempDir,
    pub weights: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Tiny {
    pub fn new() -> Self {
        let mut shapes = vec![
            ("wte.weight".to_string(), vec![WORDS.len(), 768]),
            ("wpe.weight".into(), vec![CONTEXT, 768]),
        ];
        let layers: [(_, &[usize]); 7] = [
            ("h.0.ln_1", &[768]),
            ("h.0.attn.c_attn", &[768, 2304]),
            ("h.0.attn.c_proj", &[768, 768]),
            ("h.0.ln_2", &[768]),
            ("h.0.mlp.c_fc", &[768, 3072]),
            ("h.0.mlp.c_proj", &[3072, 768]),
            ("ln_f", &[768]),
        ];
        for (name, shape) in layers {
            shapes.extend([
                (format!("{name}.weight"), shape.to_vec()),
                (format!("{name}.bias"), shape[shape.len() - 1..].to_vec()),
            ]);
        }
        let mut rng = fastrand::Rng::with_seed(1);
        let random = |(name, shape): (String, Vec<usize>)| {
            // A short period keeps an unoptimised build quick; a prime one keeps the rows different.
            let scale = if shape.len() == 1 { 2.0 } else { 0.2 };
            let period: Vec<_> = (0..10_007).map(|_| (rng.f32() - 0.5) * scale).collect();
            let len: usize = shape.iter().product();
            (
                name,
                (
                    shape,
                    period.repeat(len.div_ceil(period.len()))[..len].to_vec(),
                ),
            )
        };
        let tiny = Self {
            folder: TempDir::new().unwrap(),
            weights: shapes.into_iter().map(random).collect(),
        };
        tiny.save_weights();

        let config = json!({ "n_layer": 1, "n_embd": 768, "vocab_size": WORDS.len(), "n_positions": CONTEXT, "layer_norm_epsilon": 1e-5 });
        fs::write(tiny.path().join("config.json"), config.to_string()).unwrap();
        let vocab: BTreeMap<_, _> = WORDS.into_iter().zip(0..).collect();
        let tokenizer = json!({
            "version": "1.0", "added_tokens": [], "pre_tokenizer": { "type": "Whitespace" },
            "model": { "type": "WordLevel", "vocab": vocab, "unk_token": "a" },
        });
        fs::write(tiny.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();
        tiny
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn save_weights(&self) {
        let views = self.weights.iter().map(|(name, (shape, values))| {
            (
                name,
                TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values)).unwrap(),
            )
        });
        safetensors::serialize_to_file(views, None, &self.path().join("model.safetensors"))
            .unwrap();
    }
}
