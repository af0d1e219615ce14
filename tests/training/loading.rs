//! Loading files that differ from the model, and models that were not initialised.

use crate::{
    models::{Mlp, Model, data, fixture},
    support::panic_message,
};
use indicial::{nn::*, prelude::*};
use std::path::PathBuf;
use tempfile::TempDir;

#[derive(Module)]
struct Net {
    body: Linear<Const<1>, Const<2>>,
    head: Linear<Const<2>, Const<1>>,
    #[module(buffer)]
    count: Tensor<R0, i32>,
}

fn net() -> Net {
    let rng = &mut Rng::new(0);
    Net {
        body: Linear::new(Const, Const, rng),
        head: Linear::new(Const, Const, rng),
        count: Tensor::from(0),
    }
}

fn file(folder: &TempDir, tensors: &[(&str, AnyTensor)]) -> PathBuf {
    let path = folder.path().join("model");
    Safetensors::save(&path, tensors, &[]).unwrap();
    path
}

#[test]
fn each_allowance_is_needed_and_reported() {
    let folder = TempDir::new().unwrap();
    let tensors = [
        (
            "net.trunk.weight",
            Tensor::from([[3.0f32], [4.0]]).cast::<f16>().into(),
        ),
        ("net.head.weight", Tensor::<R2<9, 2>>::ones().into()),
        ("count", Tensor::from(7i64).into()),
        ("net.pooler", Tensor::from(1.0f32).into()),
    ];
    let path = file(&folder, &tensors);
    type Allowance = fn(Loader) -> Loader;
    let allowances: [(Allowance, &str); 5] = [
        (|it| it.rename("net", "").rename("trunk", "body"), ""),
        (|it| it.allow_missing(), "`body.bias` is missing"),
        (|it| it.allow_unexpected(), "`net.pooler` is unexpected"),
        (|it| it.convert_types(), "`count` holds i64, expected i32"),
        (
            |it| it.skip("head"),
            "`net.head.weight` has shape [9, 2], expected [1, 2]",
        ),
    ];
    let all_but = |left_out: &str| {
        let others = allowances.iter().filter(|(_, fault)| *fault != left_out);
        others.fold(Loader::new(), |loader, (allow, _)| allow(loader))
    };
    let mut model = net();
    for (_, fault) in &allowances[1..] {
        let error = all_but(fault).load(&mut model, &path).unwrap_err();
        assert!(
            error.to_string().ends_with(&format!("model:\n  {fault}")),
            "{error}"
        );
        assert_eq!(model.body.weight, net().body.weight);
    }

    let report = all_but("none").load(&mut model, &path).unwrap();
    let expected = "\
tensors loaded: 2
missing: `body.bias`
skipped: `head.weight`
skipped: `head.bias`
unexpected: `net.pooler`
renamed: `net.trunk.weight` to `body.weight`
converted: `body.weight` from f16 to f32
converted: `count` from i64 to i32";
    assert_eq!(report.to_string(), expected);
    assert_eq!(
        (model.body.weight.to_vec(), model.count.item()),
        (vec![3.0, 4.0], 7)
    );
    assert_eq!(
        (model.body.bias, model.head.weight),
        (net().body.bias, net().head.weight)
    );
}

#[test]
fn a_tied_field_follows_its_twin_and_names_may_not_collide() {
    let folder = TempDir::new().unwrap();
    let path = file(
        &folder,
        &[
            ("a", Tensor::from(5.0f32).into()),
            ("b", Tensor::from(6.0f32).into()),
        ],
    );
    let weights = Tensor::from(0.0f32).requires_grad();
    let mut tied = [weights.clone(), weights];
    let loader = Loader::new()
        .allow_missing()
        .allow_unexpected()
        .rename("a", "1");
    assert_eq!(loader.load(&mut tied, &path).unwrap().tied, ["0"]);
    assert_eq!((tied[0].item(), parameter_count(&tied)), (5.0, 1));

    let error = loader.rename_with(|_| "0".into()).load(&mut tied, &path);
    assert!(
        error
            .unwrap_err()
            .to_string()
            .ends_with("`a` and `b` are both renamed to `0`")
    );
}

#[test]
fn a_model_that_skipped_its_draws_trains_alike_once_loaded() {
    let mut rng = Rng::new(0);
    let undrawn = skip_init(|| Mlp::new(&mut rng));
    assert_eq!(rng, Rng::new(0));
    assert!(undrawn.last.weight.to_vec().iter().all(|it| it.is_nan()));

    let losses = [undrawn, Mlp::new(&mut rng)].map(|mut model| {
        load(&mut model, fixture("mlp")).unwrap();
        let gradients = model.loss(&data::<Mlp>(), true).backward();
        AdamW::new(0.1).step(&mut model, &gradients);
        model.loss(&data::<Mlp>(), false).item()
    });
    assert_eq!(losses[0], losses[1]);

    panic_message(|| skip_init(|| panic!("in the midst of building")));
    assert!(net().head.weight.get([0, 0]).is_finite());
}

#[test]
fn skipping_the_draws_takes_no_memory() {
    if crate::support::device().is_cpu() {
        let side = Dyn::<'n'>(1 << 20);
        let huge = skip_init(|| Linear::<_, _>::new(side, side, &mut Rng::new(0)));
        assert_eq!(huge.weight.len(), 1 << 40);
    }
}
