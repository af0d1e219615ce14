//! Trains a small convolutional network on handwritten digits:
//! `cargo run --release --example digits -- [--device cuda]`.
//!
//! The digits are by E. Alpaydin and C. Kaynak; `data/README.md` has the licence.

use indicial::prelude::*;
use std::{env, error::Error, fs};

const CHANNELS: usize = 16;
const EPOCHS: usize = 20;
const BATCH: usize = 32;
const CURVE: &str = "digits-loss.svg";

type Images<B> = Tensor<(B, Const<8>, Const<8>)>;

#[derive(Module)]
struct Network {
    filters: Tensor<R3<CHANNELS, 3, 3>>,
    offsets: Tensor<R1<CHANNELS>>,
    weights: Tensor<R4<10, CHANNELS, 6, 6>>,
    biases: Tensor<R1<10>>,
}

impl Network {
    fn new(rng: &mut Rng) -> Self {
        Self {
            filters: Tensor::normal(0.0, 0.3, rng).requires_grad(),
            offsets: Tensor::zeros().requires_grad(),
            weights: Tensor::normal(0.0, 0.03, rng).requires_grad(),
            biases: Tensor::zeros().requires_grad(),
        }
    }

    fn forward<B: Dim>(&self, x: &Images<B>) -> Tensor<(B, Const<10>)> {
        tensor! {
            features[b, c, i, j] = relu(x[b, i + p, j + q] * self.filters[c, p, q] + self.offsets[c]);
            logits[b, d] = features[b, c, i, j] * self.weights[d, c, i, j] + self.biases[d]
        }
    }
}

struct Digits {
    images: Images<Dyn<'n'>>,
    labels: Tensor<(Dyn<'n'>,), i64>,
}

impl Digits {
    /// Every fifth row is held out for the test.
    fn load(is_test: bool, device: &Device) -> Result<Self, Box<dyn Error>> {
        let rows = include_str!("data/digits.csv")
            .lines()
            .enumerate()
            .filter(|(row, _)| (row % 5 == 0) == is_test);
        let numbers: Vec<u8> = rows
            .flat_map(|(_, line)| line.split(',').map(str::parse))
            .collect::<Result<_, _>>()?;
        let count = Dyn::<'n'>(numbers.len() / 65);
        let table = Tensor::from_vec(numbers, (count, Const::<65>))?.to(device);
        let images = tensor!(images[n, i < 8, j < 8] = table[n, 8 * i + j] as f32 / 16.0);
        Ok(Self {
            images,
            labels: table.at::<1>(-1).cast(),
        })
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => Device::cpu(),
        [flag, name] if flag == "--device" => name.parse()?,
        _ => return Err("the only option is `--device`, with a name such as cuda".into()),
    };
    let (train, test, mut rng) = (
        Digits::load(false, &device)?,
        Digits::load(true, &device)?,
        Rng::new(0),
    );
    let (mut network, mut optimizer, mut losses) =
        (Network::new(&mut rng), nn::AdamW::new(0.0), Vec::new());
    nn::to(&mut network, &device);
    let steps = train.labels.len().div_ceil(BATCH);
    let schedule = nn::Schedule::cosine(0.02, 0.0, (EPOCHS * steps) as u64).warm_up(steps as u64);

    for epoch in 1..=EPOCHS {
        let mut total = 0.0;
        for batch in nn::shuffled_batches(train.labels.len(), BATCH, &mut rng) {
            let batch = batch.to(&device);
            let logits = network.forward(&train.images.index_select::<0, _>(&batch));
            let loss = nn::cross_entropy(&logits, &train.labels.index_select::<0, _>(&batch));
            optimizer.rate = schedule.at(optimizer.steps());
            optimizer.step(&mut network, &loss.backward());
            total += loss.item();
        }
        losses.push(total / steps as f32);
        println!("epoch {epoch:>2}/{EPOCHS}  loss {:.4}", losses[epoch - 1]);
    }

    let predicted = no_grad(|| network.forward(&test.images)).argmax::<1>();
    draw(&test, &predicted);
    match fs::write(CURVE, curve(&losses)) {
        Ok(()) => println!("wrote the loss curve to {CURVE}"),
        Err(error) => eprintln!("cannot write {CURVE}: {error}"),
    }
    println!(
        "test accuracy {:.1}%",
        100.0 * predicted.eq(&test.labels).cast::<f32>().mean_all().item()
    );
    Ok(())
}

fn draw(digits: &Digits, predicted: &Tensor<(Dyn<'n'>,), i64>) {
    let shown = [1, 8, 16, 23];
    println!();
    for row in 0..8 {
        let shade = |n, column| {
            ["  ", "░░", "▒▒", "▓▓", "██"]
                [(digits.images.get([n, row, column]) * 4.0).round() as usize]
        };
        println!(
            "{}",
            shown
                .map(|n| (0..8).map(|column| shade(n, column)).collect::<String>())
                .join("  ")
        );
    }
    let caption = |n| {
        format!(
            "{:^16}",
            format!("{} (truly {})", predicted.get([n]), digits.labels.get([n]))
        )
    };
    println!("{}\n", shown.map(caption).join("  "));
}

/// The loss of each epoch on a logarithmic scale.
fn curve(losses: &[f32]) -> String {
    let (least, most) = losses.iter().fold((f32::MAX, 0.0), |(least, most), &loss| {
        (loss.min(least), loss.max(most))
    });
    let point = |(epoch, loss): (usize, &f32)| {
        format!(
            "{},{:.1} ",
            70 + 400 * epoch / (EPOCHS - 1),
            20.0 + 220.0 * (most / loss).ln() / (most / least).ln()
        )
    };
    let points: String = losses.iter().enumerate().map(point).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 500 280" font-family="sans-serif" font-size="12">
<rect width="500" height="280" fill="#fff"/><path d="M70 20V240H470" fill="none" stroke="#888"/>
<polyline points="{points}" fill="none" stroke="#26c" stroke-width="2"/>
<g text-anchor="end"><text x="64" y="24">{most:.4}</text><text x="64" y="244">{least:.4}</text></g>
<g text-anchor="middle"><text x="70" y="258">1</text><text x="470" y="258">{EPOCHS}</text>
<text x="270" y="270">epoch</text><text x="270" y="14">training loss, logarithmic</text></g>
</svg>
"##
    )
}
