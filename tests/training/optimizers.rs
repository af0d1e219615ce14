//! Update rules and parameter groups against PyTorch.

use crate::{
    models::{fixture, read},
    support::*,
};
use indicial::{nn::*, prelude::*};
use tempfile::TempDir;

#[derive(Module)]
struct Net {
    body: Linear<Const<3>, Const<4>>,
    head: Linear<Const<4>, Const<2>>,
}

impl Net {
    fn of(case: &str) -> Self {
        let rng = &mut Rng::new(0);
        let mut net = Self {
            body: Linear::new(Const, Const, rng),
            head: Linear::new(Const, Const, rng),
        };
        let loader = Loader::new().allow_unexpected().rename(case, "");
        loader.load(&mut net, fixture("optimizers")).unwrap();
        net
    }

    fn gradients(&self) -> Gradients {
        let x: Tensor<R2<5, 3>> = read(&Safetensors::open(fixture("optimizers")).unwrap(), "x");
        let y = self.head.forward(&self.body.forward(&x).tanh());
        y.square().mean_all().backward()
    }

    fn trained(mut self, optimizer: &mut impl Optimizer, steps: usize) -> Self {
        for _ in 0..steps {
            let gradients = self.gradients();
            optimizer.step(&mut self, &gradients);
        }
        self
    }

    #[track_caller]
    fn assert_ends_as(&self, case: &str) {
        let Self { body, head } = Self::of(case);
        assert_matches(&self.body.weight, 1e-5, reader(&body.weight));
        assert_matches(&self.head.weight, 1e-5, reader(&head.weight));
        assert_matches(
            self.body.bias.as_ref().unwrap(),
            1e-5,
            reader(&body.bias.unwrap()),
        );
        assert_matches(
            self.head.bias.as_ref().unwrap(),
            1e-5,
            reader(&head.bias.unwrap()),
        );
    }
}

#[test]
fn adam() {
    let mut adam = Adam::new(0.01);
    adam.weight_decay = 0.1;
    Net::of("first")
        .trained(&mut adam, 20)
        .assert_ends_as("adam");
}

#[test]
fn nesterov_on_two_models_at_once() {
    let mut sgd = Sgd::new(0.05, 0.9);
    sgd.nesterov = true;
    sgd.weight_decay = 0.1;
    let mut net = Net::of("first");
    for _ in 0..20 {
        let gradients = net.gradients();
        sgd.step(&mut (&mut net.body, &mut net.head), &gradients);
    }
    net.assert_ends_as("nesterov");
}

#[test]
fn each_setting_comes_from_the_first_group_that_has_it() {
    let mut adamw = AdamW::new(0.01);
    adamw.weight_decay = 0.3;
    adamw.groups = vec![
        ParameterGroup::named("head").rate_factor(5.0),
        ParameterGroup::matching(|_, sizes| sizes.len() < 2)
            .rate(0.002)
            .weight_decay(0.0),
    ];
    Net::of("first")
        .trained(&mut adamw, 20)
        .assert_ends_as("groups");

    adamw.groups = vec![ParameterGroup::named("hea").rate(0.0)];
    let message = panic_message(|| Net::of("first").trained(&mut adamw, 1));
    assert!(
        message.starts_with("the group `hea` holds none of the model's 4 parameters"),
        "{message}"
    );
}

#[test]
fn tied_fields_stay_equal_when_a_group_names_one() {
    let weights = Tensor::from([1.0f32]).requires_grad();
    let mut model = [weights.clone(), weights];
    let mut sgd = Sgd::new(1.0, 0.0);
    sgd.groups.push(ParameterGroup::named("1").rate(0.25));
    let gradients = model[0].sum_all().backward();
    sgd.step(&mut model, &gradients);
    assert_eq!(model.map(|weights| weights.get([0])), [0.75; 2]);
}

struct Lion;

impl UpdateRule for Lion {
    const NAME: &str = "Lion";
    const SLOTS: &[&str] = &["exp_avg"];

    fn update<S: Shape, E: Float>(
        &self,
        w: &mut Tensor<S, E>,
        g: &Tensor<S, E>,
        slots: &mut [Tensor<S, E>],
        step: Step,
    ) {
        let m = &mut slots[0];
        // It assigns, where the manual's rule writes in place.
        *w = tensor!(
            new[..] =
                w[..] - step.rate * (sign(0.9 * m[..] + 0.1 * g[..]) + step.weight_decay * w[..])
        );
        tensor!(mut m[..] = 0.99 * m[..] + 0.01 * g[..]);
    }
}

#[test]
fn a_rule_of_ones_own_resumes_from_a_checkpoint() {
    let lion = || {
        let mut lion = CustomOptimizer::new(Lion, 0.01);
        lion.weight_decay = 0.1;
        lion
    };
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("halfway");
    let mut first = lion();
    let halfway = Net::of("first").trained(&mut first, 10);
    save_training(&halfway, &first, &Rng::new(0), &path).unwrap();
    assert!(
        Safetensors::open(&path)
            .unwrap()
            .contains("optimizer/head.bias/exp_avg")
    );

    let (mut net, mut second) = (Net::of("adam"), lion());
    load_training(&mut net, &mut second, &path).unwrap();
    net.trained(&mut second, 10).assert_ends_as("lion");
    assert_eq!(second.steps(), 20);
}

/// Moves every weight by the mean of the whole gradient.
struct ByMean;

impl UpdateRule for ByMean {
    const NAME: &str = "ByMean";
    const SLOTS: &[&str] = &[];

    fn update<S: Shape, E: Float>(
        &self,
        w: &mut Tensor<S, E>,
        g: &Tensor<S, E>,
        _: &mut [Tensor<S, E>],
        step: Step,
    ) {
        let mean = g.mean_all();
        tensor!(mut w[..] -= step.rate * mean[]);
    }
}

#[test]
fn a_rule_that_is_not_elementwise_sees_a_sparse_gradient_whole() {
    let mut table = Embedding {
        weight: Tensor::<R2<4, 1>>::ones().requires_grad(),
    };
    let gradients = table
        .forward_sparse(&Tensor::from([2i64]))
        .sum_all()
        .backward();
    CustomOptimizer::new(ByMean, 1.0).step(&mut table, &gradients);
    assert_eq!(table.weight.to_vec(), [0.75; 4]);
}
