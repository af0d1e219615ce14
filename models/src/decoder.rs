//! What the models that continue a text share.

use anyhow::{Context, Result, ensure};
use indicial::prelude::*;
use std::path::Path;

/// A long prompt goes through in pieces of at most this many tokens, which bounds its activations.
const PIECE: usize = 256;

pub type Tokens = Dyn<'t'>;
pub type Logits = Tensor<(Dyn<'v'>,)>;

/// What a model's configuration allows.
pub struct Limits {
    pub vocabulary: usize,
    pub context: usize,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
}

/// How many tokens the cache has.
#[derive(Clone, Copy)]
pub enum Past<'a> {
    Known(usize),
    /// On the device, so that one captured step serves all. It is followed by one token, which attends to the whole
    /// cache under a mask.
    Stored(&'a Tensor<R0, i64>),
}

pub trait Decoder: Sized {
    /// The number of heads that have keys and values of their own, and the width of each.
    type Heads: Dim;
    type Head: Dim;
    type Width: Dim;

    /// Reads `config.json`, and asks for the weights only if that suits.
    fn load(file: impl Fn(&str) -> Result<std::path::PathBuf>, device: &Device) -> Result<Self>;

    fn limits(&self) -> &Limits;

    /// The number of layers, and where they are.
    fn layers(&self) -> (usize, Device);

    fn heads(&self) -> (Self::Heads, Self::Head);

    /// The hidden state of tokens that follow `past` others.
    fn hidden(
        &self,
        ids: &Tensor<(Tokens,), i64>,
        cache: &mut [Layer<Self>],
        past: Past,
    ) -> Tensor<(Tokens, Self::Width)>;

    fn logits(&self, last: &Tensor<(Self::Width,)>) -> Logits;

    /// [`Self::load`] for the files in a folder.
    fn from_folder(folder: &Path, device: &Device) -> Result<Self> {
        Self::load(|name| Ok(folder.join(name)), device)
    }

    /// An empty cache with room for this many tokens, or for the whole context if that is shorter.
    fn cache(&self, tokens: usize) -> Cache<Self> {
        let ((layers, device), capacity) = (self.layers(), tokens.min(self.limits().context));
        let (heads, head) = self.heads();
        let empty = || Tensor::zeros_of((heads, Dyn(capacity), head)).to(&device);
        Cache {
            layers: (0..layers)
                .map(|_| KeysAndValues {
                    k: empty(),
                    v: empty(),
                })
                .collect(),
            len: 0,
            capacity,
        }
    }

    /// Gives a cache room for this many tokens, as far as the context goes. It grows in a few large steps.
    fn reserve(&self, cache: &mut Cache<Self>, tokens: usize) {
        if tokens.min(self.limits().context) <= cache.capacity {
            return;
        }
        let mut larger = self.cache(tokens.max(2 * cache.capacity));
        for (new, old) in larger.layers.iter_mut().zip(&cache.layers) {
            tensor! {
                mut new.k[h, 0 + u, d] = old.k[h, u, d];
                mut new.v[h, 0 + u, d] = old.v[h, u, d];
            }
        }
        larger.len = cache.len;
        *cache = larger;
    }

    /// Feeds more tokens, and returns the logits of the one that follows them.
    fn forward(&self, ids: &[u32], cache: &mut Cache<Self>) -> Result<Logits> {
        let (total, capacity, vocabulary) = (
            cache.len + ids.len(),
            cache.capacity,
            self.limits().vocabulary,
        );
        ensure!(
            total <= capacity,
            "{total} tokens do not fit a cache for {capacity}"
        );
        let largest = *ids
            .iter()
            .max()
            .context("the model needs at least one token")?;
        ensure!(
            (largest as usize) < vocabulary,
            "token {largest} is not in the model's vocabulary of {vocabulary}"
        );
        let mut last = None;
        for piece in ids.chunks(PIECE) {
            let ids =
                Tensor::from_fn_of((Dyn(piece.len()),), |[t]| piece[t].into()).to(&self.layers().1);
            last = Some(
                self.hidden(&ids, &mut cache.layers, Past::Known(cache.len))
                    .at::<0>(-1),
            );
            cache.len += piece.len();
        }
        Ok(self.logits(&last.expect("there is a token")))
    }
}

/// The keys and values of the tokens seen so far.
pub struct Cache<M: Decoder> {
    pub(crate) layers: Vec<Layer<M>>,
    pub(crate) len: usize,
    pub(crate) capacity: usize,
}

pub type Layer<M> = KeysAndValues<<M as Decoder>::Heads, <M as Decoder>::Head>;

pub struct KeysAndValues<H, D> {
    pub k: Tensor<(H, Dyn<'c'>, D)>,
    pub v: Tensor<(H, Dyn<'c'>, D)>,
}

impl<M: Decoder> Cache<M> {
    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}
