//! Llama, and its relatives Mistral and Qwen2, of any size.
//!
//! Each size has a letter of its own, so a formula that mixes up two of them does not compile:
//!
//! ```compile_fail,E0277
//! # use indicial::prelude::*;
//! # use indicial_models::{decoder::Tokens, llama::{Inner, Width}, matrix::Projection};
//! fn backwards(up: &Projection<Width, Inner>, x: &Tensor<(Tokens, Width)>) -> Tensor<(Tokens, Inner)> {
//!     let wide = up.forward(x);
//!     tensor!(y[t, c] = wide[t, c] + x[t, c])
//! }
//! ```

mod config;
mod gguf;
mod load;

use crate::{
    decoder::{Decoder, Layer, Limits, Logits, Past, Tokens},
    matrix::{Matrix, Projection},
};
use anyhow::Result;
use indicial::prelude::*;
use std::path::PathBuf;

pub type Width = Dyn<'w'>;
pub type Inner = Dyn<'i'>;
/// The heads form groups, each with one key and one value.
pub type Groups = Dyn<'g'>;
/// The heads in a group.
type Heads = Dyn<'h'>;
pub type Head = Dyn<'d'>;
/// The pairs of values in a head.
type Pairs = Dyn<'p'>;
/// The widths of all queries of a token, and of all its keys.
type Queries = Dyn<'q'>;
type Keys = Dyn<'k'>;
type Vocabulary = Dyn<'v'>;

type Hidden = Tensor<(Tokens, Width)>;

pub struct Llama {
    limits: Limits,
    attention: Attention,
    tokens: Matrix<Vocabulary, Width>,
    frequencies: Tensor<(Pairs,)>,
    blocks: Vec<Block>,
    norm: nn::RmsNorm<Width>,
    head: Projection<Width, Vocabulary>,
}

#[derive(Clone, Copy)]
struct Attention {
    groups: Groups,
    heads: Heads,
    head: Head,
    /// How many tokens each one sees, itself included.
    window: usize,
    /// Whether the two values of a pair are neighbours, and not half a head apart.
    has_adjacent_pairs: bool,
}

struct Block {
    attention_norm: nn::RmsNorm<Width>,
    q: Projection<Width, Queries>,
    k: Projection<Width, Keys>,
    v: Projection<Width, Keys>,
    merge: Projection<Queries, Width>,
    mlp_norm: nn::RmsNorm<Width>,
    gate: Projection<Width, Inner>,
    up: Projection<Width, Inner>,
    down: Projection<Inner, Width>,
}

/// How far each pair of a head's values turns at each token. The sines have the sign of their side of the pair.
struct Rotary {
    attention: Attention,
    cos: Tensor<(Tokens, Pairs)>,
    sin: Tensor<(Tokens, Const<2>, Pairs)>,
}

impl Rotary {
    /// Splits a projection into groups of so many heads, and turns each.
    fn turn<H: Dim>(
        &self,
        x: &Tensor<(Tokens, impl Dim)>,
        heads: H,
    ) -> Tensor<(Groups, H, Tokens, Head)> {
        let (Attention { groups, head, .. }, (tokens, pairs)) = (self.attention, self.cos.shape());
        let x = match self.attention.has_adjacent_pairs {
            true => x
                .reshape_to((tokens, groups, heads, pairs, Const::<2>))
                .transpose::<3, 4>(),
            false => x.reshape_to((tokens, groups, heads, Const::<2>, pairs)),
        };
        let turned = tensor!(y[g, h, t, side, p] = x[t, g, h, side, p] * self.cos[t, p] + x[t, g, h, 1 - side, p] * self.sin[t, side, p]);
        turned.reshape_to((groups, heads, tokens, head))
    }
}

impl Block {
    fn forward(&self, x: &mut Hidden, rotary: &Rotary, cache: &mut Layer<Llama>, past: Past) {
        let (
            Attention {
                groups,
                heads,
                head,
                window,
                ..
            },
            (tokens, _),
        ) = (rotary.attention, x.shape());
        let scale = (head.size() as f32).powf(-0.5);
        let normed = self.attention_norm.forward(x);
        let q = rotary.turn(&self.q.forward(&normed), heads);
        let k = rotary.turn(&self.k.forward(&normed), Const::<1>);
        let v = self.v.forward(&normed).reshape_to((tokens, groups, head));
        let mixed = match past {
            Past::Known(past) => {
                let seen = past + tokens.size();
                tensor! {
                    mut cache.k[g, {past} + t, d] = k[g, 0, t, d];
                    mut cache.v[g, {past} + t, d] = v[t, g, d];
                }
                tensor! {
                    s[g, h, t, u < seen] = if u <= t + past && t + past < u + window { q[g, h, t, d] * cache.k[g, 0 + u, d] * scale } else { f32::NEG_INFINITY };
                    p[g, h, t, u] = softmax[u](s[g, h, t, u]);
                    mixed[t, g, h, d] = p[g, h, t, u] * cache.v[g, 0 + u, d]
                }
            }
            Past::Stored(past) => {
                tensor! {
                    mut cache.k[g, past[], d] = k[g, 0, 0, d];
                    mut cache.v[g, past[], d] = v[0, g, d];
                }
                tensor! {
                    s[g, h, t, u] = if u <= past[] && past[] - index(u) < window { q[g, h, t, d] * cache.k[g, u, d] * scale } else { f32::NEG_INFINITY };
                    p[g, h, t, u] = softmax[u](s[g, h, t, u]);
                    mixed[t, g, h, d] = p[g, h, t, u] * cache.v[g, u, d]
                }
            }
        };
        let queries = Dyn(groups.size() * heads.size() * head.size());
        self.merge.add_to(x, &mixed.reshape_to((tokens, queries)));

        let normed = self.mlp_norm.forward(x);
        let (gate, mut wide) = (self.gate.forward(&normed), self.up.forward(&normed));
        tensor!(mut wide[t, i] *= swish(gate[t, i]));
        self.down.add_to(x, &wide);
    }
}

impl Decoder for Llama {
    type Heads = Groups;
    type Head = Head;
    type Width = Width;

    fn hidden(
        &self,
        ids: &Tensor<(Tokens,), i64>,
        cache: &mut [Layer<Self>],
        past: Past,
    ) -> Hidden {
        let (tokens,) = ids.shape();
        let angle = match past {
            Past::Known(past) => {
                tensor!(angle[t < tokens, p] = (index(t) + past) as f32 * self.frequencies[p])
            }
            Past::Stored(past) => {
                tensor!(angle[t < tokens, p] = past[] as f32 * self.frequencies[p])
            }
        };
        let (cos, sin) = tensor! {
            cos[t, p] = cos(angle[t, p]);
            sin[t, side < 2, p] = if side == 0 { -sin(angle[t, p]) } else { sin(angle[t, p]) };
            (cos, sin)
        };
        let (mut x, attention) = (self.tokens.rows(ids), self.attention);
        let rotary = Rotary {
            attention,
            cos,
            sin,
        };
        for (block, layer) in self.blocks.iter().zip(cache) {
            block.forward(&mut x, &rotary, layer, past);
        }
        x
    }

    fn logits(&self, last: &Tensor<(Width,)>) -> Logits {
        self.head
            .forward(&self.norm.forward(last).unsqueeze::<0>())
            .squeeze::<0>()
    }

    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn layers(&self) -> (usize, Device) {
        (self.blocks.len(), self.tokens.device())
    }

    fn heads(&self) -> (Groups, Head) {
        (self.attention.groups, self.attention.head)
    }

    fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<Self> {
        config::load(file, device)
    }
}
