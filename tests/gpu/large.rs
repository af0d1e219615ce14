//! Sizes that need 5 GB, and minutes on the emulator.

use crate::support::*;
use indicial::{prelude::*, trace};

gpu_tests! {
    fn positions_go_beyond_32_bits(gpu) {
        let (rows, columns, ramp) =
            ((1usize << 22) + 1, 1024usize, tensor!(x[j < 1024] = index(j) as u8).to(gpu));
        let mut x = ramp.broadcast_to((Dyn::<'n'>(rows), Const::<1024>)).contiguous();
        tensor!(mut x[{ rows - 1 }, 3] = 10);
        assert_eq!([[rows - 1, 3], [rows - 1, 1023], [0, 3]].map(|position| x.get(position)), [10, 255, 3]);
        assert_eq!(tensor!(total[] = sum[i, j](x[i, j] as i64)).item() as usize, rows * columns * 255 / 2 + 7);
        // Without vectors, the flat position itself passes 32 bits.
        let total = tensor!(total[] = sum[i, j](x[i, 1023 - j] as i64 * (index(i) % 2)));
        assert_eq!(total.item() as usize, rows / 2 * columns * 255 / 2);
    }

    fn long_attention_runs_in_blocks_and_can_be_captured(gpu) {
        type Heads = Tensor<(Any, Any, Any)>;
        let attend = |[q, k, v]: &[Heads; 3]| tensor! {
            s[h, t, u] = if u <= t { q[h, t, d] * k[h, u, d] } else { f32::NEG_INFINITY };
            p[h, t, u] = softmax[u](s[h, t, u]);
            y[h, t, d] = p[h, t, u] * v[h, u, d]
        };
        let operands = |on: &Device| [1, 2, 3].map(|seed| cube(on, [3, 3400, 8], seed));
        let (y, trace) = trace(|| attend(&operands(gpu)));
        assert!(trace.allocated_bytes() < 3 * 3400 * 3400, "{trace}");
        agree(gpu, 1e-5, |on| if on == gpu { y.clone() } else { attend(&operands(on)) });
        let mut step = gpu.capture(&(), &operands(gpu), |(), operands| attend(operands)).unwrap();
        assert_eq!(step.replay(&operands(gpu)).unwrap().to_vec(), y.to_vec());
    }
}
