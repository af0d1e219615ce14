//! Random draws on the device, which are the very ones that the host would make.

use crate::{
    runtime::{Gpu, Grid, Recording},
    source::{Library, Written},
};
use indicial_ir::DType;
use indicial_runtime::{Array, Backend, Device, Error, ErrorKind, Result};

/// A generator's state: a number, or the one `u64` of an array.
pub enum Seed<'a> {
    Known(u64),
    Stored(&'a Array),
}

impl Gpu {
    /// Whether a capture is under way that does not carry this state from replay to replay. Its draws are then fixed.
    pub fn fixes_draws(&self, seed: &Seed) -> bool {
        let is_own = |recording: &mut Recording| matches!(seed, Seed::Stored(it) if recording.owns(it.buffer()));
        self.recording(is_own) == Some(false)
    }

    /// Copies a generator's state to the host.
    pub fn fetch_seed(&self, state: &Array, host: Device) -> Result<Array> {
        if self.recording(|recording| recording.owns(state.buffer())) == Some(true) {
            let message = "only dropout can use the generator of a captured step; make other draws before it, and pass them in the batch";
            return Err(Error::new(ErrorKind::Device, message));
        }
        self.start_bundled()?;
        Recording::paused(|| state.copy_to(host))
    }

    /// For each element, whether its draw is below the first limit. Draws from the second on are passed over. Also
    /// returns the state after the last draw.
    pub fn draw_flags(
        &'static self,
        seed: Seed,
        sizes: &[usize],
        limits: [u64; 2],
    ) -> Result<[Array; 2]> {
        let start = |array: &Array| array.origin().pointer() as u64;
        let len: usize = sizes.iter().product();
        assert!(len > 0, "there is something to draw");
        let span = len
            .div_ceil(8 * self.processors)
            .next_multiple_of(8 * Written::THREADS);
        let grid = Grid {
            blocks: len.div_ceil(span),
            pieces: 1,
            threads: Written::THREADS,
        };
        let seed = match seed {
            Seed::Known(state) => [0, state],
            Seed::Stored(state) => {
                assert!(
                    state.device() == self.device()
                        && state.dtype() == DType::U64
                        && state.bytes() == 8
                );
                self.admit(state.buffer(), None)?;
                [start(state), 0]
            }
        };
        // SAFETY: the kernels write every element of the three arrays, and nothing else.
        unsafe {
            let flags = Array::uninitialised(self.device(), DType::Bool, sizes)?;
            let counts = Array::uninitialised(self.device(), DType::U32, &[grid.blocks])?;
            let state = Array::uninitialised(self.device(), DType::U64, &[])?;
            let words = [
                &[len as u64, span as u64][..],
                &limits,
                &seed,
                &[&flags, &counts, &state].map(start),
            ]
            .concat();
            for function in ["draw", "mend"] {
                let kernel = Written {
                    library: Library::Draws,
                    function,
                    dtype: DType::U64,
                };
                self.start(&kernel, &words, &grid)?;
            }
            Ok([flags, state])
        }
    }
}
