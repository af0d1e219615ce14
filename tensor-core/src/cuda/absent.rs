//! What stands for the back end in a build without it. No GPU can be opened, so the rest cannot be reached.

use crate::{Error, ErrorKind, Result, execute::Frame, raw::RawTensor, storage::Storage};

pub enum Gpu {}

pub enum Graph {}

#[derive(Default)]
pub struct Code {}

/// Declares methods of a type that has no values.
macro_rules! unreachable_methods {
    ($($(@$unsafe:tt)? fn $name:ident($($Argument:ty),*) -> $Output:ty;)*) => {$(
        pub $($unsafe)? fn $name(&self, $(_: $Argument),*) -> $Output {
            match *self {}
        }
    )*};
}

type Verdict = Box<dyn Fn([i64; 2]) -> Result<()> + Send + Sync>;
type Step<'a> = &'a dyn Fn(&mut Vec<RawTensor>, Vec<RawTensor>) -> Vec<RawTensor>;

impl Gpu {
    pub fn open(_: usize) -> Result<&'static Self> {
        let message = match cfg!(feature = "cuda") {
            true => "CUDA needs Unix or Windows",
            false => "this program was built without indicial's `cuda` feature",
        };
        Err(Error::new(ErrorKind::Device, message))
    }

    unreachable_methods! {
        fn ordinal() -> usize;
        fn allow_tf32(bool) -> ();
        fn synchronize() -> Result<()>;
        fn allocate(usize) -> Result<Option<Storage>>;
        fn release_cached_memory() -> Result<()>;
        @unsafe fn zero(*mut u8, usize) -> Result<()>;
        fn upload(&RawTensor) -> Result<RawTensor>;
        fn download(&RawTensor) -> Result<RawTensor>;
        fn is_capturing() -> bool;
        fn check_on_replay([RawTensor; 2], Verdict) -> ();
        fn argsort(&RawTensor, bool) -> Result<RawTensor>;
        fn disorder(&RawTensor, bool) -> Result<RawTensor>;
        fn search(&RawTensor, &RawTensor, bool, bool) -> Result<RawTensor>;
    }
}

impl Graph {
    pub fn capture(gpu: &Gpu, _: &[RawTensor], _: &[RawTensor], _: Step) -> Result<Self> {
        match *gpu {}
    }

    pub fn replay(&mut self, _: &[RawTensor]) -> Result<Vec<RawTensor>> {
        match *self {}
    }

    unreachable_methods! {
        fn state() -> Result<Vec<RawTensor>>;
    }
}

impl Code {
    pub fn run(&self, frame: &mut Frame, _: usize) -> Result<()> {
        match *frame.device.gpu().expect("the frame is on a GPU") {}
    }
}
