//! Reductions, scans and fused rows, at sizes that give each arrangement of threads.

use crate::support::*;
use indicial::prelude::*;

/// Short and long, in registers and not, vectorised and not, whole and in pieces, along both axes.
const SHAPES: [[usize; 2]; 11] = [
    [1, 1],
    [7, 3],
    [300, 5],
    [9, 65],
    [40, 1024],
    [20, 4096],
    [19, 5001],
    [18, 8200],
    [1, 70_000],
    [30_001, 2],
    [500, 132],
];

gpu_tests! {
    fn folds_run_along_either_axis(gpu) {
        for sizes in SHAPES {
            agree(gpu, 1e-4, |on| matrix(on, sizes, 1).sum::<0>());
            agree(gpu, 1e-4, |on| matrix(on, sizes, 1).mean::<1>());
            agree(gpu, 0.0, |on| matrix(on, sizes, 1).cast::<bf16>().max::<1>());
            agree(gpu, 0.0, |on| (matrix(on, sizes, 1) * 50.0).round().argmin::<0>());
            agree(gpu, 0.0, |on| (matrix(on, sizes, 1) * 100.0).cast::<i8>().sum_all());
        }
    }

    fn fused_rows_run_along_either_axis(gpu) {
        for sizes in SHAPES {
            agree(gpu, 1e-5, |on| matrix(on, sizes, 1).softmax::<1>() * sizes[1] as f32);
            agree(gpu, 1e-5, |on| matrix(on, sizes, 1).softmax::<0>() * sizes[0] as f32);
            agree(gpu, 1e-4, |on| matrix(on, sizes, 1).layer_norm::<1>(1e-3));
        }
    }

    fn scans_carry_across_warps_chunks_and_pieces(gpu) {
        for sizes in SHAPES {
            agree(gpu, 1e-4, |on| matrix(on, sizes, 1).cumsum::<1>());
            agree(gpu, 0.0, |on| (matrix(on, sizes, 1) * 1e9).cast::<i32>().cumsum::<0>());
        }
    }

    fn a_row_kernel_may_update_what_it_reads(gpu) {
        for sizes in [[8, 6, 1000], [700, 3, 2]] {
            agree(gpu, 1e-5, |on| {
                let (mut x, mut running) = (cube(on, sizes, 1), vector(on, sizes[1], 2));
                tensor! {
                    mu[c] = mean[b, n](x[b, c, n]);
                    mut running[c] += 0.5 * (mu[c] - running[c]);
                    mut x[b, c, n] = x[b, c, n] - running[c];
                };
                x
            });
        }
    }

    fn a_pass_may_read_other_elements_of_the_row(gpu) {
        agree(gpu, 1e-5, |on| {
            let x = matrix(on, [6, 700], 1);
            tensor! {
                p[i, j] = softmax[j](x[i, j]);
                best[i] = argmax[j](p[i, j]);
                y[i, j] = 100.0 * (p[i, j] - pad(p[i, j - 1], 0.0)) + x[i, best[i]]
            }
        });
    }

    fn long_sums_stay_exact(gpu) {
        let ones = Tensor::from(1.0f32).to(gpu).broadcast_to((Dyn::<'n'>(1 << 25), Const::<2>));
        assert_eq!(ones.mean::<0>().to_vec(), [1.0, 1.0]);
    }
}
