//! A physics-informed network. It learns the solution of u'' = -u with u(0) = 0 and u'(0) = 1, which is the
//! sine, from the equation alone.

use indicial::prelude::*;

const POINTS: usize = 32;
const WIDTH: usize = 24;
const STEPS: u64 = 4000;

#[derive(Module)]
struct Net {
    first: nn::Linear<One, Const<WIDTH>>,
    second: nn::Linear<Const<WIDTH>, Const<WIDTH>>,
    last: nn::Linear<Const<WIDTH>, One>,
}

impl Net {
    fn forward<N: Dim>(&self, x: &Tensor<(N,)>) -> Tensor<(N,)> {
        let hidden = self.first.forward(&(x - 1.5).unsqueeze::<1>()).tanh();
        self.last
            .forward(&self.second.forward(&hidden).tanh())
            .squeeze::<1>()
    }
}

/// Returns the largest distance from the sine, between the training points too.
fn fit() -> f32 {
    let rng = &mut Rng::new(0);
    let (first, second) = (
        nn::Linear::new(One, Const, rng),
        nn::Linear::new(Const, Const, rng),
    );
    let mut net = Net {
        first,
        second,
        last: nn::Linear::new(Const, One, rng),
    };
    let (mut optimizer, schedule) = (nn::AdamW::new(0.0), nn::Schedule::cosine(1e-2, 1e-4, STEPS));
    let x = Tensor::linspace(0.0, std::f32::consts::PI, Const::<POINTS>).requires_grad();
    for step in 0..STEPS {
        // Each output depends on one point, so the gradient of their sum holds every slope.
        let u = net.forward(&x);
        let slope = u.sum_all().backward_tracked().of(&x);
        let curvature = slope.sum_all().backward_tracked().of(&x);
        let loss = tensor!(loss[] = mean[n](square(curvature[n] + u[n])) + square(u[0]) + square(slope[0] - 1.0));
        optimizer.rate = schedule.at(step);
        optimizer.step(&mut net, &loss.backward());
        if step % 500 == 0 {
            println!("step {step:>4}: loss {:.2e}", loss.item());
        }
    }
    let fine = Tensor::linspace(0.0, std::f32::consts::PI, Const::<500>);
    (net.forward(&fine) - fine.sin()).abs().max_all().item()
}

fn main() {
    println!("largest distance from sin(x): {:.1e}", fit());
}

#[test]
fn it_finds_the_sine() {
    assert!(fit() < 5e-3);
}
