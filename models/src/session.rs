//! Continues texts with a model, and keeps what it has seen for the next one that starts alike.

use crate::{
    decoder::Decoder,
    replay::Feeder,
    sampling::{Sampler, top},
    speller::{Progress, Speller},
};
use anyhow::{Context, Result, ensure};
use std::time::Instant;
use tokenizers::Tokenizer;

pub struct Session<'a, M: Decoder> {
    speller: Speller,
    sampler: Sampler,
    top_p: f64,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
    feeder: Feeder<'a, M>,
    /// The tokens in the cache.
    seen: Vec<u32>,
}

#[derive(serde::Serialize)]
pub struct Report {
    pub prompt_ids: Vec<u32>,
    /// At the prompt's last position.
    pub top5_ids: Vec<u32>,
    pub top5_logits: Vec<f32>,
    /// The new tokens, also when they were drawn at random.
    pub greedy_ids: Vec<u32>,
    pub continuation: String,
    /// From the first new token to the last.
    #[serde(skip)]
    pub seconds: f64,
}

impl<'a, M: Decoder> Session<'a, M> {
    pub fn new(model: &'a M, tokenizer: &Tokenizer, sampler: Sampler, top_p: f64) -> Self {
        Self {
            speller: Speller::new(tokenizer, model.limits().vocabulary),
            sampler,
            top_p,
            ends: model.limits().ends.clone(),
            feeder: Feeder::new(model),
            seen: vec![],
        }
    }

    fn feed(&mut self, ids: &[u32]) -> Result<Vec<f32>> {
        let logits = self.feeder.feed(ids)?.to_vec();
        self.seen.extend(ids);
        let has_nan = logits
            .iter()
            .fold(false, |found, logit| found | logit.is_nan());
        ensure!(!has_nan, "the logits hold NaN; the weights may be damaged");
        Ok(logits)
    }

    /// Adds up to `most` tokens to a prompt, and hands each new piece of text to `show`. Pieces join up with the prompt's
    /// text if it `goes_on`, where a reply would drop its first space.
    pub fn extend(
        &mut self,
        prompt_ids: Vec<u32>,
        most: usize,
        goes_on: bool,
        mut show: impl FnMut(&str) -> std::io::Result<()>,
    ) -> Result<Report> {
        // The last token is fed again in any case, for its logits.
        let (last, before) = prompt_ids
            .split_last()
            .context("the prompt has no tokens")?;
        let known = before
            .iter()
            .zip(&self.seen)
            .take_while(|(new, old)| new == old)
            .count();
        self.seen.truncate(known);
        self.feeder.truncate(known);
        self.feeder.reserve(prompt_ids.len() + most.min(256))?;
        let mut logits = self.feed(&prompt_ids[known..])?;
        let top5_ids = top(&logits, 5);
        let top5_logits = top5_ids.iter().map(|&id| logits[id as usize]).collect();

        let (mut ids, mut progress, start) = (Vec::new(), Progress::default(), Instant::now());
        while ids.len() < most && ids.last().is_none_or(|last| !self.ends.contains(last)) {
            if let Some(&last) = ids.last() {
                logits = self.feed(&[last])?;
            }
            let id = self.sampler.next_within(&logits, self.top_p);
            if ids.is_empty() && goes_on && self.speller.loses_space(*last, id)? {
                show(" ")?;
            }
            ids.push(id);
            show(&self.speller.next_piece(&ids, &mut progress)?)?;
        }
        let (seconds, continuation) = (start.elapsed().as_secs_f64(), self.speller.text(&ids)?);
        show(continuation.get(progress.len..).unwrap_or_default())?;
        Ok(Report {
            prompt_ids,
            top5_ids,
            top5_logits,
            greedy_ids: ids,
            continuation,
            seconds,
        })
    }
}
