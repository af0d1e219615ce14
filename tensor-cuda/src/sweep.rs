//! Binds map, row and scatter kernels: it picks the axis that threads run along, the teams and the pieces.

use crate::{
    binding::{Axes, Binding, LEAST_SPECIALISED, Space, ThreadAxis, volume},
    runtime::{Gpu, Grid},
    source::{Square, SweepSource},
    split::{self, Cut},
};
use indicial_ir::{
    Access,
    plan::{Combine, Local, Pass},
    sizes::Dims,
};
use indicial_runtime::{Result, bind::Frame};

const BLOCK: usize = 256;
/// No thread folds more chunks than this, which bounds the rounding error of a long sum.
const MOST_CHUNKS: usize = 512;
/// Passes are fused only while their words stay well within the 4 KiB that any launch may carry.
pub const MOST_WORDS: usize = 400;

/// Binds the passes as one kernel if their threads can keep to their own elements, and else one by one.
pub fn bind(
    gpu: &'static Gpu,
    frame: &mut Frame,
    passes: &[&Pass],
    locals: &[Local],
) -> Result<()> {
    if passes.len() < 2 || !bind_fused(gpu, frame, passes, locals)? {
        passes
            .iter()
            .try_for_each(|pass| bind_alone(gpu, frame, pass))?;
    }
    Ok(())
}

fn bind_fused(
    gpu: &'static Gpu,
    frame: &mut Frame,
    passes: &[&Pass],
    locals: &[Local],
) -> Result<bool> {
    let space = Space::of(passes);
    let mut registers: Dims = locals.iter().map(|local| local.tensor).collect();
    while frame.volume(&space.outer) > 0 {
        let Some(binding) = Binding::new(frame, passes, &space, &registers)? else {
            break;
        };
        let (threads, count) = (Threads::new(frame, &binding, &space), registers.len());
        if threads.pieces(gpu, 16) > 1
            || binding.words.len() + binding.nest.cells.len() * 4 > MOST_WORDS
        {
            break;
        }
        registers.retain(|local| {
            threads.chunks() <= 1 || binding.wide_tensors().all(|wide| wide != *local)
        });
        if registers.len() == count {
            return threads.launch(gpu, frame, binding, None).map(|()| true);
        }
    }
    Ok(false)
}

pub fn bind_alone(gpu: &'static Gpu, frame: &mut Frame, pass: &Pass) -> Result<()> {
    let space = Space::of(&[pass]);
    let binding = Binding::new(frame, &[pass], &space, &[])?.expect("one pass always binds");
    if frame.volume(&space.outer) == 0 {
        return Ok(());
    }
    let threads = Threads::new(frame, &binding, &space);
    if let Some((down, crosswise)) = threads.crossing(&binding) {
        return launch_squares(gpu, frame, binding, threads.outer, down, &crosswise);
    }
    match threads.pieces(gpu, 4) {
        1 => threads.launch(gpu, frame, binding, None),
        pieces => {
            let cut = Cut::new(
                frame,
                volume(&threads.inner),
                pieces,
                threads.chunk() * threads.inner_lanes(),
            );
            let launch = |frame: &mut Frame, pass: &Pass, carries: &[(usize, Access)]| {
                let space = Space {
                    piece: Some(cut.piece),
                    ..Space::of(&[pass])
                };
                let mut binding =
                    Binding::new(frame, &[pass], &space, &[])?.expect("one pass always binds");
                for (outlet, carry) in carries {
                    binding.nest.bodies[0].outlets[*outlet].carry =
                        Some(binding.address(frame, carry));
                }
                Threads::new(frame, &binding, &space).launch(gpu, frame, binding, Some(cut.span))
            };
            split::bind(frame, pass, &cut, &launch, &|frame, pass| {
                bind_alone(gpu, frame, pass)
            })
        }
    }
}

/// How threads are laid over a kernel's axes.
struct Threads {
    outer: Axes,
    inner: Axes,
    piece: Axes,
    /// Whether neighbouring threads take neighbouring rows, and not parts of one.
    is_column_wise: bool,
    lanes: usize,
    repeats: usize,
    /// A map has no teams.
    has_teams: bool,
    pitch: usize,
    team: usize,
}

impl Threads {
    fn new(frame: &Frame, binding: &Binding, space: &Space) -> Self {
        let (cells, bodies) = (&binding.nest.cells, &binding.nest.bodies);
        let (has_teams, first) = (
            bodies.iter().any(|body| body.is_wide),
            &bodies[bodies.len() - 1].outlets[0],
        );
        let leading: Dims = match has_teams {
            false if first.combine == Combine::Store => [first.cell][..].into(),
            _ => (0..cells.len())
                .filter(|&cell| cells[cell].is_wide == has_teams)
                .collect(),
        };
        let [outer, inner, piece] = [&space.outer[..], &space.inner, space.piece.as_slice()]
            .map(|indices| binding.axes(frame, indices, &leading));
        let is_column_wise = match (outer.first(), inner.first()) {
            (Some(&outer), Some(&inner)) => {
                binding.spread(&leading, outer) < binding.spread(&leading, inner)
            }
            (_, inner) => inner.is_none(),
        };
        let scans = bodies
            .iter()
            .flat_map(|body| &body.outlets)
            .any(|outlet| matches!(outlet.combine, Combine::Scan(_)));
        let is_large = volume(&outer).saturating_mul(volume(&inner)) >= LEAST_SPECIALISED;
        let axis = if is_column_wise {
            outer.first()
        } else {
            inner.first()
        }
        .filter(|_| is_large && !(scans && is_column_wise));
        let lanes = axis.map_or(1, |&axis| lanes(binding, axis, &[&outer, &inner, &piece]));
        let repeats = if lanes > 1 && !is_column_wise { 2 } else { 4 };

        let mut threads = Self {
            outer,
            inner,
            piece,
            is_column_wise,
            lanes,
            repeats,
            has_teams,
            pitch: 1,
            team: 1,
        };
        if is_column_wise {
            threads.pitch = threads.rows().min(32).next_power_of_two();
        }
        let wanted = threads.len().div_ceil(repeats).max(1);
        let most = if wanted <= SweepSource::MOST_THREADS / threads.pitch {
            SweepSource::MOST_THREADS
        } else {
            BLOCK
        };
        threads.team = wanted.min(most / threads.pitch).next_power_of_two();
        threads
    }

    fn inner_lanes(&self) -> usize {
        if self.is_column_wise { 1 } else { self.lanes }
    }

    /// The outer positions, in vectors.
    fn rows(&self) -> usize {
        volume(&self.outer) / (self.lanes / self.inner_lanes())
    }

    /// The inner positions, in vectors.
    fn len(&self) -> usize {
        volume(&self.inner) / self.inner_lanes()
    }

    /// The inner vectors that a team takes at a time.
    fn chunk(&self) -> usize {
        self.team * self.repeats
    }

    fn chunks(&self) -> usize {
        self.len().div_ceil(self.chunk())
    }

    fn threads(&self) -> usize {
        self.rows()
            .saturating_mul(self.team)
            .clamp(32, BLOCK)
            .next_power_of_two()
            .max(self.pitch * self.team)
    }

    fn blocks(&self) -> usize {
        self.rows().div_ceil(self.threads() / self.team)
    }

    /// Into how many pieces, of `least` chunks or more, the rows must be cut to fill the device.
    fn pieces(&self, gpu: &Gpu, least: usize) -> usize {
        let to_fill = (8 * gpu.processors / self.blocks()).min(self.chunks() / least);
        to_fill
            .max(self.chunks().div_ceil(MOST_CHUNKS))
            .clamp(1, Cut::MOST_PIECES)
    }

    /// For a map, an outer axis along which some inputs are adjacent though the result is not, and those inputs.
    fn crossing(&self, binding: &Binding) -> Option<(usize, Dims)> {
        let is_long = |axis: &ThreadAxis| axis.size >= 16;
        let is_large_map = !self.has_teams && volume(&self.outer) >= LEAST_SPECIALISED;
        let first = *self
            .outer
            .first()
            .filter(|&axis| is_large_map && is_long(axis))?;
        self.outer
            .iter()
            .enumerate()
            .skip(1)
            .filter(|(_, axis)| is_long(axis))
            .find_map(|(number, &axis)| {
                let crosses = |&cell: &usize| {
                    binding.spread(&[cell], axis) == 1
                        && (2..u64::MAX).contains(&binding.spread(&[cell], first))
                };
                // A block has 48 KiB of shared memory, and a square takes up to 8.3.
                let crosswise: Dims = binding.nest.bodies[0]
                    .loads()
                    .filter(crosses)
                    .take(4)
                    .collect();
                (!crosswise.is_empty()).then_some((number, crosswise))
            })
    }

    /// `span` is the number of inner positions in a piece.
    fn launch(
        &self,
        gpu: &'static Gpu,
        frame: &mut Frame,
        mut binding: Binding,
        span: Option<usize>,
    ) -> Result<()> {
        let vector = (self.lanes > 1).then_some((usize::from(!self.is_column_wise), self.lanes));
        binding.arrange(&[&self.outer, &self.inner, &self.piece], vector);
        let vectors = span.map_or(self.len(), |span| span.div_ceil(self.inner_lanes()));
        let team = [
            self.pitch.ilog2().into(),
            self.team.ilog2().into(),
            vectors as u64,
        ];
        let team = self
            .has_teams
            .then(|| team.map(|value| binding.word(value)));
        let is_resident = binding.nest.bodies.len() > 1 && self.chunks() <= 1;
        let grid = Grid {
            blocks: self.blocks(),
            pieces: volume(&self.piece),
            threads: self.threads(),
        };
        let sweep = SweepSource {
            nest: &binding.nest,
            team,
            repeats: self.repeats,
            is_resident,
        };
        // SAFETY: the words are this nest's, the binding keeps every access inside a tensor that the frame
        // holds, and the block is whole teams.
        unsafe { binding.words.launch(gpu, frame, &sweep, grid) }
    }
}

/// The lanes that make the widest of the adjacent elements 16 bytes, if some cell can then move as a vector.
pub fn lanes(binding: &Binding, axis: ThreadAxis, groups: &[&[ThreadAxis]]) -> usize {
    let cells = &binding.nest.cells;
    let adjacent = (0..cells.len()).filter(|&cell| binding.is_adjacent(cell, axis));
    let lanes = 16
        / adjacent
            .clone()
            .map(|cell| cells[cell].dtype.size())
            .fold(2, usize::max);
    let suits = axis.size.is_multiple_of(lanes) && { adjacent }
        .any(|cell| binding.is_packed(cell, axis, lanes, groups));
    if suits { lanes } else { 1 }
}

fn launch_squares(
    gpu: &'static Gpu,
    frame: &mut Frame,
    mut binding: Binding,
    mut rest: Axes,
    down: usize,
    crosswise: &[usize],
) -> Result<()> {
    let (down, across) = (rest.remove(down), rest.remove(0));
    binding.arrange(&[&[across], &[down], &rest], None);
    // Narrow elements need a longer side to fill the same lines of memory.
    let is_narrow = |&cell: &usize| binding.nest.cells[cell].dtype.as_read().size() <= 2;
    let is_large = across.size.min(down.size) >= 64 && crosswise.iter().all(is_narrow);
    let side = if is_large { 64 } else { 32 };
    let squares = across.size.div_ceil(side) * down.size.div_ceil(side) * volume(&rest);
    let grid = Grid {
        blocks: squares,
        pieces: 1,
        threads: Square::THREADS,
    };
    // SAFETY: the words are this nest's, and the binding keeps every access inside a tensor that the frame holds.
    unsafe {
        binding.words.launch(
            gpu,
            frame,
            &Square {
                nest: &binding.nest,
                crosswise,
                side,
            },
            grid,
        )
    }
}
