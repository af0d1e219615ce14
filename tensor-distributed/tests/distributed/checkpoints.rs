//! Checkpoints across jobs of different sizes, and jobs that die.

use crate::{
    job::{assert_mentions, message, split},
    network::{
        BATCH, EXAMPLES, Network, assert_ranks_reached, optimizer, trained_alone, weights_file,
    },
};
use indicial::{ErrorKind, prelude::*};
use indicial_distributed::World;
use std::process::{self, Command};

const CHECKPOINT: &str = "checkpoint.safetensors";

fn train_an_epoch(world: &World, network: &mut Network, optimizer: &mut nn::Sgd, rng: &mut Rng) {
    for share in world.shuffled_batches(EXAMPLES, BATCH, rng).unwrap() {
        let loss = network.loss(&share.positions) * share.weight;
        let gradients = world.backward(network, &loss).unwrap();
        optimizer.step(network, &gradients);
    }
}

fn kill_self() {
    let script = format!("kill -KILL {}", process::id());
    Command::new("sh").args(["-c", &script]).status().unwrap();
    unreachable!("the process is dead");
}

/// Lets this process write only so many bytes to a file. The write that goes further kills it.
fn limit_file_size(bytes: usize) {
    let status = Command::new("prlimit")
        .args([
            format!("--pid={}", process::id()),
            format!("--fsize={bytes}"),
            "--core=0".into(),
        ])
        .status();
    assert!(status.unwrap().success());
}

#[test]
fn a_job_that_dies_resumes_with_another_number_of_ranks() {
    split(
        |launcher| {
            let expected = trained_alone();
            let deaths = [
                ("panic", "this rank gives up", 3),
                ("kill", "signal 9", 4),
                ("die while saving", "signal 25", 1),
            ];
            for (death, trace, resumed_ranks) in deaths {
                assert_mentions(&launcher.fail(2, death), trace);
                launcher.succeed(resumed_ranks, "resume");
                assert_ranks_reached(&expected, launcher.folder(), resumed_ranks);
                std::fs::remove_file(launcher.folder().join(CHECKPOINT)).unwrap();
            }
        },
        |rank| {
            let world = &rank.world;
            let path = rank.folder.join(CHECKPOINT);
            let mut optimizer = optimizer();
            if rank.role == "resume" {
                let mut network = Network::new(99);
                let mut rng = world
                    .load_training(&mut network, &mut optimizer, path)
                    .unwrap();
                train_an_epoch(world, &mut network, &mut optimizer, &mut rng);
                return nn::save(&network, weights_file(&rank.folder, world.rank())).unwrap();
            }
            let mut network = Network::new(0);
            let rng = &mut Rng::new(1);
            train_an_epoch(world, &mut network, &mut optimizer, rng);
            world
                .save_training(&network, &optimizer, rng, &path)
                .unwrap();
            train_an_epoch(world, &mut network, &mut optimizer, rng);
            match (rank.role.as_str(), world.rank()) {
                ("panic", 1) => panic!("this rank gives up"),
                ("kill", 1) => kill_self(),
                ("die while saving", 0) => limit_file_size(1000),
                _ => {}
            }
            world
                .save_training(&network, &optimizer, rng, &path)
                .unwrap();
        },
    );
}

#[test]
fn every_rank_learns_of_a_file_that_cannot_be_written_or_read() {
    split(
        |launcher| launcher.succeed(2, ""),
        |rank| {
            let world = &rank.world;
            let rng = Rng::new(world.rank() as u64);
            let mut optimizer = optimizer();
            let mut weight = Tensor::from([1.0f32]);
            let unwritable = rank.folder.join("no such folder/checkpoint");
            let error = world
                .save_training(&weight, &optimizer, &rng, unwritable)
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Io);
            assert_mentions(
                &error.to_string(),
                "`save_training` failed on rank 0: cannot write",
            );

            // As on nodes with disks of their own.
            let local = rank.folder.join(format!("node-{}", world.rank()));
            let saved = Tensor::from([2.0f32]);
            world
                .save_training(&saved, &optimizer, &rng, &local)
                .unwrap();
            let missing = message(world.load_training(&mut weight, &mut optimizer, &local));
            assert_mentions(&missing, "`load_training` failed on rank 1");
            assert_mentions(&missing, "node-1");

            nn::save_training(&saved, &optimizer, &rng, &local).unwrap();
            let stale = message(world.load_training(&mut weight, &mut optimizer, &local));
            assert_mentions(
                &stale,
                "the file's `indicial.rng` is 0 for rank 0, but 1 for rank 1",
            );
            assert_eq!(weight.to_vec(), [1.0]);
        },
    );
}
