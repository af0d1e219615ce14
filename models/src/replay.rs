//! Feeds a model single tokens by replaying one captured step, where it is on a GPU.

use crate::decoder::{Cache, Decoder, KeysAndValues, Logits, Past, Tokens};
use anyhow::Result;
use indicial::{Captured, prelude::*};

/// A cache on a GPU starts with room for so many tokens, since each growth takes a new capture.
const LEAST_ROOM: usize = 512;

type Stack<M> = Tensor<(<M as Decoder>::Heads, Dyn<'c'>, <M as Decoder>::Head)>;
/// A token, and the number of those before it.
type Token = (Tensor<(Tokens,), i64>, Tensor<R0, i64>);
type Step<M> = Captured<Vec<[Stack<M>; 2]>, Token, Logits>;

/// A model with its cache.
pub struct Feeder<'a, M: Decoder> {
    model: &'a M,
    cache: Cache<M>,
    /// While there is one, it has the cache's layers.
    step: Option<Step<M>>,
}

impl<'a, M: Decoder> Feeder<'a, M> {
    pub fn new(model: &'a M) -> Self {
        let room = if model.layers().1.is_cpu() {
            0
        } else {
            LEAST_ROOM
        };
        Self {
            model,
            cache: model.cache(room),
            step: None,
        }
    }

    /// Forgets all but the first `len` tokens.
    pub fn truncate(&mut self, len: usize) {
        self.cache.truncate(len);
    }

    /// Makes room for this many tokens in all.
    pub fn reserve(&mut self, tokens: usize) -> Result<()> {
        if tokens > self.cache.capacity {
            self.end_step()?;
            self.model.reserve(&mut self.cache, tokens);
        }
        Ok(())
    }

    /// The logits of the token that follows these.
    pub fn feed(&mut self, ids: &[u32]) -> Result<Logits> {
        self.reserve(self.cache.len + ids.len())?;
        let (
            model,
            Cache {
                layers,
                len,
                capacity,
            },
        ) = (self.model, &mut self.cache);
        let device = model.layers().1;
        let fits = |id: u32| *len < *capacity && (id as usize) < model.limits().vocabulary;
        let token: Token = match *ids {
            [id] if !device.is_cpu() && fits(id) => (
                Tensor::full_of((Dyn(1),), id.into()),
                Tensor::from(*len as i64),
            ),
            _ => {
                return self
                    .end_step()
                    .and_then(|()| model.forward(ids, &mut self.cache));
            }
        };
        let step = match &mut self.step {
            Some(step) => step,
            None => {
                let state = Vec::from_iter(layers.iter().map(|it| [it.k.clone(), it.v.clone()]));
                let step = device.capture(&state, &token, |state, (id, past)| {
                    let mut layers =
                        Vec::from_iter(state.drain(..).map(|[k, v]| KeysAndValues { k, v }));
                    let hidden = model.hidden(id, &mut layers, Past::Stored(past));
                    state.extend(layers.into_iter().map(|it| [it.k, it.v]));
                    model.logits(&hidden.at::<0>(0))
                })?;
                layers.clear();
                self.step.insert(step)
            }
        };
        let logits = step.replay(&token)?;
        *len += 1;
        Ok(logits)
    }

    fn end_step(&mut self) -> Result<()> {
        if let Some(step) = &self.step {
            let layers = step
                .state()?
                .into_iter()
                .map(|[k, v]| KeysAndValues { k, v });
            (self.cache.layers, self.step) = (layers.collect(), None);
        }
        Ok(())
    }
}
