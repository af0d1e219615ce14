use crate::models::{Cnn, Mlp, Model, data, fixture};
use indicial::{nn::*, prelude::*};
use std::{fs, path::Path};
use tempfile::TempDir;

/// Steps that depend on the generator, the schedule and the optimizer's memory.
fn train<M: Model>(model: &mut M, optimizer: &mut AdamW, rng: &mut Rng, steps: usize) -> f32 {
    let (data, schedule) = (data::<M>(), Schedule::cosine(0.02, 0.001, 10).warm_up(2));
    for _ in 0..steps {
        optimizer.rate = schedule.at(optimizer.steps());
        let gradients = (model.loss(&data, true) * Tensor::<R0>::uniform(0.5, 1.5, rng)).backward();
        optimizer.step(model, &gradients);
    }
    model.loss(&data, false).item()
}

fn contents(path: &Path) -> Vec<(String, String)> {
    let file = Safetensors::open(path).unwrap();
    file.names()
        .into_iter()
        .map(|name| (format!("{:#.12}", file.get_any(&name).unwrap()), name))
        .collect()
}

#[test]
fn resuming_gives_the_same_bits() {
    resume::<Mlp>();
    // A GPU adds up the gradients of overlapping windows in any order.
    if crate::support::device().is_cpu() {
        resume::<Cnn>();
    }
}

fn resume<M: Model>() {
    let folder = TempDir::new().unwrap();
    let [halfway, straight, resumed] =
        ["halfway", "straight", "resumed"].map(|name| folder.path().join(name));
    let (mut optimizer, mut rng) = (AdamW::new(0.0), Rng::new(1));
    let mut model = M::new(&mut rng);
    train(&mut model, &mut optimizer, &mut rng, 4);
    save_training(&model, &optimizer, &rng, &halfway).unwrap();
    train(&mut model, &mut optimizer, &mut rng, 4);
    save_training(&model, &optimizer, &rng, &straight).unwrap();

    let (mut model, mut optimizer) = (M::new(&mut Rng::new(2)), AdamW::new(0.0));
    let mut rng = load_training(&mut model, &mut optimizer, &halfway).unwrap();
    save(&model, &halfway).unwrap();
    train(&mut model, &mut optimizer, &mut rng, 4);
    save_training(&model, &optimizer, &rng, &resumed).unwrap();
    assert!(fs::read(straight).unwrap() == fs::read(resumed).unwrap());
}

/// This file was written in format 1 after three steps from seed 1. Every later release must open it, so
/// it is never written again.
#[test]
fn a_checkpoint_of_format_one_opens_whole() {
    let (mut model, mut optimizer) = (Cnn::new(&mut Rng::new(2)), AdamW::new(0.0));
    let mut rng = load_training(&mut model, &mut optimizer, fixture("format_1")).unwrap();
    let folder = TempDir::new().unwrap();
    save_training(&model, &optimizer, &rng, folder.path().join("again")).unwrap();
    assert_eq!(
        (optimizer.steps(), contents(&folder.path().join("again"))),
        (3, contents(&fixture("format_1")))
    );

    let mut fresh = Rng::new(1);
    let expected = train(
        &mut Cnn::new(&mut fresh),
        &mut AdamW::new(0.0),
        &mut fresh,
        6,
    );
    assert!((train(&mut model, &mut optimizer, &mut rng, 3) - expected).abs() < 1e-4);
    load(&mut model, fixture("format_1")).unwrap();
}

#[test]
fn a_mismatch_lists_every_fault_and_changes_nothing() {
    let (folder, file) = (
        TempDir::new().unwrap(),
        Safetensors::open(fixture("mlp")).unwrap(),
    );
    let path = folder.path().join("model");
    let mut tensors: Vec<_> = file
        .names()
        .into_iter()
        .map(|name| (name.clone(), file.get_any(&name).unwrap()))
        .collect();
    tensors[0].0 = "head.offset".into();
    tensors[1].1 = tensors[1].1.reshape(&[6, 4]).unwrap();
    tensors[2].1 = tensors[2].1.cast(DType::I32);
    tensors[3].1 = tensors[3].1.cast(DType::BF16);
    Safetensors::save(&path, &tensors, &[]).unwrap();

    let mut model = Mlp::new(&mut Rng::new(0));
    let before = model.layers[1].weight.clone();
    let faults = [
        "does not match the model:",
        "`layers.0.bias` holds i32, expected f32",
        "`head.weight` has shape [6, 4], expected [4, 6]",
        "`head.bias` is missing",
        "`head.offset` is unexpected",
    ];
    assert_eq!(
        load(&mut model, &path).unwrap_err().to_string(),
        format!("{} {}", path.display(), faults.join("\n  "))
    );
    assert_eq!(model.layers[1].weight, before);
}

#[test]
fn other_optimizers_later_formats_and_bad_paths_are_refused() {
    let (folder, mut rng) = (TempDir::new().unwrap(), Rng::new(0));
    let (path, mut model, mut sgd) = (
        folder.path().join("model"),
        Mlp::new(&mut rng),
        Sgd::new(0.1, 0.0),
    );
    let gradients = model.loss(&data::<Mlp>(), true).backward();
    sgd.step(&mut model, &gradients);
    save_training(&model, &sgd, &rng, &path).unwrap();
    assert_eq!(load_training(&mut model, &mut sgd, &path).unwrap(), rng);
    assert!(
        load_training(&mut model, &mut AdamW::new(0.1), &path)
            .unwrap_err()
            .to_string()
            .ends_with("state of SGD, not of AdamW")
    );
    assert!(
        load_training(&mut model, &mut sgd, fixture("mlp"))
            .unwrap_err()
            .to_string()
            .contains("no optimizer")
    );

    let view = AnyTensor::from(Tensor::from([[1u8, 2], [3, 4]]).t());
    Safetensors::save(
        &path,
        &[("view", view.clone())],
        &[("indicial.version", "3")],
    )
    .unwrap();
    assert!(
        Safetensors::save(&path, &[("a", view.clone()), ("a", view)], &[])
            .unwrap_err()
            .to_string()
            .contains("taken twice")
    );
    assert_eq!(
        Safetensors::open(&path)
            .unwrap()
            .get::<R2<2, 2>, u8>("view")
            .unwrap()
            .to_vec(),
        [1, 3, 2, 4]
    );
    assert!(
        load(&mut model, &path)
            .unwrap_err()
            .to_string()
            .contains("checkpoint format 3")
    );
    assert!(
        save(&model, folder.path().join("absent/model")).is_err()
            && save(&model, folder.path()).is_err()
    );
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_file_may_lack_the_count_of_batches_but_no_other_buffer() {
    let (folder, mut model) = (TempDir::new().unwrap(), [BatchNorm::<Const<2>>::new(Const)]);
    let path = folder.path().join("model");
    let sevens = |name| (name, AnyTensor::from(Tensor::<R1<2>>::full(7.0)));
    let tensors = ["0.weight", "0.bias", "0.running_mean", "0.running_var"].map(sevens);
    model[0].num_batches_tracked += 5;
    Safetensors::save(&path, &tensors, &[]).unwrap();
    load(&mut model, &path).unwrap();
    assert_eq!(
        (
            model[0].running_var.to_vec(),
            model[0].num_batches_tracked.item()
        ),
        (vec![7.0; 2], 5)
    );

    Safetensors::save(&path, &tensors[..3], &[]).unwrap();
    assert!(
        load(&mut model, &path)
            .unwrap_err()
            .to_string()
            .ends_with("`0.running_var` is missing")
    );
}
