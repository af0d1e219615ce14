//! The one error type.

use std::fmt;

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with a message that names the cause and the values.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Sizes or ranks that must agree do not, or a reduction that needs an element has none.
    Shape,
    /// The element type is not the one asked for.
    DType,
    /// A subscript lies outside its axis.
    OutOfRange,
    /// An integer was divided by zero.
    DivisionByZero,
    /// A tensor is too large to address or to allocate.
    OutOfMemory,
    /// Gradients were asked of an untracked or used-up value, or a tracked leaf was written.
    Gradient,
    /// The operating system refused a file operation.
    Io,
    /// A file is damaged, or is not of the expected format.
    Format,
    /// A file has no tensor of the name asked for.
    NotFound,
    /// Operands are on different devices, or a device or one of its libraries is missing or has failed.
    Device,
    /// A graph was run with an input unset, or a value was asked of it that it has not computed.
    Graph,
    /// A formula that was given as text is malformed.
    Syntax,
    /// The request is understood, but the library or the format has no way to do it.
    Unsupported,
    /// A matrix is singular or not positive definite where it must not be, or its factorisation did not converge.
    Linalg,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into().into(),
        }
    }

    /// The category, for code that reacts to it. The message is for people.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// `main` and `unwrap` print this form, so it reads like the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

/// Turns a mistake in the program into a panic at the caller's line.
#[inline(always)]
#[track_caller]
pub fn or_panic<T>(result: Result<T>) -> T {
    #[cold]
    #[track_caller]
    fn fail(error: Error) -> ! {
        panic!("{error}")
    }
    match result {
        Ok(value) => value,
        Err(error) => fail(error),
    }
}
