//! Passages of a text file, to train on.

use crate::{decoder::Limits, lora::Ids};
use anyhow::{Context, Result, anyhow, ensure};
use indicial::prelude::*;
use std::{fs, num::NonZero, path::Path};
use tokenizers::Tokenizer;

pub struct Corpus {
    tokens: Tensor<(Dyn<'n'>,), i64>,
    /// The tokens in a passage. The text has more.
    length: usize,
}

impl Corpus {
    pub fn read(
        path: &Path,
        tokenizer: &Tokenizer,
        length: NonZero<usize>,
        limits: &Limits,
    ) -> Result<Self> {
        let (name, length) = (path.display(), length.get());
        let Limits {
            vocabulary,
            context,
            ..
        } = *limits;
        ensure!(
            length <= context,
            "--length is {length}, but the model's context is {context}"
        );
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
        let encoded = tokenizer.encode_fast(text.trim_start_matches('\u{feff}'), false);
        let encoded = encoded.map_err(|error| anyhow!("cannot tokenize {name}: {error}"))?;
        let ids = encoded.get_ids();
        let count = ids.len();
        ensure!(
            count > length,
            "{name} has {count} tokens, but --length {length} needs {}",
            length + 1
        );
        let largest = ids.iter().copied().fold(0, u32::max);
        ensure!(
            (largest as usize) < vocabulary,
            "token {largest} is not in the model's vocabulary of {vocabulary}"
        );
        let tokens = Tensor::from_fn_of((Dyn(count),), |[n]| ids[n].into());
        Ok(Self { tokens, length })
    }

    /// Passages that start anywhere, and the same one token later.
    pub fn draw(&self, count: NonZero<usize>, rng: &mut Rng, device: &Device) -> [Ids; 2] {
        let end = (self.tokens.len() - self.length) as i64;
        let starts = Tensor::uniform_of((Dyn(count.get()),), 0, end, rng);
        let length = Dyn(self.length);
        let shifted = |shift: usize| -> Ids {
            tensor!(ids[b, t < length] = self.tokens[starts[b] + t + {shift}])
        };
        [0, 1].map(|shift| shifted(shift).to(device))
    }
}
