//! Fills a model from a file of either format.

use super::{Attention, Block, Inner, Llama, Width};
use crate::{decoder::Limits, matrix::Projection, weights::Weights};
use anyhow::{Result, ensure};
use indicial::prelude::*;

/// What a configuration says.
pub struct Settings {
    pub limits: Limits,
    pub layers: usize,
    pub width: Width,
    pub inner: Inner,
    pub attention: Attention,
    pub eps: f64,
    /// The frequencies of a head's pairs fall from 1 towards the inverse of this.
    pub base: f64,
    pub is_tied: bool,
}

/// What a format calls each part.
pub struct Names {
    pub tokens: &'static str,
    pub blocks: &'static str,
    pub norm: &'static str,
    pub head: &'static str,
    /// In the order of [`Block`]'s fields.
    pub block: [&'static str; 9],
}

impl Settings {
    /// `has_bias` is asked of each projection, by its weights and its name. `scaled` changes the frequency of a pair.
    pub fn model(
        self,
        names: &Names,
        [body, top]: [&Weights; 2],
        has_bias: impl Fn(&Weights, &str) -> bool,
        scaled: impl Fn(usize, f64) -> f64,
    ) -> Result<Llama> {
        let Self {
            width,
            inner,
            attention,
            eps,
            base,
            ..
        } = self;
        let head = attention.head.size();
        ensure!(
            head > 0 && head.is_multiple_of(2),
            "a head has {head} values, but they must turn in pairs"
        );
        ensure!(
            base > 0.0 && eps >= 0.0,
            "the rotary base is {base} and the norms' epsilon {eps}; neither may be negative"
        );
        ensure!(
            self.layers > 0 && attention.window > 0,
            "there must be a layer, and a window of at least one token"
        );
        let keys = Dyn(attention.groups.size().saturating_mul(head));
        let queries = Dyn(attention.heads.size().saturating_mul(keys.size()));
        let block = |own: Weights| {
            let [attention_norm, q, k, v, merge, mlp_norm, gate, up, down] = names.block;
            Ok(Block {
                attention_norm: own.rms_norm(attention_norm, width, eps)?,
                q: projection(&own, q, (queries, width), &has_bias)?,
                k: projection(&own, k, (keys, width), &has_bias)?,
                v: projection(&own, v, (keys, width), &has_bias)?,
                merge: projection(&own, merge, (width, queries), &has_bias)?,
                mlp_norm: own.rms_norm(mlp_norm, width, eps)?,
                gate: projection(&own, gate, (inner, width), &has_bias)?,
                up: projection(&own, up, (inner, width), &has_bias)?,
                down: projection(&own, down, (width, inner), &has_bias)?,
            })
        };
        let table = (Dyn(self.limits.vocabulary), width);
        let (tokens, own_head) = (
            body.under(names.tokens).matrix("weight", table)?,
            top.under(names.head),
        );
        let weight = match self.is_tied && !own_head.has("weight") {
            true => tokens.clone(),
            false => own_head.matrix("weight", table)?,
        };
        let blocks = (0..self.layers).map(|n| block(body.under(&format!("{}.{n}", names.blocks))));
        let frequency =
            |[pair]: [usize; 1]| scaled(pair, base.powf(-2.0 * pair as f64 / head as f64)) as f32;
        Ok(Llama {
            blocks: blocks.collect::<Result<_>>()?,
            norm: body.rms_norm(names.norm, width, eps)?,
            head: Projection { weight, bias: None },
            frequencies: Tensor::from_fn_of((Dyn(head / 2),), frequency).to(&tokens.device()),
            tokens,
            limits: self.limits,
            attention,
        })
    }
}

fn projection<I: Dim, O: Dim>(
    block: &Weights,
    name: &str,
    shape: (O, I),
    has_bias: impl Fn(&Weights, &str) -> bool,
) -> Result<Projection<I, O>> {
    let own = block.under(name);
    Ok(Projection {
        weight: own.matrix("weight", shape)?,
        bias: has_bias(&own, name)
            .then(|| own.tensor("bias", (shape.0,)))
            .transpose()?,
    })
}
