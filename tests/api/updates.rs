use crate::support::*;
use indicial::prelude::*;

#[test]
fn every_kind_of_update() {
    let (mut x, y) = (Tensor::from([8.0f32, 6.0]), Tensor::from([2.0f32, 3.0]));
    tensor!(mut x[i] += y[i]);
    tensor!(mut x[i] *= y[i]);
    tensor!(mut x[i] -= 2);
    assert_eq!(x.to_vec(), [18.0, 25.0]);
    tensor!(mut x[..] /= y[0]);
    tensor!(mut x[1] = -1.0);
    assert_eq!(x.to_vec(), [9.0, -1.0]);
}

#[test]
fn offsets_diagonals_and_groups_on_the_left() {
    let (mut m, v) = (
        Tensor::<R2<3, 4>>::zeros(),
        Tensor::from([1.0f32, 2.0, 3.0]),
    );
    let row = 2usize;
    tensor!(mut m[i, i + 1] = v[i]);
    tensor!(mut m[{row}, 0 + j] += v[j] * 10.0);
    tensor!(mut m[0, (a, b)] -= v[0 + a] where a < 2, b < 2);
    assert_eq!(
        m.to_vec(),
        [
            -1.0, 0.0, -2.0, -2.0, 0.0, 0.0, 2.0, 0.0, 10.0, 20.0, 30.0, 3.0
        ]
    );
    let mut eye = Tensor::<R2<2, 2>>::zeros();
    tensor!(mut eye[i, i] = 1.0);
    assert_eq!(eye.to_vec(), [1.0, 0.0, 0.0, 1.0]);
}

#[test]
fn scatters_count_every_hit() {
    let bins: Vec<i64> = (0..200_000).map(|n| n * n % 5).collect();
    let (bin, mut counts) = (
        Tensor::from_vec(bins, (Dyn::<'n'>(200_000),)).unwrap(),
        Tensor::<R1<5>, i32>::zeros(),
    );
    tensor!(mut counts[bin[n]] += 1);
    assert_eq!(counts.to_vec(), [40_000, 80_000, 0, 0, 80_000]);

    let (a, b, mut full) = (
        Tensor::from([1.0f32, 2.0, 3.0]),
        Tensor::from([1.0f32, 10.0]),
        Tensor::<R1<4>>::zeros(),
    );
    tensor!(mut full[i + j] -= a[i] * b[j]);
    assert_eq!(full.to_vec(), [-1.0, -12.0, -23.0, -30.0]);
}

#[test]
fn the_right_side_sees_the_old_values() {
    let mut x = counting::<R1<3000>>();
    tensor!(mut x[i + 1] = x[i + 0] where i < 2999);
    assert_matches(&x, 0.0, |[i]| i.saturating_sub(1) as f64);
    let mut m = Tensor::from([[1.0f32, 2.0], [5.0, 7.0]]);
    tensor!(mut m[i, j] += m[j, i]);
    assert_eq!(m.to_vec(), [2.0, 7.0, 7.0, 14.0]);
    tensor!(mut m[i, j] = m[i, k] * m[k, j]);
    assert_eq!(m.to_vec(), [53.0, 112.0, 112.0, 245.0]);
}

#[test]
fn a_write_is_never_seen_through_another_tensor() {
    let mut x = counting::<R2<2, 2>>();
    let (copy, mut view) = (x.clone(), tensor!(t[j, i] = x[i, j]));
    tensor!(mut x[..] += 10.0);
    tensor!(mut view[0, 1] = -1.0);
    assert_eq!(
        (x.to_vec(), copy.to_vec()),
        (vec![10.0, 11.0, 12.0, 13.0], vec![0.0, 1.0, 2.0, 3.0])
    );
    assert_eq!(view.to_vec(), [0.0, -1.0, 1.0, 3.0]);

    let mut repeated = {
        let row = Tensor::from([1.0f32, 2.0]);
        tensor!(y[r < 2, c] = row[c])
    };
    tensor!(mut repeated[0, c] *= 5.0);
    assert_eq!(repeated.to_vec(), [5.0, 10.0, 1.0, 2.0]);
}

#[test]
fn later_statements_see_earlier_writes() {
    let (b1, b2, rate, eps) = (0.9, 0.99, 0.1, 1e-8);
    on_every_path(|| {
        let (g, mut w, mut m) = (
            random::<R2<33, 100>>(1),
            random::<R2<33, 100>>(2),
            random::<R2<33, 100>>(3),
        );
        let mut v = Tensor::<R2<33, 100>>::full(0.5);
        let (old_w, old_m) = (w.clone(), m.clone());
        tensor! {
            mut m[..] = b1 * m[..] + (1.0 - b1) * g[..];
            mut v[..] = b2 * v[..] + (1.0 - b2) * square(g[..]);
            mut w[..] -= rate * m[..] / (sqrt(v[..]) + eps);
        }
        assert_matches(&w, 1e-6, |at| {
            let g = reader(&g)(at);
            reader(&old_w)(at)
                - rate * (b1 * reader(&old_m)(at) + (1.0 - b1) * g)
                    / ((b2 * 0.5 + (1.0 - b2) * g * g).sqrt() + eps)
        });
    });
}

#[test]
fn a_definition_can_be_updated_and_keeps_earlier_values() {
    let mut x = Tensor::from([1.0f32, 2.0, 3.0]);
    let (before, padded) = tensor! {
        before[i] = x[i];
        mut x[i] *= 2.0;
        padded[i < 5] = 0.0;
        mut padded[1 + i] = x[i];
        (before, padded)
    };
    assert_eq!(
        (before.to_vec(), padded.to_vec()),
        (vec![1.0, 2.0, 3.0], vec![0.0, 2.0, 4.0, 6.0, 0.0])
    );
}

#[test]
fn elements_of_one_vector_can_be_read_and_written() {
    let mut layers = vec![Tensor::from([1.0f32, 2.0]), Tensor::from([10.0f32, 20.0])];
    for (to, from) in [(0, 1), (1, 1)] {
        tensor!(mut layers[to][i] += layers[from][i]);
    }
    let last = layers.pop().unwrap();
    assert_eq!(
        (layers[0].to_vec(), last.to_vec()),
        (vec![11.0, 22.0], vec![20.0, 40.0])
    );
}
