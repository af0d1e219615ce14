//! Trains a small transformer on the characters of a text file, and lets it write:
//! `cargo run --release --example characters -- book.txt [steps] [--device cuda]`.

use indicial::{nn::*, prelude::*};
use std::{collections::BTreeSet, env, error::Error, fs, process::ExitCode};

const CONTEXT: usize = 64;
const WINDOW: usize = CONTEXT + 1;
const BATCH: usize = 16;

type Width = Const<64>;
type Alphabet = Dyn<'a'>;

#[derive(Module)]
struct Block {
    norms: [LayerNorm<Width>; 2],
    attention: MultiheadAttention<Width>,
    up: Linear<Width, Const<256>>,
    down: Linear<Const<256>, Width>,
}

#[derive(Module)]
struct Model {
    letters: Embedding<Alphabet, Width>,
    positions: Embedding<Const<CONTEXT>, Width>,
    blocks: [Block; 2],
    norm: LayerNorm<Width>,
    head: Linear<Width, Alphabet>,
}

impl Model {
    fn new(alphabet: Alphabet, rng: &mut Rng) -> Self {
        let block = |()| Block {
            norms: [(); 2].map(|()| LayerNorm::new(Const)),
            attention: MultiheadAttention::new(Const, 4, rng),
            up: Linear::new(Const, Const, rng),
            down: Linear::new(Const, Const, rng),
        };
        Self {
            blocks: [(); 2].map(block),
            letters: Embedding::new(alphabet, Const, rng),
            positions: Embedding::new(Const, Const, rng),
            norm: LayerNorm::new(Const),
            head: Linear::new(Const, alphabet, rng),
        }
    }

    fn forward<B: Dim, T: Dim>(&self, ids: &Tensor<(B, T), i64>) -> Tensor<(B, T, Alphabet)> {
        let mut x = tensor!(x[b, t, c] = self.letters.weight[ids[b, t], c] + self.positions.weight[0 + t, c]);
        for block in &self.blocks {
            x += block.attention.forward_causal(&block.norms[0].forward(&x));
            x += block
                .down
                .forward(&block.up.forward(&block.norms[1].forward(&x)).gelu());
        }
        self.head.forward(&self.norm.forward(&x))
    }

    /// Draws the letter after `ids`. The greatest logit after adding Gumbel noise is a draw from the softmax.
    fn next(&self, ids: &[i64], rng: &mut Rng) -> i64 {
        let recent = &ids[ids.len().saturating_sub(CONTEXT)..];
        let device = self.head.weight.device();
        let recent =
            Tensor::from_fn_of((One, Dyn::<'t'>(recent.len())), |[_, t]| recent[t]).to(&device);
        let logits = no_grad(|| self.forward(&recent)).slice(s![0, -1]);
        let noise = Tensor::uniform_of(logits.shape(), 0.0, 1.0, rng).to(&device);
        tensor!(id[] = argmax[a](logits[a] / 0.8 - ln(-ln(noise[a])))).item()
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let (mut words, mut device) = (env::args().skip(1).collect::<Vec<_>>(), Device::cpu());
    if let Some(at) = words.iter().position(|word| word == "--device") {
        device = words
            .get(at + 1)
            .ok_or("`--device` needs a name, such as cuda")?
            .parse()?;
        words.drain(at..at + 2);
    }
    let path = words
        .first()
        .ok_or("name a text file, and after it the number of steps if not 1000")?;
    let steps = words.get(1).map_or(Ok(1000), |word| {
        word.parse()
            .map_err(|_| format!("`{word}` is not a number of steps"))
    })?;
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    let alphabet: Vec<char> = text.chars().collect::<BTreeSet<_>>().into_iter().collect();
    let ids: Vec<i64> = text
        .chars()
        .map(|letter| alphabet.partition_point(|&other| other < letter) as i64)
        .collect();
    if ids.len() <= CONTEXT {
        return Err(format!(
            "{path} has {} characters, but training needs more than {CONTEXT}",
            ids.len()
        )
        .into());
    }
    let mut written = ids[..1].to_vec();
    let (len, rng) = (ids.len(), &mut Rng::new(0));
    let (text, mut model) = (
        Tensor::from_vec(ids, (Dyn::<'n'>(len),))?.to(&device),
        Model::new(Dyn(alphabet.len()), rng),
    );
    nn::to(&mut model, &device);
    println!(
        "{len} characters of {} kinds, {} parameters",
        alphabet.len(),
        parameter_count(&model)
    );

    let (mut optimizer, schedule) = (
        AdamW::new(0.0),
        Schedule::cosine(6e-3, 3e-4, steps).warm_up(steps / 20),
    );
    for step in 1..=steps {
        let starts = Tensor::<R1<BATCH>, i64>::uniform(0, (len - CONTEXT) as i64, rng).to(&device);
        let windows = tensor!(windows[b, t < WINDOW] = text[starts[b] + t]);
        let loss = cross_entropy(
            &model.forward(&windows.slice(s![.., ..-1])),
            &windows.slice(s![.., 1..]),
        );
        let mut gradients = loss.backward();
        clip_gradients(&model, &mut gradients, 1.0);
        optimizer.rate = schedule.at(optimizer.steps());
        optimizer.step(&mut model, &gradients);
        if step % 50 == 0 || step == 1 {
            println!("step {step:>5}/{steps}  loss {:.3}", loss.item());
        }
    }
    (0..400).for_each(|_| written.push(model.next(&written, rng)));
    println!(
        "\n{}",
        written
            .iter()
            .map(|&id| alphabet[id as usize])
            .collect::<String>()
    );
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
