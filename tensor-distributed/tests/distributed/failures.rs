//! Ranks that differ, or stop. None of it may hang.

use crate::job::{assert_mentions, message, on_ranks, split, split_before_init};
use indicial::{
    ErrorKind,
    nn::{Visitor, VisitorMut},
    prelude::*,
};
use indicial_distributed::{Reduction, World};
use std::panic::{AssertUnwindSafe, catch_unwind};

type Vector<E = f32> = Tensor<(Dyn<'n'>,), E>;

/// Parameters whose names are chosen at run time.
struct Named<E = f32>(Vec<(&'static str, Vector<E>)>);

impl<E: Float> Named<E> {
    fn new(lengths: &[(&'static str, usize)]) -> Self {
        let leaf = |len| Tensor::ones_of((Dyn(len),)).requires_grad();
        Self(
            lengths
                .iter()
                .map(|&(name, len)| (name, leaf(len)))
                .collect(),
        )
    }
}

impl<E: Float> Module for Named<E> {
    fn visit(&self, _: &str, visitor: &mut impl Visitor) {
        for (name, tensor) in &self.0 {
            visitor.parameter(name, tensor);
        }
    }

    fn visit_mut(&mut self, _: &str, visitor: &mut impl VisitorMut) {
        for (name, tensor) in &mut self.0 {
            visitor.parameter(name, tensor);
        }
    }
}

fn assert_still_works(world: &World) {
    let count = world.all_reduce(&Tensor::from(1i64), Reduction::Sum);
    assert_eq!(count.unwrap().item(), world.size() as i64);
}

#[test]
fn models_that_differ_give_every_rank_the_list_of_differences() {
    on_ranks(&[3], |world| {
        let is_odd_one = world.rank() == 2;
        let mut model: Named = match is_odd_one {
            false => Named::new(&[("same", 2), ("sized", 3), ("old", 1)]),
            true => Named::new(&[("same", 2), ("sized", 4), ("new", 1)]),
        };
        no_grad(|| model.0[0].1 *= world.rank());
        let error = world.broadcast(&mut model).unwrap_err();
        let list = "\n  `sized` is f32 [3] on the CPU for rank 0, but f32 [4] on the CPU for rank 2\
                    \n  rank 0 has `old`, but rank 2 does not\
                    \n  rank 2 has `new`, but rank 0 does not";
        assert_eq!(error.kind(), ErrorKind::Shape);
        assert_eq!(
            error.to_string(),
            format!("the ranks differ in `broadcast`:{list}")
        );
        assert_eq!(model.0[0].1.to_vec(), [world.rank() as f32; 2]);

        let mut gradients = (model.0[0].1.sum_all() * world.rank()).backward();
        assert_mentions(&message(world.average(&model, &mut gradients)), list);
        assert_eq!(
            gradients.of(&model.0[0].1).to_vec(),
            [world.rank() as f32; 2]
        );

        let mut complaint = |change: fn(&mut Named)| {
            let mut model = Named::new(&[("a", 2), ("b", 2)]);
            if is_odd_one {
                change(&mut model);
            }
            message(world.average(&model, &mut gradients))
        };
        assert_mentions(
            &complaint(|model| model.0.reverse()),
            "the order differs: where rank 0 has `a`",
        );
        assert_mentions(
            &complaint(nn::freeze),
            "but f32 [2] on the CPU and frozen for rank 2",
        );
        assert_mentions(
            &complaint(|model| model.0[1].1 = model.0[0].1.clone()),
            "and tied to `a` for rank 2",
        );

        let typed = match is_odd_one {
            false => world.broadcast(&mut Named::<f32>::new(&[("w", 2)])),
            true => world.broadcast(&mut Named::<bf16>::new(&[("w", 2)])),
        };
        assert_mentions(
            &message(typed),
            "`w` is f32 [2] on the CPU for rank 0, but bf16 [2]",
        );

        let mut layers = vec![Tensor::from([0.0f32]); if is_odd_one { 0 } else { 20 }];
        assert_mentions(
            &message(world.broadcast(&mut layers)),
            "`11`, but rank 2 does not\n  and 8 more",
        );
        assert_still_works(world);
    });
}

#[test]
fn calls_and_arguments_that_differ_are_errors() {
    on_ranks(&[2], |world| {
        let rank = world.rank();
        let x = Tensor::from([1.0f32, 2.0]);
        let uneven = Vector::<f32>::ones_of((Dyn(rank + 1),));
        let reduction = [Reduction::Sum, Reduction::Max][rank];
        let crossed = match rank {
            0 => world.barrier(),
            _ => world.all_gather(&x).map(drop),
        };
        let model = Named::<f32>::new(&[("w", 2)]);
        let loss = model.0[0].1.sum_all();
        let cases = [
            (
                message(crossed),
                "rank 0 called `barrier`, but rank 1 called `all_gather`",
            ),
            (
                message(world.all_gather(&uneven)),
                "the tensor is f32 [1] on the CPU for rank 0, but f32 [2]",
            ),
            (
                message(world.all_reduce(&x, reduction)),
                "the reduction is Sum for rank 0, but Max for rank 1",
            ),
            (
                message(world.all_reduce(&x.cast::<i32>(), Reduction::Mean)),
                "there is no Mean of i32",
            ),
            (
                message(world.broadcast_tensor(&x, rank)),
                "the root is 0 for rank 0, but 1 for rank 1",
            ),
            (
                message(world.broadcast_tensor(&x, 2 * rank)),
                "on rank 1: the root is rank 2, but the last is 1",
            ),
            (
                message(world.shuffled_batches(8, 4, &mut Rng::new(rank as u64))),
                "the generator's state is 0",
            ),
            (
                message(world.shuffled_batches(8, 0, &mut Rng::new(0))),
                "a batch needs a size above 0",
            ),
            (
                message(world.backward(&model, &[loss.clone(), loss.detach()][rank])),
                "`backward` failed on rank 1: the loss is not tracked",
            ),
            (message(World::init()), "call `World::init` only once"),
        ];
        for (found, expected) in cases {
            assert_mentions(&found, expected);
        }
        world.set_bucket_bytes(rank);
        assert_mentions(
            &message(world.backward(&model, &loss)),
            "the size of a bucket is 0 for rank 0",
        );
        assert_still_works(world);
    });
}

#[test]
fn a_rank_that_returns_early_fails_the_others_calls() {
    split(
        |launcher| {
            let output = launcher.fail(3, "");
            assert_mentions(&output, "rank 1 could not read its data");
            assert_mentions(
                &output,
                "again: `barrier` needs every rank, but rank 1 has ended",
            );
        },
        |rank| {
            if rank.world.rank() == 1 {
                // As when `main` returns an error, which is printed after the world is dropped.
                drop(rank.world);
                return eprintln!("rank 1 could not read its data");
            }
            assert_mentions(&message(rank.world.barrier()), "rank 1 has ended");
            eprintln!("again: {}", message(rank.world.barrier()));
        },
    );
}

#[test]
fn a_panic_inside_an_exchange_ends_the_job_even_if_it_is_caught() {
    split(
        |launcher| {
            let output = launcher.fail(2, "");
            assert_mentions(&output, "has been through this graph already");
            assert!(!output.contains("went on"), "{output}");
        },
        |rank| {
            let model = Named::<f32>::new(&[("w", 2)]);
            let loss = model.0[0].1.sum_all();
            if rank.world.rank() == 1 {
                loss.backward();
            }
            _ = catch_unwind(AssertUnwindSafe(|| rank.world.backward(&model, &loss)));
            eprintln!("went on");
        },
    );
}

#[test]
fn processes_that_mpi_cannot_connect_do_not_train_alone() {
    split_before_init(
        |launcher| {
            let (is_success, output) = launcher.with("SLURM_STEP_NUM_TASKS", "4").run(None, "");
            assert!(is_success, "{output}");
            assert_mentions(
                &output,
                "SLURM_STEP_NUM_TASKS says that 4 processes were started",
            );
        },
        |_, _| eprintln!("{}", message(World::init())),
    );
}
