//! Shows which kernels a piece of code runs.

use std::{
    cell::{Cell, RefCell},
    fmt,
    panic::Location,
    time::{Duration, Instant},
};

thread_local! {
    /// The traces being recorded on this thread, outermost first.
    static OPEN: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
    /// Whether there are any, which every call asks.
    static IS_OPEN: Cell<bool> = const { Cell::new(false) };
    /// The place to name in place of each kernel's own.
    static CAUSE: Cell<Option<CallSite>> = const { Cell::new(None) };
}

/// A place in the user's source.
pub type CallSite = &'static Location<'static>;

/// Runs `work` and records the kernels that it starts from this thread.
///
/// Views run no kernel, and range checks are not listed. Traces nest.
pub fn trace<T>(work: impl FnOnce() -> T) -> (T, Trace) {
    /// Closes the trace if `work` panics.
    struct Closer(usize);

    impl Drop for Closer {
        fn drop(&mut self) {
            OPEN.with_borrow_mut(|open| open.truncate(self.0));
            IS_OPEN.set(self.0 > 0);
        }
    }

    let _closer = OPEN.with_borrow_mut(|open| {
        open.push(Trace::default());
        Closer(open.len() - 1)
    });
    IS_OPEN.set(true);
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
        self.kernels
            .iter()
            .map(|kernel| kernel.allocated_bytes)
            .sum()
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
    /// The call that started it. For a kernel of a backward pass, that is the call whose gradient it computes.
    pub site: &'static Location<'static>,
    /// The ranges of the indices of its largest loop: first those of the result, then those that it reduces.
    pub sizes: Vec<usize>,
    /// What gave a half-precision product to a GPU's tensor cores: `cuBLASLt`, or the instruction `wgmma` or `mma.sync`.
    pub tensor_cores: Option<&'static str>,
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
    /// A stream: work such as attention that runs tile by tile, so that its large values are never stored.
    Chain,
    /// A write to computed positions.
    Scatter,
    /// A copy: of a shared tensor before a write, or where no strides can express a view.
    Copy,
    /// Sorting or searching.
    Sort,
    /// An elementwise recurrence, with all of its steps.
    Recurrence,
    /// Any other recurrence: the kernels of all of its steps, which are not listed apart.
    Loop,
    /// A factorisation of matrices, or a solve with one.
    Linalg,
    /// A Fourier transform.
    Fft,
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = |kernel: &Kernel| format!("{:?}", kernel.sizes);
        let names = self
            .kernels
            .iter()
            .map(|kernel| kernel.name.chars().count())
            .fold(7, usize::max);
        let ranges = self
            .kernels
            .iter()
            .map(|kernel| sizes(kernel).len())
            .fold(5, usize::max);
        write!(
            f,
            "{:<12} {:>10} {:>12}  {:names$}  {:ranges$}  call",
            "kernel", "µs", "bytes", "tensors", "sizes"
        )?;
        for kernel @ Kernel {
            name,
            allocated_bytes,
            site,
            ..
        } in &self.kernels
        {
            let kind = format!("{:?}", kernel.kind).to_lowercase();
            let micros = kernel.time.as_secs_f64() * 1e6;
            write!(
                f,
                "\n{kind:<12} {micros:>10.1} {allocated_bytes:>12}  {name:names$}  {:ranges$}",
                sizes(kernel)
            )?;
            write!(f, "  {}:{}", site.file(), site.line())?;
            if let Some(means) = kernel.tensor_cores {
                write!(f, "  ({means})")?;
            }
        }
        Ok(())
    }
}

/// What a trace says of a kernel in every call.
pub struct Label {
    pub kind: KernelKind,
    pub name: String,
    pub sizes: Vec<usize>,
    pub allocated_bytes: usize,
    pub is_compiled: bool,
    pub tensor_cores: Option<&'static str>,
}

/// Times a kernel, if a trace is open.
pub struct Stopwatch(Instant);

impl Stopwatch {
    #[inline]
    pub fn is_wanted() -> bool {
        IS_OPEN.get()
    }

    #[inline]
    pub fn start() -> Option<Self> {
        Self::is_wanted().then(|| Self(Instant::now()))
    }

    pub fn record(self, label: &Label, site: CallSite) {
        let kernel = Kernel {
            time: self.0.elapsed(),
            kind: label.kind,
            name: label.name.clone(),
            allocated_bytes: label.allocated_bytes,
            compiled: label.is_compiled,
            tensor_cores: label.tensor_cores,
            site: CAUSE.get().unwrap_or(site),
            sizes: label.sizes.clone(),
        };
        OPEN.with_borrow_mut(|open| {
            open.iter_mut()
                .for_each(|trace| trace.kernels.push(kernel.clone()))
        });
    }
}

/// Lists the kernels of `work` under this call, unless an outer one has claimed them.
#[inline]
pub fn caused_by<T>(site: CallSite, work: impl FnOnce() -> T) -> T {
    struct Unclaim(Option<CallSite>);

    impl Drop for Unclaim {
        fn drop(&mut self) {
            CAUSE.set(self.0);
        }
    }

    let _unclaim =
        Stopwatch::is_wanted().then(|| Unclaim(CAUSE.replace(CAUSE.get().or(Some(site)))));
    work()
}

/// Hides the kernels of `work` from open traces.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    struct Reveal(Vec<Trace>);

    impl Drop for Reveal {
        fn drop(&mut self) {
            OPEN.set(std::mem::take(&mut self.0));
            IS_OPEN.set(true);
        }
    }

    let _reveal = IS_OPEN.replace(false).then(|| Reveal(OPEN.take()));
    work()
}
