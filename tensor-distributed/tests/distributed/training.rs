//! Several ranks against one process.

use crate::{
    job::{assert_mentions, on_ranks, split, split_before_init},
    network::{assert_ranks_reached, trained_alone, trained_together, weights_file},
    transformer::{Dimensions, Transformer},
};
use indicial::prelude::*;
use indicial_distributed::World;

#[test]
fn ranks_train_a_transformer_as_one_process_does() {
    let dimensions = Dimensions {
        alphabet: 11,
        context: 6,
        width: 8,
        blocks: 2,
    };
    let text = dimensions.text(58, &mut Rng::new(7));
    let new_optimizer = || {
        let mut optimizer = nn::AdamW::new(0.01);
        // The keys' bias has a gradient of pure rounding, which the usual epsilon would blow up to whole steps.
        optimizer.eps = 1e-3;
        optimizer
    };
    split(
        |launcher| {
            let mut model = Transformer::new(dimensions, &mut Rng::new(0));
            let mut optimizer = new_optimizer();
            for batch in nn::shuffled_batches(58, 12, &mut Rng::new(1)) {
                let mut gradients = model.loss(&text, &batch).backward();
                nn::clip_gradients(&model, &mut gradients, 1.0);
                optimizer.step(&mut model, &gradients);
            }
            for ranks in 2..=4 {
                launcher.succeed(ranks, "");
                assert_ranks_reached(&model, launcher.folder(), ranks);
            }
        },
        |rank| {
            let world = &rank.world;
            let mut model = Transformer::new(dimensions, &mut Rng::new(world.rank() as u64));
            world.broadcast(&mut model).unwrap();
            let mut optimizer = new_optimizer();
            for share in world.shuffled_batches(58, 12, &mut Rng::new(1)).unwrap() {
                let mut gradients = (model.loss(&text, &share.positions) * share.weight).backward();
                world.average(&model, &mut gradients).unwrap();
                nn::clip_gradients(&model, &mut gradients, 1.0);
                optimizer.step(&mut model, &gradients);
            }
            nn::save(&model, weights_file(&rank.folder, world.rank())).unwrap();
        },
    );
}

#[test]
fn unused_tied_frozen_and_row_sparse_parameters_train_as_in_one_process() {
    split(
        |launcher| {
            let expected = trained_alone();
            for (ranks, role) in [
                (1, "backward"),
                (2, "average"),
                (3, "backward"),
                (4, "average"),
            ] {
                launcher.succeed(ranks, role);
                assert_ranks_reached(&expected, launcher.folder(), ranks);
            }
        },
        |rank| {
            let network = trained_together(&rank.world, &Device::cpu(), &rank.role);
            nn::save(&network, weights_file(&rank.folder, rank.world.rank())).unwrap();
        },
    );
}

#[test]
fn each_kind_of_gradient_gets_its_mean() {
    #[derive(Module)]
    struct Kinds {
        half: Tensor<R1<1>, bf16>,
        empty: Tensor<R1<0>>,
        unused: Tensor<R1<2>>,
        table: Tensor<R2<6, 1>>,
    }

    on_ranks(&[3], |world| {
        let rank = world.rank();
        let model = Kinds {
            half: Tensor::ones().requires_grad(),
            empty: Tensor::ones().requires_grad(),
            unused: Tensor::ones().requires_grad(),
            table: Tensor::ones().requires_grad(),
        };
        let outsider = Tensor::from([1.0f32]).requires_grad();
        let mut gradients = (outsider.sum_all() * rank + model.empty.sum_all()).backward();
        // In `bf16`, 256 + 1 is 256.
        let term = bf16::from_f32([256.0, 1.0, 1.0][rank]);
        gradients.set(&model.half, &Tensor::full(term));
        if rank > 0 {
            let rows = Tensor::from([4i64, rank as i64]);
            (sparse::lookup(&model.table, &rows).sum_all() * 3.0).backward_into(&mut gradients);
        }
        world.average(&model, &mut gradients).unwrap();

        assert_eq!(gradients.of(&model.half).to_vec(), [bf16::from_f32(86.0)]);
        assert!(gradients.get(&model.empty).is_some());
        assert!(gradients.get(&model.unused).is_none());
        assert_eq!(gradients.of(&outsider).to_vec(), [rank as f32]);
        let table = gradients.row_sparse(&model.table).unwrap();
        assert_eq!(table.row_indices().to_vec(), [1, 2, 4]);
        assert_eq!(table.values().to_vec(), [1.0, 1.0, 2.0]);
    });
}

/// Runs two steps on three ranks, so that a GPU overlaps the second.
pub fn check_awkward_gradients(world: &World, device: &Device) {
    #[derive(Module)]
    struct Awkward {
        half: Tensor<R1<2>, bf16>,
        half_table: Tensor<R2<4, 1>, f16>,
        transposed: Tensor<R2<2, 3>>,
        no_rows: Tensor<R2<4, 2>>,
    }

    let mut model = Awkward {
        half: Tensor::ones().requires_grad(),
        half_table: Tensor::ones().requires_grad(),
        transposed: Tensor::<R2<3, 2>>::ones()
            .transpose::<0, 1>()
            .requires_grad(),
        no_rows: Tensor::ones().requires_grad(),
    };
    nn::to(&mut model, device);
    world.broadcast(&mut model).unwrap();
    let rank = world.rank();
    let own_row = Tensor::from([rank as i64]).to(device);
    let nothing = Tensor::<R1<0>, i64>::zeros().to(device);
    let factors = Tensor::from([[1.0f32, 4.0], [2.0, 5.0], [3.0, 6.0]]).to(device) * rank;
    for _ in 0..2 {
        let looked_up = sparse::lookup(&model.half_table, &own_row).cast::<f32>();
        let loss = model.half.cast::<f32>().sum_all() * [256.0, 1.0, 1.0][rank]
            + looked_up.sum_all() * 3.0
            + (model.transposed.transpose::<0, 1>() * &factors).sum_all()
            + sparse::lookup(&model.no_rows, &nothing).sum_all();
        let gradients = world.backward(&model, &loss).unwrap();

        let half = gradients.of(&model.half);
        assert_eq!(half.to_vec(), [bf16::from_f32(86.0); 2]);
        let table = gradients.row_sparse(&model.half_table).unwrap();
        assert_eq!(table.row_indices().to_vec(), [0, 1, 2]);
        assert_eq!(table.values().to_vec(), [f16::ONE; 3]);
        let transposed = gradients.of(&model.transposed);
        assert_eq!(transposed.to_vec(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_eq!(gradients.of(&model.no_rows).to_vec(), [0.0; 8]);
    }
}

#[test]
fn half_types_strides_and_empty_lookups_get_their_means() {
    on_ranks(&[3], |world| check_awkward_gradients(world, &Device::cpu()));
}

#[test]
fn the_shares_make_up_each_batch() {
    on_ranks(&[3], |world| {
        let mut plain_rng = Rng::new(5);
        let mut shared_rng = plain_rng.clone();
        let batches: Vec<_> = nn::shuffled_batches(9, 7, &mut plain_rng).collect();
        let shares: Vec<_> = world
            .shuffled_batches(9, 7, &mut shared_rng)
            .unwrap()
            .collect();
        assert_eq!(shared_rng, plain_rng);
        let expected = [
            [(0..3, 9.0 / 7.0), (0..1, 1.5)],
            [(3..5, 6.0 / 7.0), (1..2, 1.5)],
            [(5..7, 6.0 / 7.0), (0..1, 0.0)],
        ];
        assert_eq!(shares.len(), 2);
        for (number, (range, weight)) in expected[world.rank()].clone().into_iter().enumerate() {
            assert_eq!(
                shares[number].positions.to_vec(),
                batches[number].to_vec()[range]
            );
            assert_eq!(shares[number].weight, weight);
        }
    });
}

mod regression {
    include!("../../examples/regression.rs");

    pub fn run() {
        main().unwrap();
    }
}

#[test]
fn the_manual_s_program_runs_with_and_without_a_launcher() {
    split_before_init(
        |launcher| {
            let manual = include_str!("../../../docs/distributed.md");
            assert_mentions(manual, include_str!("../../examples/regression.rs"));
            for ranks in [None, Some(2)] {
                let (is_success, output) = launcher.run(ranks, "");
                assert!(is_success, "{output}");
                assert_mentions(&output, "step 32: loss 0.0000");
            }
        },
        |_, _| regression::run(),
    );
}
