//! The path through NCCL, on the CUDA emulator with its two GPUs and the mock in `nccl.cpp`.

use crate::{
    job::{Launcher, Rank, assert_mentions, message, split},
    network::{assert_ranks_reached, trained_alone, trained_together, weights_file},
    tensors::{check_copies, check_empty_tensors, check_reductions},
    training::check_awkward_gradients,
};
use indicial::prelude::*;
use indicial_distributed::Reduction;
use std::{
    cell::RefCell,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

/// The libraries' path, with the mock first.
static WITH_MOCK: LazyLock<String> = LazyLock::new(|| {
    let emulator = PathBuf::from(env::var("EMULATOR_LIBRARY").expect("needs tests/gpu/emulated"));
    let folder = emulator.with_file_name("nccl");
    fs::create_dir_all(&folder).unwrap();
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let status = Command::new("g++")
        .args(["-std=c++17", "-Wall", "-shared", "-fPIC", "-I"])
        .arg(package.join("../tests/gpu/emulator"))
        .arg(package.join("tests/distributed/nccl.cpp"))
        .arg(emulator)
        .arg("-o")
        .arg(folder.join("libnccl.so.2"))
        .status();
    assert!(status.unwrap().success());
    format!(
        "{}:{}",
        folder.display(),
        env::var("LD_LIBRARY_PATH").unwrap()
    )
});

fn split_with_mock(parent: impl FnOnce(&Launcher), rank: impl FnOnce(Rank)) {
    split(
        |launcher| parent(&launcher.with("LD_LIBRARY_PATH", &*WITH_MOCK)),
        rank,
    );
}

#[test]
#[ignore = "needs tests/gpu/emulated"]
fn each_rank_gets_its_gpu_and_exchanges_tensors_there() {
    split_with_mock(
        |launcher| launcher.succeed(2, ""),
        |Rank { world, .. }| {
            let gpu = &world.cuda().unwrap();
            assert_eq!(gpu.to_string(), format!("cuda:{}", world.rank()));
            check_copies::<bool>(&world, gpu);
            check_copies::<f64>(&world, gpu);
            check_reductions::<f32>(&world, gpu);
            check_reductions::<f64>(&world, gpu);
            check_reductions::<bf16>(&world, gpu);
            check_reductions::<i32>(&world, gpu);
            check_reductions::<i64>(&world, gpu);
            check_empty_tensors(&world, gpu);
        },
    );
}

#[test]
#[ignore = "needs tests/gpu/emulated"]
fn gpus_train_as_one_process_does_on_the_cpu() {
    split_with_mock(
        |launcher| {
            let expected = trained_alone();
            let sharing = launcher.with("NCCL_MULTI_RANK_GPU_ENABLE", "1");
            // Here dropped memory is unmapped at once, so an exchange that outlives its arrays faults.
            let scarce = launcher.with("EMULATOR_SCARCE_MEMORY", "1");
            for (launcher, ranks, role) in [
                (launcher, 2, "average"),
                (&scarce, 2, "backward"),
                (&sharing, 3, "backward"),
            ] {
                launcher.succeed(ranks, role);
                assert_ranks_reached(&expected, launcher.folder(), ranks);
            }
        },
        |rank| {
            let network = trained_together(&rank.world, &rank.world.cuda().unwrap(), &rank.role);
            nn::save(&network, weights_file(&rank.folder, rank.world.rank())).unwrap();
        },
    );
}

#[test]
#[ignore = "needs tests/gpu/emulated"]
fn half_types_strides_and_empty_lookups_get_their_means() {
    split_with_mock(
        |launcher| {
            let sharing = launcher.with("NCCL_MULTI_RANK_GPU_ENABLE", "1");
            sharing.succeed(3, "");
        },
        |Rank { world, .. }| check_awkward_gradients(&world, &world.cuda().unwrap()),
    );
}

/// The emulator's log of this rank's launches, stream orders and reductions during `work`.
fn events<T>(work: impl FnOnce() -> T) -> (Vec<String>, T) {
    let path = env::var("EMULATOR_LOG").unwrap();
    let before = fs::read_to_string(&path).unwrap().len();
    let value = work();
    let log = fs::read_to_string(&path).unwrap();
    let kinds = log[before..]
        .lines()
        .map(|line| line.split(' ').next().unwrap());
    let kept = kinds.filter(|kind| !["allocate", "upload"].contains(kind));
    (kept.map(String::from).collect(), value)
}

#[test]
#[ignore = "needs tests/gpu/emulated"]
fn buckets_are_sent_while_the_backward_pass_goes_on() {
    split_with_mock(
        |launcher| launcher.succeed(2, ""),
        |Rank { world, .. }| {
            let gpu = world.cuda().unwrap();
            world.set_bucket_bytes(32);
            let mut weights =
                [1.0, 2.0, 3.0].map(|value| Tensor::<R1<8>>::full(value).requires_grad());
            nn::to(&mut weights, &gpu);
            let x = Tensor::<R1<8>>::full(world.rank() as f32 + 1.0).to(&gpu);
            // The order of use is not that of the fields.
            let step = |order: &[usize]| {
                let product = order
                    .iter()
                    .fold(x.clone(), |x, &layer| x * &weights[layer]);
                let loss = product.sum_all();
                let (log, gradients) = events(|| world.backward(&weights, &loss).unwrap());
                let slopes = weights
                    .each_ref()
                    .map(|weight| gradients.of(weight).to_vec()[7]);
                (log, slopes)
            };
            let sends = |log: &[String]| -> Vec<usize> {
                (0..log.len())
                    .filter(|&at| log[at] == "all_reduce")
                    .collect()
            };
            let has_launch = |log: &[String]| log.iter().any(|event| event == "launch");

            let (log, slopes) = step(&[1, 2, 0]);
            assert_eq!(slopes, [9.0, 4.5, 3.0]);
            assert!(!has_launch(&log[sends(&log)[0]..]), "{log:?}");

            let (log, slopes) = step(&[1, 2, 0]);
            assert_eq!(slopes, [9.0, 4.5, 3.0]);
            let [first, second, third] = sends(&log)[..] else {
                panic!("each gradient is sent once: {log:?}");
            };
            assert!(
                has_launch(&log[first..second]) && has_launch(&log[second..third]),
                "{log:?}"
            );
            for send in [first, second, third] {
                assert_eq!(log[send - 2..send], ["record", "wait"], "{log:?}");
            }
            // One more wait joins the streams at the end, and the host waits for neither.
            assert_eq!(
                log.iter().filter(|event| *event == "wait").count(),
                4,
                "{log:?}"
            );
            assert!(!log.contains(&"synchronize".into()), "{log:?}");

            // One rank uses a weight again after its bucket has gone, and leaves another out.
            let (log, slopes) = step([&[1, 2, 0][..], &[0, 2, 0]][world.rank()]);
            assert_eq!(slopes, [9.0, 1.5, 2.0]);
            assert_eq!(sends(&log).len(), 4, "{log:?}");
        },
    );
}

#[test]
#[ignore = "needs tests/gpu/emulated"]
fn tensors_in_the_wrong_place_are_errors_on_every_rank() {
    split_with_mock(
        |launcher| launcher.succeed(2, ""),
        |Rank { world, .. }| {
            let gpu = world.cuda().unwrap();
            let x = Tensor::from([1.0f32]);
            let sum_on = |device: &Device| world.all_reduce(&x.to(device), Reduction::Sum);
            let mixed = sum_on(&[Device::cpu(), gpu.clone()][world.rank()]);
            assert_mentions(
                &message(mixed),
                "on the CPU for rank 0, but f32 [1] on a GPU for rank 1",
            );

            assert_eq!(sum_on(&gpu).unwrap().to_vec(), [2.0]);
            let second = sum_on(&Device::cuda(0).unwrap());
            assert_mentions(
                &message(second),
                "on rank 1: a rank exchanges the tensors of one GPU",
            );

            let refusal = RefCell::new(String::new());
            let state = x.to(&gpu);
            let captured = gpu.capture(&state, &state, |_, input| {
                refusal.replace(message(world.all_reduce(input, Reduction::Sum)));
                input.clone()
            });
            captured.unwrap();
            assert_mentions(
                &refusal.take(),
                "cannot exchange tensors with other processes inside `capture`",
            );
            assert_eq!(sum_on(&gpu).unwrap().to_vec(), [2.0]);
        },
    );
}

#[test]
#[ignore = "needs tests/gpu/emulated"]
fn failures_of_nccl_name_their_cause() {
    split(
        |launcher| {
            let mocked = launcher.with("LD_LIBRARY_PATH", &*WITH_MOCK);
            mocked
                .with("MOCK_NCCL_VERSION", "2804")
                .succeed(2, "version code 2804, but 2.13");
            // The loader stops at a file of that name, so no NCCL that is installed can serve.
            let folder = launcher.folder();
            for name in ["libnccl.so.2", "libnccl.so"] {
                fs::write(folder.join(name), "").unwrap();
            }
            let broken = launcher.with(
                "LD_LIBRARY_PATH",
                format!("{}:{}", folder.display(), *WITH_MOCK),
            );
            broken.succeed(2, "libnccl.so.2: file too short); install it");

            assert_mentions(
                &mocked.fail(3, ""),
                "to the other ranks: invalid usage. Duplicate GPU",
            );
            assert_mentions(
                &mocked.with("MOCK_NCCL_FAILS", "1").fail(2, ""),
                "on rank 1, which ends the job: NCCL failed to reduce a tensor: system error. the link is down",
            );
        },
        |Rank { world, role, .. }| {
            let x = Tensor::from([1.0f32]);
            let on_gpu = world.all_reduce(&x.to(&world.cuda().unwrap()), Reduction::Sum);
            assert_mentions(&message(on_gpu), &role);
            assert_eq!(
                world.all_reduce(&x, Reduction::Sum).unwrap().to_vec(),
                [2.0]
            );
        },
    );
}
