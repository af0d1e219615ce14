//! Shows which kernels a piece of code runs.

use std::{
    cell::RefCell,
    fmt,
    time::{Duration, Instant},
};

thread_local! {
    /// The traces being recorded on this thread, outermost first.
    static OPEN: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` and records the kernels that it starts from this thread.
///
/// Views run no kernel, and range checks are not listed. Traces nest.
pub fn trace<T>(work: impl FnOnce() -> T) -> (T, Trace) {
    /// Closes the trace if `work` panics.
    struct Closer(usize);

    impl Drop for Closer {
        fn drop(&mut self) {
            OPEN.with_borrow_mut(|open| open.truncate(self.0));
        }
    }

    let _closer = OPEN.with_borrow_mut(|open| {
        open.push(Trace::default());
        Closer(open.len() - 1)
    });
    let value = work();
    (value, OPEN.with_borrow_mut(Vec::pop).unwrap_or_default())
}

/// The kernels that ran inside [`trace`]. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    kernels: Vec<Kernel>,
}

impl Trace {
    /// The kernels, in the order in which they ran.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// The bytes of all tensors that the kernels made, results and temporaries alike.
    pub fn allocated_bytes(&self) -> usize {
        self.kernels.iter().map(|kernel| kernel.allocated_bytes).sum()
    }
}

/// One entry of a [`Trace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kernel {
    /// The driver that ran it.
    pub kind: KernelKind,
    /// The names of the tensors that it computes, separated by commas.
    pub name: String,
    /// The bytes of the tensors that it made. Cache-sized scratch memory is not counted.
    pub allocated_bytes: usize,
    /// How long it took.
    pub time: Duration,
    /// Whether some of it ran as code compiled for this formula, and not in the interpreter.
    pub compiled: bool,
}

/// The kinds of kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum KernelKind {
    /// Elementwise work, with broadcasts and gathers.
    Map,
    /// Reductions, with the elementwise work around them.
    Row,
    /// A sum of products, with the elementwise work on its result.
    Contraction,
    /// Another reduction over pairs, such as distances.
    Tile,
    /// Products with reductions between them, such as attention, run block by block.
    Chain,
    /// A write to computed positions.
    Scatter,
    /// A copy: of a shared tensor before a write, or where no strides can express a view.
    Copy,
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<12} {:>10} {:>12}  tensors", "kernel", "µs", "bytes")?;
        for Kernel { kind, name, allocated_bytes, time, .. } in &self.kernels {
            let (kind, micros) = (format!("{kind:?}").to_lowercase(), time.as_secs_f64() * 1e6);
            write!(f, "\n{kind:<12} {micros:>10.1} {allocated_bytes:>12}  {name}")?;
        }
        Ok(())
    }
}

/// Times a kernel, if a trace is open.
pub(crate) struct Stopwatch(Instant);

impl Stopwatch {
    #[inline]
    pub fn is_wanted() -> bool {
        OPEN.try_with(|open| !open.borrow().is_empty()).unwrap_or(false)
    }

    pub fn start() -> Option<Self> {
        Self::is_wanted().then(|| Self(Instant::now()))
    }

    pub fn record(self, kind: KernelKind, name: &str, allocated_bytes: usize, compiled: bool) {
        let kernel = Kernel { kind, name: name.into(), allocated_bytes, time: self.0.elapsed(), compiled };
        OPEN.with_borrow_mut(|open| open.iter_mut().for_each(|trace| trace.kernels.push(kernel.clone())));
    }
}

/// Hides the kernels of `work` from open traces.
pub(crate) fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    let open = OPEN.try_with(RefCell::take);
    let value = work();
    if let Ok(open) = open {
        OPEN.set(open);
    }
    value
}
