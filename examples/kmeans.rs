//! k-means on points drawn around five centres.

use indicial::prelude::*;

const K: usize = 5;
type Points = Tensor<(Dyn<'n'>, Const<2>)>;
type Centres = Tensor<R2<K, 2>>;

/// Starts from points that are far apart, and moves each centre to the mean of its points until none moves.
fn cluster(points: &Points) -> Centres {
    let mut centres = tensor!(first[k < K, d] = points[0, d]);
    for next in 1..K {
        let farthest =
            tensor!(at[] = argmax[n](min[k](sum[d](square(points[n, d] - centres[k, d])))));
        tensor!(mut centres[{next}, d] = points[farthest[], d]);
    }
    loop {
        let moved = tensor! {
            nearest[n] = argmin[k](sum[d](square(points[n, d] - centres[k, d])));
            member[n, k < K] = (nearest[n] == k) as f32;
            moved[k, d] = member[n, k] * points[n, d] / maximum(sum[m](member[m, k]), 1.0)
        };
        if moved == std::mem::replace(&mut centres, moved.clone()) {
            return centres;
        }
    }
}

/// The true centres, and those that were found.
fn run() -> (Centres, Centres) {
    let truth = Tensor::from([[0.0, 0.0], [6.0, 1.0], [-5.0, 4.0], [2.0, -7.0], [3.0, 8.0]]);
    let noise = Points::normal_of((Dyn(100_000), Const), 0.0, 0.5, &mut Rng::new(0));
    let found = cluster(&tensor!(points[n, d] = truth[n % 5, d] + noise[n, d]));
    (truth, found)
}

fn main() {
    let (truth, found) = run();
    println!("drawn around\n{truth:.2}\nfound\n{found:.2}");
}

#[test]
fn every_centre_is_found() {
    let (truth, found) = run();
    assert!(
        tensor!(worst[] = max[t](min[k](max[d](abs(truth[t, d] - found[k, d]))))).item() < 0.02
    );
}
