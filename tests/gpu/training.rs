//! Training steps that never wait: draws on the device, bundled optimizers and whole captured steps.

use crate::{child::*, support::*};
use indicial::{KernelKind, prelude::*};
use indicial_models::{
    lora::Ids,
    scratch::{self, Gpt, Sizes},
};
use std::ffi::OsStr;

#[derive(Module)]
struct Net<E: Float> {
    table: nn::Embedding<Any, Any, E>,
    norm: nn::BatchNorm<Any, E>,
    /// One leaf in two fields.
    tied: [nn::Linear<Any, Any, E>; 2],
}

type Labels = Tensor<(Any,), i64>;

fn net<E: Float>(on: &Device) -> Net<E> {
    let rng = &mut Rng::new(1);
    let layer = nn::Linear::new(Dyn(8), Dyn(8), rng);
    let mut net = Net {
        table: nn::Embedding::new(Dyn(8), Dyn(8), rng),
        norm: nn::BatchNorm::new(Dyn(8)),
        tied: [layer.clone(), layer],
    };
    nn::to(&mut net, on);
    net
}

fn loss<E: Float>(net: &mut Net<E>, [ids, labels]: &[Labels; 2], rng: &mut Rng) -> Tensor<R0, E> {
    let x = net.norm.forward_train(&net.table.forward(ids));
    let x = nn::Dropout::new(0.25).forward(&net.tied[0].forward(&x), Some(rng));
    nn::cross_entropy(&net.tied[1].forward(&x), labels)
}

fn labels(on: &Device, len: usize, seed: u64) -> [Labels; 2] {
    [0, 1].map(|n| Tensor::uniform_of((Dyn(len),), 0, 8, &mut Rng::new(2 * seed + n)).to(on))
}

/// A run whose steps meet a checkpoint, a short batch, a written weight and a clone that is kept.
fn run<E: Float, O: nn::Optimizer>(on: &Device, new: impl Fn() -> O) -> Vec<AnyTensor> {
    let (mut net, mut optimizer, mut rng) = (net::<E>(on), new(), Rng::new(3));
    let mut step = nn::TrainingStep::new(loss::<E>)
        .clip(0.5)
        .schedule(nn::Schedule::cosine(0.05, 0.01, 12).warm_up(3));
    let (folder, mut results) = (tempfile::tempdir().unwrap(), Vec::new());
    let path = folder.path().join("checkpoint");
    for number in 0..13 {
        let batch = labels(&Device::cpu(), if number == 5 { 7 } else { 16 }, number);
        results.push(
            step.run(&mut net, &mut optimizer, &mut rng, &batch)
                .unwrap()
                .into(),
        );
        if [1, 8, 12].contains(&number) {
            assert_eq!(step.is_recorded(), !on.is_cpu(), "after step {number}");
        }
        match number {
            2 => nn::save_training(&net, &optimizer, &rng, &path).unwrap(),
            3 => {
                optimizer = new();
                rng = nn::load_training(&mut net, &mut optimizer, &path).unwrap();
            }
            7 => no_grad(|| net.table.weight *= 0.5),
            9 => results.push(net.table.weight.detach().into()),
            _ => {}
        }
    }
    assert_eq!(
        (optimizer.steps(), rng),
        (12, after_draws(3, (11 * 16 + 7) * 8))
    );
    results.extend([net.tied[0].weight.detach(), net.tied[1].weight.detach()].map(Into::into));
    results.push(net.norm.running_var.into());
    results
}

fn after_draws(seed: u64, len: usize) -> Rng {
    let mut rng = Rng::new(seed);
    drop(Tensor::uniform_of((Dyn::<'_'>(len),), 0f32, 1.0, &mut rng));
    rng
}

/// A seed whose draw at this position rounds to 1, and so is drawn again.
fn seed_with_a_refusal(position: u64) -> u64 {
    let unshift = |x: u64, by: u32| x ^ x >> by ^ x >> by >> by;
    let mixed = unshift(u64::MAX - 5, 31).wrapping_mul(0x3196_42B2_D24D_8EC3);
    let state = unshift(unshift(mixed, 27).wrapping_mul(0x96DE_1B17_3F11_9089), 30);
    state.wrapping_sub((position + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}

gpu_tests! {
    fn dropout_draws_what_the_host_draws(gpu) {
        for position in [0, 3000, 9002, 9003, 50_000] {
            let seed = seed_with_a_refusal(position);
            let plain = seed.wrapping_add(18_006u64.wrapping_mul(0x9E37_79B9_7F4A_7C15));
            assert_eq!(after_draws(seed, 18_006).state() == plain, position == 50_000);
            agree(gpu, 0.0, |on| {
                let (x, dropout, mut rng) = (vector(on, 9003, 1), nn::Dropout::new(0.3), Rng::new(seed));
                let y = dropout.forward(&dropout.forward(&x, Some(&mut rng)), Some(&mut rng));
                assert_eq!(rng, after_draws(seed, 18_006));
                y + Tensor::uniform_of(x.shape(), 0.0, 1.0, &mut rng).to(on)
            });
        }
    }

    fn a_captured_step_gives_the_losses_of_the_plain_loop(gpu) {
        let compare = |tolerance, run: fn(&Device) -> _| assert_all_close(run(gpu), run(&Device::cpu()), tolerance);
        compare(2e-4, |on| run::<f32, _>(on, || nn::Sgd::new(0.0, 0.9)));
        compare(1e-6, |on| run::<f64, _>(on, || scratch::optimizer(0.0)));
        compare(5e-2, |on| run::<bf16, _>(on, || nn::Sgd::new(0.0, 0.0)));
    }

    fn a_replay_reports_a_label_out_of_range(gpu) {
        let (mut net, mut optimizer, mut rng) = (net::<f32>(gpu), nn::Sgd::new(0.1, 0.9), Rng::new(0));
        let mut step = nn::TrainingStep::new(loss::<f32>);
        let mut take = |batch| step.run(&mut net, &mut optimizer, &mut rng, &batch).map(|it| it.item());
        (0..2).for_each(|seed| _ = take(labels(gpu, 16, seed)).unwrap());
        let [ids, mut wrong] = labels(gpu, 16, 2);
        tensor!(mut wrong[3] = 8);
        assert!(take([ids, wrong]).unwrap_err().to_string().contains("position 8"));
        assert!(take(labels(gpu, 16, 3)).unwrap().is_finite());
    }
}

fn count(events: &[String], wanted: &str) -> usize {
    events.iter().filter(|it| it.starts_with(wanted)).count()
}

/// Nothing is computed, so the sizes can be real ones.
#[test]
#[ignore = "needs the emulator"]
fn gpt2_is_bound_to_tensor_cores_and_its_step_never_waits() {
    let settings = [
        ("EMULATOR_IDLE", "1"),
        ("EMULATOR_PROCESSORS", "108"),
        ("EMULATOR_ARCHITECTURE", "80"),
        ("EMULATOR_MEMORY", "80000000000"),
    ];
    observed(
        &settings.map(|(name, value)| (name, OsStr::new(value))),
        |gpu| {
            let mut model =
                nn::skip_init(|| Gpt::<bf16>::new(Sizes::SMALLEST_GPT2, &mut Rng::new(0)));
            nn::to(&mut model, gpu);
            let (mut optimizer, mut rng) = (scratch::optimizer(1e-4), Rng::new(0));
            let batch: [Ids; 2] = [(); 2]
                .map(|()| Tensor::uniform_of((Dyn(8), Dyn(1024)), 0, 50257, &mut rng).to(gpu));

            let (mut gradients, trace) =
                indicial::trace(|| model.loss(&batch[0], &batch[1]).backward());
            let is_product = |kind| {
                matches!(
                    kind,
                    KernelKind::Contraction | KernelKind::Tile | KernelKind::Chain
                )
            };
            let products = Vec::from_iter(trace.kernels().iter().filter(|it| is_product(it.kind)));
            assert_eq!(products.len(), 3 * (12 * 5 + 1), "{trace}");
            assert!(
                products.iter().all(|it| it.tensor_cores.is_some()),
                "{trace}"
            );
            assert!(trace.kernels().len() < 12 * 50, "{trace}");

            optimizer.step(&mut model, &gradients);
            let passes = events(|| gradients = model.loss(&batch[0], &batch[1]).backward());
            let clipping = events(|| nn::clip_gradients(&model, &mut gradients, 1.0));
            let update = events(|| optimizer.step(&mut model, &gradients));
            assert_eq!(
                [&passes, &clipping, &update].map(|it| count(it, "synchronize")),
                [0, 1, 0]
            );
            // There are 148 parameters.
            assert!(
                count(&clipping, "launch") < 30 && count(&update, "launch") < 40,
                "{clipping:?} {update:?}"
            );

            let mut step =
                nn::TrainingStep::new(|model: &mut Gpt<bf16>, [ids, next]: &[Ids; 2], _| {
                    model.loss(ids, next)
                })
                .clip(1.0);
            let mut take = || {
                events(|| {
                    step.run(&mut model, &mut optimizer, &mut rng, &batch)
                        .unwrap()
                })
            };
            let [_, _, _, steady] = [(); 4].map(|()| take());
            // The numbers of the optimizer go up, and the loss is copied out of the graph.
            assert_eq!(steady, ["upload 11840", "replay", "launch"]);
        },
    );
}
