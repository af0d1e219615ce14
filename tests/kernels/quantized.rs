//! Quantised matrices in formulas, against the dense values that the `gguf` package gives for the same blocks.

use crate::support::*;
use indicial::{
    __private::Settings,
    Gguf,
    Quantization::{self, *},
    Quantized,
    prelude::*,
    trace,
};

/// One test changes a setting of the whole process.
static EXACT: std::sync::RwLock<()> = std::sync::RwLock::new(());

type Any = Dyn<'_'>;
type Matrix = (Any, Any);

const FORMATS: [Quantization; 6] = [Q8_0, Q4_0, Q5_0, Q4_K, Q5_K, Q6_K];

/// A matrix of blocks that are drawn from the fixture, and its values.
fn pair(format: Quantization, rows: usize, columns: usize) -> (Quantized<Matrix>, Tensor<Matrix>) {
    let file = Gguf::open(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/files/fixtures/blocks.gguf"
    ))
    .unwrap();
    let bytes = file
        .get_quantized::<Any, Any>(&format.to_string())
        .unwrap()
        .blocks()
        .to_vec();
    let values = file
        .get::<Matrix, f32>(&format!("{format} values"))
        .unwrap()
        .to_vec();
    let known = Vec::from_iter(
        bytes
            .chunks(format.block_bytes())
            .zip(values.chunks(format.block_len())),
    );
    let (mut rng, shape) = (
        fastrand::Rng::with_seed(rows as u64),
        (Dyn(rows), Dyn(columns)),
    );
    let drawn = (0..rows * columns / format.block_len()).map(|_| *rng.choice(&known).unwrap());
    let (bytes, values): (Vec<_>, Vec<_>) = drawn.unzip();
    let matrix = Quantized::from_blocks(bytes.concat(), format, shape).unwrap();
    (
        matrix.to(&device()),
        Tensor::from_vec(values.concat(), shape).unwrap(),
    )
}

fn matrix(rows: usize, columns: usize, seed: u64) -> Tensor<Matrix> {
    random_of((Dyn(rows), Dyn(columns)), seed)
}

/// On every instruction set, with the usual thresholds and with ones that cut rows inside their blocks.
fn everywhere(test: impl Fn()) {
    for isa in Settings::all()
        .step_by(2)
        .take(if device().is_cpu() { usize::MAX } else { 1 })
    {
        for halvings in [0, 5]
            .into_iter()
            .take(if device().is_cpu() { 2 } else { 1 })
        {
            isa.lowered(halvings).apply(&test);
        }
    }
}

/// Runs a formula with each of a pair as `$w`.
macro_rules! agree {
    ($pair:expr, $w:ident => $formula:expr) => {{
        let (found, expected) = (
            {
                let $w = &$pair.0;
                $formula
            },
            {
                let $w = &$pair.1;
                $formula
            },
        );
        let (found, expected) = (
            found.detach().cast::<f64>(),
            expected.detach().cast::<f64>(),
        );
        let most = expected.abs().max_all().item();
        assert!(
            found.allclose(&expected, 0.0, 1e-5 * most),
            "{:?}: {}",
            $pair.0,
            stringify!($formula)
        );
    }};
}

#[test]
fn products_match_plain_loops() {
    let _exact = EXACT.read();
    for format in FORMATS {
        let (w, values) = pair(format, 37, 512);
        let (values, ys) = (values.to_vec(), [1, 3, 23].map(|rows| matrix(rows, 37, 2)));
        for (x, y) in [1, 3, 23].map(|rows| matrix(rows, 512, 1)).iter().zip(&ys) {
            let (xs, ys, rows) = (x.to_vec(), y.to_vec(), x.sizes()[0]);
            let term = |a: f32, o: usize, i: usize| f64::from(a) * f64::from(values[512 * o + i]);
            let along = Vec::from_iter(
                (0..rows * 37).map(|n| sum(512, |i| term(xs[n / 37 * 512 + i], n % 37, i))),
            );
            let across = Vec::from_iter(
                (0..rows * 512).map(|n| sum(37, |o| term(ys[n / 512 * 37 + o], o, n % 512))),
            );
            everywhere(|| {
                assert_matches(&tensor!(z[t, o] = x[t, i] * w[o, i]), 5e-5, |[t, o]| {
                    along[37 * t + o]
                });
                assert_matches(&tensor!(z[o, t] = w[o, i] * x[t, i]), 5e-5, |[o, t]| {
                    along[37 * t + o]
                });
                assert_matches(&tensor!(z[t, i] = y[t, o] * w[o, i]), 5e-5, |[t, i]| {
                    across[512 * t + i]
                });
            });
        }
    }
}

#[test]
fn any_subscripts_and_any_formula() {
    let _exact = EXACT.read();
    // A GPU compiles each kernel for each format.
    for format in if device().is_cpu() {
        &FORMATS[..]
    } else {
        &[Q5_K]
    } {
        let (both, other) = (pair(*format, 24, 256), pair(Q8_0, 20, 256).0);
        let (x, one, ids) = (
            matrix(18, 256, 1),
            matrix(1, 100, 2),
            Tensor::from([23i64, 0, 7, 7]),
        );
        let (half, skip) = (x.cast::<bf16>(), 37);
        everywhere(|| {
            agree!(both, w => tensor!(y[t, c] = w[ids[t], c]));
            agree!(both, w => tensor!(y[c, r] = w[r, c]));
            agree!(both, w => tensor!(y[r, t] = w[r, ids[t]] * 0.5 + w[3, 200]));
            agree!(both, w => tensor!(y[r < 3, c < 90] = pad(w[r - 1, 260 - 3 * c], 2.0)));
            agree!(both, w => tensor!(y[r] = max[c](abs(w[r, c])) + mean[c](w[r, c])));
            agree!(both, w => tensor!(y[t, o] = one[t, i] * w[o, {skip} + i]));
            agree!(both, w => tensor!(y[t, o < 26] = x[t, i] * pad(w[o - 1, i], 0.0)));
            agree!(both, w => tensor!(y[t, h < 8, o] = sum[d < 32](x[t, (h, d)] * w[o, (h, d)])));
            agree!(both, w => tensor!(y[t, o < 3] = relu(half[t, i] as f32 * w[2 * o + 1, i] + 0.1)));
            agree!(both, w => tensor!(y[o, p] = w[o, i] * other[p, i]));
            agree!(both, w => tensor!(y[t, o] = x[t, i] as f64 * w[o, i] as f64));
            agree!(both, w => tensor!(y[t, o] = sum[i](abs(x[t, i] - w[o, i]))));
            agree!(both, w => tensor! {
                split[g < 2, o < 12, i] = w[(g, o), i];
                joined[(o, g) < 24, i] = w[12 * g + o, i] where g < 2, o < 12;
                y[t, o] = x[t, i] * split[1, o, i] + x[t, i] * joined[0 + o, i]
            });
        });
    }
}

#[test]
fn recurrences_streams_and_graphs() {
    let _exact = EXACT.read();
    let (square, table, x) = (pair(Q4_0, 32, 32), pair(Q5_0, 700, 32), matrix(90, 32, 1));
    let (steps, ids) = (matrix(5, 32, 2), Tensor::from([3i64, 700]));
    for halvings in [0, 10] {
        Settings::current().lowered(halvings).apply(|| {
            agree!(square, w => tensor! {
                for t { h[t, o] = tanh(steps[t, o] + pad(h[t - 1, i], 0.0) * w[o, i]); }
                h
            });
            agree!(table, w => {
                let x = x.clone().requires_grad();
                let y = tensor! {
                    s[t, v] = x[t, i] * w[v, i];
                    y[t] = logsumexp[v](s[t, v])
                };
                y.sum_all().backward().of(&x) + y.detach().unsqueeze::<1>()
            });
        });
    }
    agree!(table, w => {
        let mut graph = Graph::new();
        let input = graph.input::<Matrix, f32>();
        let y = tensor!(y[t, o] = input[t, i] * w[o, i]).tanh().retrieve();
        input.set(&x);
        graph.execute().unwrap();
        y.value()
    });
    let w = &table.0;
    assert!(
        try_tensor!(y[t, c] = w[ids[t], c])
            .unwrap_err()
            .to_string()
            .contains("700")
    );
    assert_eq!(
        try_tensor!(y[t, o] = x[t, i] * w[i, o]).unwrap_err().kind(),
        indicial::ErrorKind::Shape
    );
}

#[test]
fn adapters_get_their_gradients_and_nothing_is_widened() {
    let _exact = EXACT.read();
    let (both, x) = (pair(Q4_K, 512, 256), matrix(12, 256, 1).requires_grad());
    let (a, b) = (
        matrix(4, 256, 2).requires_grad(),
        matrix(512, 4, 3).requires_grad(),
    );
    macro_rules! gradients {
        ($w:expr) => {{
            let w = $w;
            let y = tensor!(y[t, o] = tanh(0.05 * (x[t, i] * w[o, i] + x[t, i] * a[r, i] * b[o, r])));
            let gradients = y.square().sum_all().backward();
            [&x, &a, &b].map(|leaf| gradients.of(leaf).clone())
        }};
    }
    let (found, trace) = trace(|| gradients!(&both.0));
    assert!(trace.allocated_bytes() < 512 * 256 * 2, "{trace}");
    for (found, expected) in found.iter().zip(gradients!(&both.1)) {
        assert!(found.allclose(&expected, 1e-4, 1e-4));
    }
}

#[test]
fn the_thread_count_changes_no_bit() {
    let _exact = EXACT.read();
    let (w, _) = pair(Q6_K, 333, 1024);
    for x in [matrix(1, 1024, 1), matrix(9, 1024, 2)] {
        let [one, several] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap();
            pool.install(|| tensor!(y[t, o] = x[t, i] * w[o, i]).to_vec())
        });
        assert_eq!(one, several);
    }
}

#[test]
fn rounding_the_other_factor_costs_at_most_half_a_step_of_sixteen_bits() {
    if !device().is_cpu() {
        return;
    }
    let _alone = EXACT.write();
    for (format, [rows, outputs]) in FORMATS
        .into_iter()
        .flat_map(|it| [[23, 150], [5, 20], [300, 40]].map(|sizes| (it, sizes)))
    {
        let ((w, values), mut x) = (pair(format, outputs, 768), matrix(rows, 768, 1));
        x.assign(s![1], 0.0);
        x.assign(s![2, 700], f32::NAN);
        x.assign(s![3], x.at::<0>(4) * 1e20);
        let products = |skip: usize| {
            tensor!(y[t, o] = sum[i < 512](x[t, 256 + i] * w[o, {skip} + i]) * 2.0).to_vec()
        };
        let exact = [256, 7].map(products);
        Device::cpu().allow_tf32(true);
        let ([rounded, cut], whole) =
            ([256, 7].map(products), tensor!(y[t, o] = x[t, i] * w[o, i]));
        Device::cpu().allow_tf32(false);
        let bits = |all: &[f32]| Vec::from_iter(all.iter().map(|it| it.to_bits()));
        assert!(bits(&products(256)) == bits(&exact[0]) && bits(&cut) == bits(&exact[1]));

        let bounds =
            tensor!(bound[t, o] = max[i](abs(x[t, i])) * sum[j](abs(values[o, j])) / 65534.0)
                .to_vec();
        let expected = tensor!(y[t, o] = x[t, i] as f64 * values[o, i] as f64)
            .cast::<f32>()
            .to_vec();
        for (found, expected) in [(rounded, &exact[0]), (whole.to_vec(), &expected)] {
            for ((found, expected), bound) in found.iter().zip(expected).zip(&bounds) {
                assert!(
                    (found - expected).abs() <= *bound || found.is_nan() && expected.is_nan(),
                    "{format}: {found}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn beside_other_kinds_of_operand() {
    let _exact = EXACT.read();
    let (both, x) = (pair(Q4_0, 40, 64), matrix(6, 64, 1));
    let sparse = Csr::<Matrix>::from_dense(&matrix(5, 40, 2).relu());
    let z = tensor!(z[t, i] = complex(x[t, i], 1.0));
    agree!(both, w => tensor!(y[n, i] = sparse[n, o] * w[o, i]));
    agree!(both, w => tensor!(y[t, o] = abs(z[t, i] * complex(w[o, i], 0.0))));
    agree!(both, w => tensor!(y[o, i] = cumsum[i](w[o, i]) + argmax[j](w[o, j]) as f32));
    agree!(both, w => {
        let mut total = x.clone();
        tensor!(mut total[t, i] += w[2 * t, i]);
        total
    });
    agree!(both, w => {
        let x = x.clone().requires_grad();
        let y = tensor! {
            rest[o < 39, i] = w[o + 1, i];
            y[t, o] = sin(x[t, i] * rest[o, i])
        };
        y.sum_all().backward_tracked().of(&x).square().sum_all().backward().of(&x)
    });
}
