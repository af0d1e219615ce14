//! Functions of one's own.

use crate::support::*;
use indicial::{KernelKind, function, gradcheck, prelude::*, trace};

mod activations {
    const SLOPE: f32 = 0.25;

    indicial::function! {
        /// Uses one that is defined later, and private.
        pub fn leaky_mish(x) { {leaky}({mish}(x)) + std::f64::consts::PI }
        pub fn mish(x) { x * tanh(softplus(x)) }
        fn leaky(x) { if x > 0 { x } else { x * SLOPE } }
    }
}

use activations::mish as renamed;

function! {
    fn huber(e, delta) { let a = abs(e); if a < delta { 0.5 * e * e } else { delta * (a - 0.5 * delta) } }
    fn twice(x) { x + x }
    fn first(x, _) { x }
    fn golden() { (1.0 + sqrt(5.0)) / 2.0 }
    fn safe_root(x) { if x > 0 { let root = sqrt(x); root * root * root } else { 0.0 } }
    fn newton_step(y, x) { 0.5 * (y + x / y) }
    fn root(x) {
        let y = {newton_step}({newton_step}({newton_step}({newton_step}(x, x), x), x), x);
        let y = {newton_step}({newton_step}({newton_step}({newton_step}(y, x), x), x), x);
        let y = {newton_step}({newton_step}({newton_step}({newton_step}(y, x), x), x), x);
        {newton_step}({newton_step}({newton_step}({newton_step}(y, x), x), x), x)
    }
}

fn mish(x: f64) -> f64 {
    x * x.exp().ln_1p().tanh()
}

#[test]
fn a_function_is_fused_with_its_formula() {
    on_every_path(|| {
        let x = random::<R1<100>>(1) * 3.0;
        let (y, kernels) = trace(|| tensor!(y[i] = { renamed }(x[i]) + { huber }(x[i] - 1.0, 0.5)));
        let x = reader(&x);
        let huber = |e: f64| {
            if e.abs() < 0.5 {
                0.5 * e * e
            } else {
                0.5 * (e.abs() - 0.25)
            }
        };
        assert_matches(&y, 1e-6, |at| mish(x(at)) + huber(x(at) - 1.0));
        assert_eq!(kernels.kernels().len(), 1);
    });
}

#[test]
fn names_in_a_body_are_those_of_its_own_module() {
    #[expect(unused, reason = "the body's constant must not be this one")]
    const SLOPE: f32 = 100.0;
    let x = Tensor::from([-1.0f64, 2.0]);
    let y = tensor!(y[i] = { crate::functions::activations::leaky_mish }(x[i]));
    assert_matches(&y, 1e-12, |[i]| {
        [mish(-1.0) * 0.25, mish(2.0)][i] + std::f64::consts::PI
    });
}

#[test]
fn a_function_takes_every_type_that_its_body_does() {
    fn doubled<E: Numeric>(x: Tensor<R1<2>, E>) -> Vec<E> {
        tensor!(y[..] = { twice }(x[..])).to_vec()
    }
    assert_eq!(doubled(Tensor::from([1u8, 200])), [2, 144]);
    assert_eq!(
        doubled(Tensor::from([0.5, -3.0]).cast::<bf16>()),
        [1.0, -6.0].map(bf16::from_f32)
    );
    let x = Tensor::from([1.0f64, 2.0]);
    assert_eq!(
        tensor!(y[i] = x[i] * { golden }()).get([0]),
        0.5 + 1.25f64.sqrt()
    );
    assert_eq!(tensor!(y[i] = { first }(7, x[i])).to_vec(), [7, 7]);
}

#[test]
fn a_function_may_be_local_or_come_from_a_macro() {
    function! { fn cube(x) { x * x * x } }
    macro_rules! apply {
        ($function:path, $x:expr) => {
            try_tensor!(y[i] = { $function }($x[i]))
        };
    }
    let x = Tensor::from([2, 3]);
    assert_eq!(apply!(cube, x).unwrap().to_vec(), [8, 27]);
    assert_eq!(apply!(self::twice, x).unwrap().to_vec(), [4, 6]);
}

#[test]
fn gradients_match_finite_differences() {
    let x = (random::<R2<3, 4>>(2) * 2.0).cast::<f64>();
    let w = random::<R2<4, 2>>(3).cast::<f64>();
    gradcheck(
        |x| tensor!(y[b, o] = {huber}({renamed}(x[b, i] * w[i, o]), 0.3)),
        &x,
    )
    .unwrap();
    gradcheck(|x| tensor!(y[b, i] = {root}(square(x[b, i]) + 1.0)), &x).unwrap();
    let x = Tensor::from([-1.0f32, 0.0, 4.0]).requires_grad();
    let total = tensor!(y[] = sum[i]({safe_root}(x[i])));
    assert_eq!(total.backward().of(&x).to_vec(), [0.0, 0.0, 3.0]);
}

#[test]
fn an_argument_is_computed_once() {
    let x = random::<R2<40, 30>>(4);
    let w = random::<R2<30, 20>>(5);
    let (y, kernels) = trace(|| tensor!(y[b, o] = {renamed}(x[b, i] * w[i, o])));
    let (x, w) = (reader(&x), reader(&w));
    assert_matches(&y, 1e-5, |[b, o]| mish(sum(30, |i| x([b, i]) * w([i, o]))));
    let kinds: Vec<_> = kernels.kernels().iter().map(|kernel| kernel.kind).collect();
    assert_eq!(kinds, [KernelKind::Contraction]);
}

#[test]
fn a_deep_body_stays_in_its_branch_its_window_and_its_loop() {
    let x = Tensor::from([4.0f32, 9.0, 16.0]);
    let (y, kernels) = trace(|| tensor!(y[..] = { root }(x[..])));
    assert_eq!(
        (y.to_vec(), kernels.kernels().len()),
        (vec![2.0, 3.0, 4.0], 1)
    );
    assert_eq!(
        tensor!(
            y[i] = if i > 0 {
                {
                    root
                }
                (x[i - 1])
            } else {
                x[i]
            }
        )
        .to_vec(),
        [4.0, 2.0, 3.0]
    );
    assert_eq!(tensor!(y[i] = { root }(x[i + 1])).to_vec(), [3.0, 4.0]);
    let h = tensor! { for t { h[t] = {root}(pad(h[t - 1], 256.0)) + 0.0 * x[t] } };
    assert_eq!(h.to_vec(), [16.0, 4.0, 2.0]);
    let mut x = x;
    tensor!(mut x[i] -= {root}(x[i]));
    assert_eq!(x.to_vec(), [2.0, 6.0, 12.0]);
}
