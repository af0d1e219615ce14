//! The shortest paths between all pairs of towns, by squaring a matrix with `min` for the sum and `+` for the product.

use indicial::prelude::*;

type Distances = Tensor<(Dyn<'n'>, Dyn<'n'>)>;

/// Towns at random places in a unit square, with a road between those that are near each other.
fn roads(towns: usize, reach: f32) -> Distances {
    let places = Tensor::uniform_of(
        (Dyn::<'n'>(towns), Const::<2>),
        0.0f32,
        1.0,
        &mut Rng::new(0),
    );
    tensor! {
        apart[i, j] = sqrt(sum[d](square(places[i, d] - places[j, d])));
        roads[i, j] = if apart[i, j] < reach { apart[i, j] } else { f32::INFINITY }
    }
}

/// Each round doubles the number of roads that a path may have.
fn shortest(roads: Distances) -> Distances {
    (0..roads.sizes()[0].next_power_of_two().ilog2()).fold(
        roads,
        |d, _| tensor!(next[i, j] = min[k](d[i, k] + d[k, j])),
    )
}

fn main() {
    let (start, paths) = (std::time::Instant::now(), shortest(roads(1000, 0.06)));
    let lengths = paths.masked_select(&paths.lt(f32::INFINITY));
    println!(
        "{} of {} pairs are connected; the longest path is {:.3}",
        lengths.len(),
        paths.len(),
        lengths.max_all().item()
    );
    println!("it took {:.0?}", start.elapsed());
}

#[test]
fn it_agrees_with_floyd_and_warshall() {
    let (n, mut d) = (60, roads(60, 0.17).to_vec());
    for (k, i, j) in (0..n * n * n).map(|at| (at / n / n, at / n % n, at % n)) {
        d[i * n + j] = d[i * n + j].min(d[i * n + k] + d[k * n + j]);
    }
    assert!(shortest(roads(n, 0.17)).allclose(
        Tensor::from_vec(d, (Dyn::<'n'>(n), Dyn::<'n'>(n))).unwrap(),
        1e-6,
        0.0
    ));
}
