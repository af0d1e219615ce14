//! Sorts and scans of long lines.

use crate::support::*;
use indicial::prelude::*;

/// Many ties, both zeros, NaN and the infinities.
fn awkward(on: &Device, sizes: [usize; 2]) -> Tensor<(Any, Any)> {
    let x = matrix(on, sizes, 1);
    tensor! {
        y[r, c] = if c % 97 == 5 { f32::NAN } else if c % 89 == 7 { x[r, c] / 0.0 } else if c % 2 == 0 { round(x[r, c] * 9.0) } else { x[r, c] }
    }
}

gpu_tests! {
    fn long_lines_are_sorted_stably(gpu) {
        agree(gpu, 0.0, |on| awkward(on, [2, 9001]).argsort::<1>());
        agree(gpu, 0.0, |on| awkward(on, [1, 4096]).argsort_descending::<1>());
        agree(gpu, 0.0, |on| awkward(on, [1, 2500]).cast::<f64>().argsort::<1>());
        agree(gpu, 0.0, |on| (awkward(on, [1, 4100]) * 9.0).cast::<i8>().argsort_descending::<1>());
    }

    fn the_top_few_are_weeded_out(gpu) {
        for (len, count) in [(20_000, 300), (4099, 40), (1024, 1), (9000, 1100)] {
            agree(gpu, 0.0, |on| awkward(on, [2, len]).topk_as::<1, Any>(Dyn(count)).1);
            agree(gpu, 0.0, |on| matrix(on, [2, len], 2).topk_as::<1, Any>(Dyn(count)).1);
        }
        agree(gpu, 0.0, |on| (matrix(on, [1, 5000], 2) * 0.0).cast::<i64>().topk::<1, 7>().1);
    }

    fn long_scans_run_on_vectors(gpu) {
        agree(gpu, 1e-4, |on| matrix(on, [2, 70_000], 1).cumsum::<1>());
        agree(gpu, 0.0, |on| (matrix(on, [3, 4000], 1) * 99.0).cast::<i16>().cumsum::<1>());
        agree(gpu, 0.0, |on| { let x = matrix(on, [40, 256], 1); tensor!(y[r, c] = cummax[c](x[r, c])) });
    }
}
