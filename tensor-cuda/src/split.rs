//! Cuts a long reduction or scan into pieces, so that few rows can still use the whole device.

use indicial_ir::{
    Access, IndexId, Subscript,
    plan::{Combine, Pass, Sink},
};
use indicial_runtime::{
    Result,
    bind::{Frame, improvised},
};

pub struct Cut {
    /// An index over the pieces.
    pub piece: IndexId,
    /// The positions in each piece but the last.
    pub span: usize,
    /// Innermost first, the indices along which the pieces' results should be adjacent.
    pub inner: Vec<IndexId>,
}

impl Cut {
    /// The limit of a grid's second axis.
    pub const MOST_PIECES: usize = 65_535;

    /// At most `pieces` of `len` positions, each a multiple of `unit`, which is a power of two.
    pub fn new(frame: &mut Frame, len: usize, pieces: usize, unit: usize) -> Self {
        // Whatever lanes a kernel gets, the pieces then end at the same positions.
        let span = len.div_ceil(pieces).next_multiple_of(unit.max(8));
        Self {
            piece: frame.add_index(len.div_ceil(span)),
            span,
            inner: Vec::new(),
        }
    }
}

/// Binds a pass to run on every piece. Each listed sink is a scan, and starts from the element beside it.
pub type Launcher<'a> = &'a dyn Fn(&mut Frame, &Pass, &[(usize, Access)]) -> Result<()>;

/// Each piece folds into a result of its own, and those are folded in order, by a pass that `alone` binds.
pub fn bind(
    frame: &mut Frame,
    pass: &Pass,
    cut: &Cut,
    launch: Launcher,
    alone: &dyn Fn(&mut Frame, &Pass) -> Result<()>,
) -> Result<()> {
    let partial = |frame: &mut Frame, sink: &Sink| {
        let kept = sink
            .access
            .ordered_indices()
            .into_iter()
            .filter(|index| !pass.serial.contains(index));
        let mut axes: Vec<_> = [cut.piece].into_iter().chain(kept).collect();
        axes.sort_by_key(|index| cut.inner.iter().rev().position(|it| it == index));
        frame.add_tensor(frame.dtype(sink.access.tensor), &axes)
    };
    let (mut main, mut carries) = (pass.clone(), Vec::new());
    for (number, sink) in pass.sinks.iter().enumerate() {
        match sink.combine {
            Combine::Fold(_) => main.sinks[number].access = partial(frame, sink),
            Combine::Scan(fold) => {
                let (totals, mut carry) = (partial(frame, sink), partial(frame, sink));
                let total = Sink {
                    access: totals.clone(),
                    combine: Combine::Fold(fold),
                    source: sink.source,
                };
                launch(
                    frame,
                    &Pass {
                        sinks: vec![total],
                        ..pass.clone()
                    },
                    &[],
                )?;
                let mut scan = improvised(frame, &[&totals], &carry, fold);
                scan.serial = vec![cut.piece];
                scan.sinks[0].combine = sink.combine;
                alone(frame, &scan)?;
                carry.subscripts[0] = Subscript::shifted(cut.piece, -1);
                carries.push((number, carry));
            }
            Combine::Store | Combine::Add => {}
        }
    }
    launch(frame, &main, &carries)?;
    for (sink, partial) in pass.sinks.iter().zip(&main.sinks) {
        if let Combine::Fold(fold) = sink.combine {
            alone(
                frame,
                &improvised(frame, &[&partial.access], &sink.access, fold),
            )?;
            frame.release(partial.access.tensor);
        }
    }
    Ok(())
}
