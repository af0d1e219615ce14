//! Maps, transposes, gathers, scatters, casts and sorting.

use crate::support::*;
use indicial::prelude::*;

fn edge_cases() -> Vec<f64> {
    let magnitudes = [
        0.0, 1e-40, 6e-8, 0.3, 0.5, 1.0, 2.5, 3.0, 127.5, 255.9, 65_519.0, 65_520.0, 3e9, 1e19,
        3.4e38,
    ];
    magnitudes
        .into_iter()
        .chain([f64::INFINITY])
        .flat_map(|x| [x, -x])
        .chain([f64::NAN])
        .collect()
}

fn listed<E: Element>(device: &Device, values: Vec<E>) -> Tensor<(Any,), E> {
    let len = values.len();
    Tensor::from_vec(values, (Dyn(len),)).unwrap().to(device)
}

gpu_tests! {
    fn maps_take_any_length_offset_and_broadcast(gpu) {
        for (rows, columns, start) in [(3, 5, 0), (300, 1024, 0), (64, 64, 1), (64, 64, 4), (33, 101, 0), (0, 4, 0)] {
            agree(gpu, 1e-6, |on| {
                let (x, b, s) = (matrix(on, [rows, columns + 4], 1), vector(on, columns, 2), vector(on, rows, 3));
                tensor!(y[i, j] = gelu(x[i, {start} + j] * s[i] + b[j]) + index(j) as f32)
            });
        }
        agree(gpu, 0.0, |on| vector(on, 4096, 1).cast::<bf16>().relu().cast::<f16>() * 3.0);
        agree(gpu, 0.0, |on| vector(on, 4096, 1).flip::<0>().gt(&vector(on, 4096, 2)));
    }

    fn several_places_are_updated_in_one_kernel(gpu) {
        agree(gpu, 1e-6, |on| {
            let (g, mut m, mut w) = (vector(on, 5000, 1), vector(on, 5000, 2), vector(on, 5000, 3));
            tensor! {
                mut m[i] = 0.9 * m[i] + 0.1 * g[i];
                mut w[i] -= m[i] * 0.5;
            };
            w * m
        });
    }

    fn transposes_cover_ragged_squares(gpu) {
        for sizes in [[1, 64, 64], [3, 45, 70], [2, 17, 130]] {
            agree(gpu, 0.0, |on| cube(on, sizes, 1).transpose::<1, 2>().contiguous());
            agree(gpu, 0.0, |on| {
                let (x, y) = (cube(on, sizes, 1).cast::<f16>(), cube(on, [sizes[0], sizes[2], sizes[1]], 2));
                tensor!(z[b, j, i] = x[b, i, j] as f32 - y[b, j, i])
            });
        }
    }

    fn functions_agree_at_the_edges(gpu) {
        macro_rules! each {
            ($($f:ident)*) => {
                let x = |on: &Device| listed(on, edge_cases());
                $(agree(gpu, 1e-6, |on| { let x = x(on).cast::<f32>(); tensor!(y[i] = $f(x[i])) });)*
                $(agree(gpu, 1e-12, |on| { let x = x(on); tensor!(y[i] = $f(x[i])) });)*
            };
        }
        each!(abs sign square floor ceil round relu sqrt rsqrt recip exp exp2 expm1 ln log2 ln_1p sin cos tanh erf
              sigmoid swish softplus gelu gelu_tanh);
        agree(gpu, 1e-6, |on| {
            let x = listed(on, edge_cases()).cast::<f32>();
            tensor!(y[n < 4, i, j] = if n == 0 { pow(x[i], x[j]) } else if n == 1 { x[i] % x[j] }
                else if n == 2 { maximum(x[i], x[j]) } else { clamp(x[i], x[j], 3.0) })
        });
    }

    fn casts_and_integers_behave_as_in_rust(gpu) {
        macro_rules! each {
            ($($E:ty)*) => {$(agree(gpu, 0.0, |on| listed(on, edge_cases()).cast::<f32>().cast::<$E>());)*};
        }
        each!(f64 f16 bf16 i8 u8 i32 i64 bool);
        macro_rules! each_integer {
            ($($E:ty)*) => {$(agree(gpu, 0.0, |on| {
                let x = listed(on, vec![<$E>::MIN, <$E>::MAX, !0, 1, 2, 7, !6]);
                tensor!(y[n < 4, i, j] = if n == 0 { x[i] * x[j] - abs(x[i]) } else if n == 1 { pow(x[i], x[j]) }
                    else if x[j] == 0 { sign(x[i]) } else if n == 2 { x[i] / x[j] } else { x[i] % x[j] })
            });)*};
        }
        each_integer!(i8 u8 i32 i64);
        let one = Tensor::from(1.0f32).to(gpu);
        assert_eq!(tensor!(y[] = one[] * (1.0 / 3.0)).item().to_bits(), 0x3EAA_AAAB);
    }

    fn gathers_and_scatters_meet_repeated_positions(gpu) {
        let ids = |on: &Device| (vector(on, 300, 4) * 20.0).abs().cast::<i32>();
        agree(gpu, 0.0, |on| matrix(on, [20, 64], 1).index_select::<0, _>(&ids(on)));
        agree(gpu, 0.0, |on| matrix(on, [64, 20], 1).index_select::<1, _>(&ids(on)));
        macro_rules! each {
            ($($E:ty)*) => {$(agree(gpu, 0.0, |on| {
                let (ids, x) = (ids(on), (matrix(on, [300, 7], 2) * 100.0).round().cast::<$E>());
                let mut sums = Tensor::<_, $E>::ones_of((Const::<21>, x.shape().1)).to(on);
                tensor!(mut sums[ids[n], c] += x[n, c]);
                sums
            });)*};
        }
        each!(f32 f64 bf16 i8 u8 i32 i64);
    }

    fn sorting_and_searching_keep_ties_in_order(gpu) {
        for sizes in [[3, 1], [5, 32], [4, 33], [2, 1000], [0, 5], [5, 0]] {
            let x = |on: &Device| (matrix(on, sizes, 1) * 9.0).round() / (matrix(on, sizes, 2) * 9.0).round();
            agree(gpu, 0.0, |on| x(on).argsort::<1>());
            agree(gpu, 0.0, |on| x(on).cast::<i8>().argsort_descending::<0>());
            agree(gpu, 0.0, |on| x(on).masked_select(&x(on).gt(0.5)));
            for side in [Side::Left, Side::Right] {
                agree(gpu, 0.0, |on| listed(on, vec![3.0, 1.0, 1.0, -0.0, -2.0]).flip::<0>().searchsorted(&x(on), side));
                agree(gpu, 0.0, |on| x(on).digitize(&listed(on, vec![3.0, 1.0, 1.0, -0.0, -2.0]), side));
            }
        }
    }
}
