//! A small language model, and made-up text for it.

use indicial::{nn::*, prelude::*};

type Width = Dyn<'c'>;
type Hidden = Dyn<'h'>;
type Alphabet = Dyn<'a'>;
/// One example in each row.
pub type Text = Tensor<(Dyn<'n'>, Dyn<'t'>), i64>;

#[derive(Clone, Copy)]
pub struct Dimensions {
    pub alphabet: usize,
    pub context: usize,
    pub width: usize,
    pub blocks: usize,
}

impl Dimensions {
    pub fn text(self, examples: usize, rng: &mut Rng) -> Text {
        let shape = (Dyn(examples), Dyn(self.context + 1));
        Tensor::uniform_of(shape, 0, self.alphabet as i64, rng)
    }
}

#[derive(Module)]
struct Block {
    norms: [LayerNorm<Width>; 2],
    attention: MultiheadAttention<Width>,
    up: Linear<Width, Hidden>,
    down: Linear<Hidden, Width>,
}

#[derive(Module)]
pub struct Transformer {
    letters: Embedding<Alphabet, Width>,
    places: Embedding<Dyn<'p'>, Width>,
    blocks: Vec<Block>,
    head: Linear<Width, Alphabet>,
}

impl Transformer {
    pub fn new(dimensions: Dimensions, rng: &mut Rng) -> Self {
        let width = Dyn(dimensions.width);
        let hidden = Dyn(4 * dimensions.width);
        let alphabet = Dyn(dimensions.alphabet);
        let block = |_| Block {
            norms: [LayerNorm::new(width), LayerNorm::new(width)],
            attention: MultiheadAttention::new(width, 4, rng),
            up: Linear::new(width, hidden, rng),
            down: Linear::new(hidden, width, rng),
        };
        Self {
            blocks: (0..dimensions.blocks).map(block).collect(),
            letters: Embedding::new(alphabet, width, rng),
            places: Embedding::new(Dyn(dimensions.context), width, rng),
            head: Linear::new(width, alphabet, rng),
        }
    }

    /// The mean loss of predicting each next letter of these examples.
    pub fn loss(&self, text: &Text, examples: &Tensor<(Dyn<'b'>,), i64>) -> Tensor<R0> {
        let batch = text.index_select::<0, _>(examples);
        let ids = batch.slice(s![.., ..-1]);
        let mut x =
            tensor!(x[b, t, c] = self.letters.weight[ids[b, t], c] + self.places.weight[0 + t, c]);
        for block in &self.blocks {
            let [before_attention, before_layers] = &block.norms;
            x += block
                .attention
                .forward_causal(&before_attention.forward(&x));
            let hidden = block.up.forward(&before_layers.forward(&x)).gelu();
            x += block.down.forward(&hidden);
        }
        cross_entropy(&self.head.forward(&x), &batch.slice(s![.., 1..]))
    }
}
