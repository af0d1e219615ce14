use crate::support::*;
use indicial::prelude::*;

/// Values from each driver that shares its work.
fn work() -> Vec<Vec<f32>> {
    let (a, x) = (
        random::<R2<100, 100>>(1),
        random::<R3<3, 300, 16>>(2).requires_grad(),
    );
    let (image, filters) = (random::<R3<30, 30, 30>>(3), random::<R4<35, 30, 3, 3>>(4));
    let y = tensor! {
        s[h, t, u] = if u <= t { x[h, t, d] * x[h, u, d] } else { f32::NEG_INFINITY };
        p[h, t, u] = softmax[u](s[h, t, u]);
        y[h, t, d] = p[h, t, u] * x[h, u, d]
    };
    let convolved = tensor!(y[o, i < 30, j < 30] = pad(image[c, i + p - 1, j + q - 1], 0.0) * filters[o, c, p, q]);
    let points = random::<R2<900, 3>>(5).requires_grad();
    let density = tensor!(y[n] = sum[m](exp(-sum[d](square(points[n, d] - points[m, d])))));
    let (rows, gain) = (
        random::<R2<900, 400>>(6).requires_grad(),
        random::<R1<400>>(7).requires_grad(),
    );
    let scaled = tensor!(y[r, c] = rows[r, c] / sum[k](abs(rows[r, k])) * gain[c]);
    vec![
        scaled.backward_with(&scaled).of(&gain).to_vec(),
        density.backward_with(&density).of(&points).to_vec(),
        a.matmul(&a).to_vec(),
        y.to_vec(),
        y.square().sum_all().backward().of(&x).to_vec(),
        convolved.to_vec(),
    ]
}

#[test]
fn results_are_the_same_for_any_threads_and_callers() {
    let in_pool = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(work)
    };
    let expected = in_pool(1);
    assert!(
        [2, 7]
            .into_iter()
            .all(|threads| in_pool(threads) == expected)
    );
    std::thread::scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(|| assert!((0..10).all(|_| work() == expected))))
    });
}
