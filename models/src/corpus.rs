//! Passages of a text or of a file of token ids, to train on.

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
    /// Reads a text.
    pub fn read(
        path: &Path,
        tokenizer: &Tokenizer,
        length: NonZero<usize>,
        limits: &Limits,
    ) -> Result<Self> {
        let (name, context) = (path.display(), limits.context);
        ensure!(
            length.get() <= context,
            "--length is {length}, but the model's context is {context}"
        );
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
        let encoded = tokenizer.encode_fast(text.trim_start_matches('\u{feff}'), false);
        let encoded = encoded.map_err(|error| anyhow!("cannot tokenize {name}: {error}"))?;
        let ids = encoded.get_ids();
        Self::new(
            path,
            Tensor::from_vec(ids.to_vec(), (Dyn::<'n'>(ids.len()),))?.into(),
            length,
            limits,
        )
    }

    /// Reads token ids, if the name ends in `.npy` or `.bin`.
    pub fn read_ids(path: &Path, length: NonZero<usize>, limits: &Limits) -> Result<Option<Self>> {
        let name = path.display();
        let ids = match path.extension().map(|it| it.to_ascii_lowercase()) {
            Some(ending) if ending == "npy" => AnyTensor::load_npy(path)?,
            Some(ending) if ending == "bin" => {
                let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
                let (pairs, rest) = bytes.as_chunks();
                ensure!(
                    rest.is_empty(),
                    "{name} has {} bytes, but each token takes two",
                    bytes.len()
                );
                Tensor::from_fn_of((Dyn::<'n'>(pairs.len()),), |[n]| {
                    u16::from_le_bytes(pairs[n])
                })
                .into()
            }
            _ => return Ok(None),
        };
        ensure!(
            ids.dtype().is_integer(),
            "{name} holds {}, but token ids are integers",
            ids.dtype()
        );
        Self::new(path, ids, length, limits).map(Some)
    }

    fn new(path: &Path, ids: AnyTensor, length: NonZero<usize>, limits: &Limits) -> Result<Self> {
        let (name, length, vocabulary) = (path.display(), length.get(), limits.vocabulary);
        let count = ids.sizes().iter().product();
        ensure!(
            count > length,
            "{name} has {count} tokens, but --length {length} needs {}",
            length + 1
        );
        let tokens: Tensor<(Dyn<'n'>,), i64> =
            ids.cast(DType::I64).reshape(&[count])?.try_into_tensor()?;
        for token in [tokens.min_all().item(), tokens.max_all().item()] {
            ensure!(
                (0..vocabulary as i64).contains(&token),
                "token {token} is not in the model's vocabulary of {vocabulary}"
            );
        }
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
