//! A model in which each example decides what is used, and comparisons of trained weights.

use indicial::{nn::*, prelude::*};
use indicial_distributed::World;
use std::path::{Path, PathBuf};

pub const EXAMPLES: usize = 23;
/// The last batch has 2 examples, so some ranks get none.
pub const BATCH: usize = 7;
const EPOCHS: usize = 2;

type Width = Const<5>;
type Examples = Tensor<(Dyn<'b'>,), i64>;

#[derive(Module)]
pub struct Network {
    /// Its gradient is row-sparse, except where example 3 is.
    table: Embedding<Const<40>, Width>,
    /// The expert's examples use it a second time.
    hidden: Linear<Width, Width>,
    /// Only examples 0, 9 and 18 use it.
    expert: Linear<Width, Width>,
    never_used: Linear<Width, Width>,
    frozen: Tensor<(Width,)>,
    gain: Tensor<(Width,)>,
    tied_gain: Tensor<(Width,)>,
    wide: Tensor<(Width,), f64>,
    #[module(buffer)]
    counter: Tensor<R0, i64>,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let rng = &mut Rng::new(seed);
        let gain = Tensor::uniform(0.5, 1.0, rng).requires_grad();
        Self {
            table: Embedding::new(Const, Const, rng),
            hidden: Linear::new(Const, Const, rng),
            expert: Linear::new(Const, Const, rng),
            never_used: Linear::new(Const, Const, rng),
            frozen: Tensor::uniform(0.0, 1.0, rng),
            tied_gain: gain.clone(),
            gain,
            wide: Tensor::uniform(0.5, 1.0, rng).requires_grad(),
            counter: Tensor::from(seed as i64),
        }
    }

    /// The mean over the examples.
    pub fn loss(&self, examples: &Examples) -> Tensor<R0> {
        let examples = examples.to_vec();
        // Some examples share a row.
        let rows_of = |is_chosen: fn(i64) -> bool| {
            let chosen = examples.iter().filter(|&&example| is_chosen(example));
            let rows: Vec<i64> = chosen.map(|example| example % 17).collect();
            let shape = (Dyn::<'b'>(rows.len()),);
            let rows = Tensor::from_vec(rows, shape).unwrap();
            (!rows.is_empty()).then(|| rows.to(&self.gain.device()))
        };
        let cost = |y: Tensor<(Dyn<'b'>, Width)>| {
            tensor!(cost[] = sum[b, c](square(
                y[b, c] * self.gain[c] * self.wide[c] as f32 + self.tied_gain[c] - self.frozen[c]
            )))
        };
        let mut total = cost(
            self.hidden
                .forward(&self.table.forward_sparse(&rows_of(|_| true).unwrap())),
        );
        if let Some(rows) = rows_of(|example| example % 9 == 0) {
            let x = self.expert.forward(&self.table.forward_sparse(&rows));
            total += cost(self.hidden.forward(&x));
        }
        if let Some(rows) = rows_of(|example| example == 3) {
            total += cost(self.table.forward(&rows));
        }
        total / examples.len()
    }
}

/// With momentum and decay, a gradient of zeros moves weights that a missing one leaves.
pub fn optimizer() -> Sgd {
    let mut optimizer = Sgd::new(0.02, 0.9);
    optimizer.weight_decay = 0.1;
    optimizer
}

/// One process on the whole of each batch, with nothing from the crate under test.
pub fn trained_alone() -> Network {
    let mut network = Network::new(0);
    let mut optimizer = optimizer();
    let rng = &mut Rng::new(1);
    for _ in 0..EPOCHS {
        for batch in shuffled_batches(EXAMPLES, BATCH, rng) {
            let gradients = network.loss(&batch).backward();
            optimizer.step(&mut network, &gradients);
        }
    }
    network
}

/// The role names the method: `average` or `backward`. Each rank starts from weights of its own.
pub fn trained_together(world: &World, device: &Device, role: &str) -> Network {
    let mut network = Network::new(world.rank() as u64);
    nn::to(&mut network, device);
    world.broadcast(&mut network).unwrap();
    // Some buckets then have one member, and others several.
    world.set_bucket_bytes(128);
    let mut optimizer = optimizer();
    let rng = &mut Rng::new(1);
    for _ in 0..EPOCHS {
        for share in world.shuffled_batches(EXAMPLES, BATCH, rng).unwrap() {
            let loss = network.loss(&share.positions) * share.weight;
            let gradients = if role == "backward" {
                world.backward(&network, &loss).unwrap()
            } else {
                let mut gradients = loss.backward();
                world.average(&network, &mut gradients).unwrap();
                gradients
            };
            optimizer.step(&mut network, &gradients);
        }
    }
    network
}

pub fn weights_file(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("weights-{rank}.safetensors"))
}

fn values(path: &Path) -> Vec<(String, Vec<f64>)> {
    let file = Safetensors::open(path).unwrap();
    let read = |name: String| {
        let tensor = file.get_any(&name).unwrap().cast(DType::F64);
        let flat = tensor.reshape(&[tensor.layout().len()]).unwrap();
        (
            name,
            flat.try_into_tensor::<(Dyn<'n'>,), f64>().unwrap().to_vec(),
        )
    };
    file.names().into_iter().map(read).collect()
}

/// The ranks' files must hold the same bits, within 1e-5 of `expected`. They are removed.
#[track_caller]
pub fn assert_ranks_reached(expected: &impl Module, folder: &Path, ranks: usize) {
    let expected_file = folder.join("expected.safetensors");
    save(expected, &expected_file).unwrap();
    let expected = values(&expected_file);
    let found = values(&weights_file(folder, 0));
    assert_eq!(found.len(), expected.len());
    for ((name, found), (_, expected)) in found.iter().zip(&expected) {
        let is_close = found
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-5);
        assert!(
            is_close,
            "`{name}` on {ranks} ranks:\n{found:?}\n{expected:?}"
        );
    }
    let first = std::fs::read(weights_file(folder, 0)).unwrap();
    for rank in 0..ranks {
        let path = weights_file(folder, rank);
        assert!(
            std::fs::read(&path).unwrap() == first,
            "rank {rank} of {ranks} has other bits"
        );
        std::fs::remove_file(path).unwrap();
    }
}
