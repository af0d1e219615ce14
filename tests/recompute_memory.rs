//! What `recompute` saves. This counts every allocation, so it is a program of its own with one test.

mod live_bytes;

use indicial::{nn::*, prelude::*, recompute, release_cached_memory};
use live_bytes::{LIVE_BYTES, PEAK_BYTES};
use std::sync::atomic::Ordering::Relaxed;

const BLOCKS: usize = 24;

type Hidden = Tensor<R2<512, 64>>;

#[derive(Clone)]
struct Block {
    norm: LayerNorm<Const<64>>,
    up: Linear<Const<64>, Const<256>>,
    down: Linear<Const<256>, Const<64>>,
}

impl Block {
    fn forward(&self, x: &Hidden) -> Hidden {
        x + self
            .down
            .forward(&self.up.forward(&self.norm.forward(x)).gelu())
    }
}

#[test]
fn recomputation_keeps_one_input_for_each_block() {
    let rng = &mut Rng::new(0);
    let blocks = [(); BLOCKS].map(|()| Block {
        norm: LayerNorm::new(Const),
        up: Linear::new(Const, Const, rng),
        down: Linear::new(Const, Const, rng),
    });
    let input = Hidden::normal(0.0, 1.0, rng);
    let peak = |recomputes: bool| {
        release_cached_memory();
        let before = LIVE_BYTES.load(Relaxed);
        PEAK_BYTES.store(before, Relaxed);
        let mut x = input.clone();
        for block in blocks.clone() {
            x = match recomputes {
                true => recompute(&x, move |x| block.forward(x)),
                false => block.forward(&x),
            };
        }
        x.square().mean_all().backward();
        (PEAK_BYTES.load(Relaxed) - before) as f64 / f64::from(1 << 20)
    };
    // The first run makes the plans and the threads' scratch memory.
    peak(false);
    let [plain, recomputed] = [false, true].map(peak);
    println!("peak memory: {plain:.1} MiB, and {recomputed:.1} MiB with `recompute`");
    assert!(recomputed < 0.35 * plain);
}
