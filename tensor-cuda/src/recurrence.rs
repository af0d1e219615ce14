//! Binds an elementwise recurrence: one thread for each position of the axes other than time.

use crate::{
    binding::{Binding, Space, volume},
    runtime::{Gpu, Grid},
    source::Recurrence,
};
use indicial_ir::{plan::Pass, sizes::Dims};
use indicial_runtime::{Result, bind::Frame};

pub fn bind(gpu: &'static Gpu, frame: &mut Frame, pass: &Pass) -> Result<()> {
    if frame.volume(&pass.indices) == 0 {
        return Ok(());
    }
    let space = Space::around_serial(pass);
    let mut binding = Binding::new(frame, &[pass], &space, &[])?.expect("one pass always binds");
    let cells: Dims = (0..binding.nest.cells.len()).collect();
    let outer = binding.axes(frame, &space.outer, &cells);
    let time = binding.axes(frame, &space.inner, &cells);
    binding.arrange(&[&outer, &time], None);
    let grid = Grid {
        blocks: volume(&outer).div_ceil(Recurrence::THREADS),
        pieces: 1,
        threads: Recurrence::THREADS,
    };
    let blueprint = Recurrence {
        nest: &binding.nest,
    };
    // SAFETY: the words are this nest's, and the binding keeps every access inside a tensor that the frame holds. Of
    // what the kernel writes, a thread reads only its own earlier steps.
    unsafe { binding.words.launch(gpu, frame, &blueprint, grid) }
}
