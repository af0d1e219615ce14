//! Contractions by cuBLASLt and in generated kernels, and tiles.

use crate::support::*;
use indicial::prelude::*;

gpu_tests! {
    fn matrix_products_take_any_layout(gpu) {
        for [m, k, n] in [[40, 50, 70], [1, 300, 200], [200, 300, 1], [9, 9, 31], [33, 0, 40], [64, 2, 64]] {
            agree(gpu, 1e-5, |on| matrix(on, [m, k], 1).matmul(&matrix(on, [k, n], 2)));
            agree(gpu, 1e-5, |on| matrix(on, [k, m], 1).transpose::<0, 1>().matmul(&matrix(on, [n, k], 2).transpose::<0, 1>()));
            agree(gpu, 1e-5, |on| matrix(on, [m, k], 1).flip::<0>().matmul(&matrix(on, [k, 2 * n], 2).slice(s![.., ..;2])));
            agree(gpu, 1e-12, |on| {
                let (a, b) = (matrix(on, [m, k], 1).cast::<f64>(), matrix(on, [k + 3, n], 2).cast::<f64>());
                tensor!(c[j, i] = a[i, k] * b[k + 3, j])
            });
        }
    }

    fn epilogues_follow_products(gpu) {
        macro_rules! each {
            ($($E:ty, $tolerance:expr;)*) => {$(
                let operands = |on: &Device| {
                    (cube(on, [3, 20, 48], 1).cast::<$E>(), matrix(on, [40, 48], 2).cast::<$E>(), vector(on, 40, 3).cast::<$E>())
                };
                agree(gpu, $tolerance, |on| { let (x, w, b) = operands(on); tensor!(y[.., o] = x[.., i] * w[o, i] + b[o]) });
                agree(gpu, $tolerance, |on| { let (x, w, b) = operands(on); tensor!(y[.., o] = gelu_tanh(b[o] + x[.., i] * w[o, i])) });
                agree(gpu, $tolerance, |on| { let (x, w, b) = operands(on); tensor!(y[n, o, t] = relu(x[n, t, i] * w[o, i] + b[o])) });
                agree(gpu, $tolerance, |on| { let (x, w, b) = operands(on); tensor!(y[n, o, t] = x[n, t, i] * w[o, i] + b[o]) });
            )*};
        }
        each! { f32, 1e-5; bf16, 1e-2; f16, 2e-3; }
        agree(gpu, 1e-5, |on| {
            let (mut x, w) = (matrix(on, [40, 40], 1), matrix(on, [40, 40], 2));
            tensor!(mut x[i, j] = x[i, k] * w[k, j]);
            tensor!(mut x[i, j] += w[i, k] * w[j, k]);
            x
        });
    }

    fn attention_products_have_two_batch_axes_and_offsets(gpu) {
        for (count, heads, len) in [(2, 3, 36), (34, 33, 16)] {
            agree(gpu, 1e-2, |on| {
                let [q, k, v] = [1, 2, 3].map(|seed| batch(on, [count, len + 5, heads, len], seed).cast::<bf16>());
                tensor! {
                    p[b, h, t < len, u < len] = softmax[u](q[b, t + 5, h, d] * k[b, u + 2, h, d]);
                    y[b, t, h, d] = p[b, h, t, u] * v[b, 2 + u, h, d]
                }
            });
        }
    }

    fn a_batch_may_exceed_a_grid_axis(gpu) {
        agree(gpu, 1e-5, |on| cube(on, [70_000, 2, 3], 1).matmul(&cube(on, [70_000, 3, 2], 2)));
        agree(gpu, 1e-5, |on| {
            let (a, b) = (vector(on, 70_200, 1), cube(on, [70_000, 16, 8], 2));
            tensor!(c[n, i < 16, j] = a[n + 8 * i + k] * b[n, j, k])
        });
    }

    fn convolutions_and_their_gradients_are_tiled(gpu) {
        for (count, outputs, side) in [(3, 10, 17), (2, 130, 12)] {
            let all = |on: &Device| {
                let x = batch(on, [count, 9, side, side], 1).requires_grad();
                let (w, b) = (batch(on, [outputs, 9, 3, 3], 2).requires_grad(), vector(on, outputs, 3));
                let y = tensor!(y[n, o, i < side, j < side] = tanh(pad(x[n, c, i + p - 1, j + q - 1], 0.0) * w[o, c, p, q] + b[o]));
                let gradients = y.square().sum_all().backward();
                (y, gradients.of(&x), gradients.of(&w))
            };
            agree(gpu, 1e-4, |on| all(on).0);
            agree(gpu, 1e-4, |on| all(on).1);
            agree(gpu, 1e-4, |on| all(on).2);
        }
    }

    fn integer_products_wrap(gpu) {
        let whole = |x: Tensor<(Any, Any)>| (x * 127.0).cast::<i8>();
        for [m, k, n] in [[70, 21, 67], [10, 3000, 9]] {
            agree(gpu, 0.0, |on| whole(matrix(on, [m, k], 1)).matmul(&whole(matrix(on, [k, n], 2))));
            agree(gpu, 0.0, |on| whole(matrix(on, [m, k], 1)).cast::<i64>().matmul(&whole(matrix(on, [k, n], 2)).cast()));
        }
    }

    fn tiles_take_any_formula_and_fold(gpu) {
        for [m, k, n] in [[70, 21, 67], [130, 9, 260], [12, 1500, 10], [3, 40, 50]] {
            let operands = |on: &Device| (matrix(on, [m, k], 1), matrix(on, [n, k], 2));
            agree(gpu, 1e-5, |on| { let (a, b) = operands(on); tensor!(d[i, j] = sqrt(sum[k](square(a[i, k] - b[j, k])))) });
            agree(gpu, 0.0, |on| {
                let ((a, b), scale) = (operands(on), 3.0);
                let b = b.transpose::<0, 1>().contiguous().cast::<f16>();
                tensor!(d[i, j] = min[k](a[i, k] * scale + b[k, j] as f32))
            });
            agree(gpu, 0.0, |on| { let (a, b) = operands(on); tensor!(d[i, j] = any[k](a[i, k] > b[j, k] + 1.6)) });
            agree(gpu, 1e-5, |on| {
                let (a, b) = operands(on);
                let a = a.requires_grad();
                tensor!(d[i, j] = sum[k](abs(a[i, k] - b[j, k]))).sin().sum_all().backward().of(&a) / (n * k) as f32
            });
        }
    }

    fn three_factors_are_multiplied_in_pairs(gpu) {
        agree(gpu, 1e-4, |on| {
            let (a, b, c) = (matrix(on, [40, 33], 1), matrix(on, [33, 50], 2), matrix(on, [50, 36], 3));
            tensor!(y[i, l] = a[i, j] * b[j, k] * c[k, l])
        });
    }
}
