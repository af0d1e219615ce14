//! A call site: a program, and what was prepared for each signature that it has seen.

use crate::{
    DType, Element, Error, ErrorKind, Result,
    cpu::{Body, Executable, Settings},
    element::Number,
    raw::RawTensor,
};
use indicial_ir::{plan::Plan, *};
use smallvec::SmallVec;
use std::sync::{LazyLock, OnceLock};

/// One of the caller's numbers.
#[derive(Clone, Copy)]
pub struct Argument {
    value: Scalar,
    dtype: DType,
}

impl Argument {
    #[inline]
    pub fn new<N: Number>(number: N) -> Self {
        Self { value: number.scalar(), dtype: N::Alone::DTYPE }
    }
}

pub type Results = SmallVec<[RawTensor; 1]>;

pub struct Site {
    encoded: &'static [u8],
    program: OnceLock<Program>,
    bodies: &'static [Body],
    first: OnceLock<Box<Entry>>,
}

/// A list that only grows, so that readers take no lock.
struct Entry {
    signature: Signature,
    settings: Settings,
    executable: Result<Executable>,
    next: OnceLock<Box<Entry>>,
}

impl Site {
    pub const fn new(encoded: &'static [u8], bodies: &'static [Body]) -> Self {
        Self { encoded, program: OnceLock::new(), bodies, first: OnceLock::new() }
    }

    pub fn of(program: Program, bodies: &'static [Body]) -> Self {
        Self { program: program.into(), ..Self::new(&[], bodies) }
    }

    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<Results> {
        let executable = self.executable(inputs, places, arguments).as_ref().map_err(Error::clone)?;
        let numbers: SmallVec<[Scalar; 8]> = arguments.iter().map(|argument| argument.value).collect();
        executable.run(inputs, places, &numbers)
    }

    fn executable(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        arguments: &[Argument],
    ) -> &Result<Executable> {
        let tensors = inputs.iter().copied().chain(places.iter().map(|place| &**place));
        let operands = tensors.map(|tensor| (tensor.dtype(), tensor.sizes().len()));
        let numbers = arguments.iter().map(|argument| argument.dtype);
        let (settings, mut link) = (Settings::current(), &self.first);
        loop {
            let entry = link.get_or_init(|| {
                let signature =
                    Signature { operands: operands.clone().collect(), numbers: numbers.clone().collect() };
                let executable = self.prepare(&signature, settings);
                Box::new(Entry { signature, settings, executable, next: OnceLock::new() })
            });
            if entry.settings == settings
                && operands.clone().eq(entry.signature.operands.iter().copied())
                && numbers.clone().eq(entry.signature.numbers.iter().copied())
            {
                return &entry.executable;
            }
            link = &entry.next;
        }
    }

    fn prepare(&self, signature: &Signature, settings: Settings) -> Result<Executable> {
        let program =
            self.program.get_or_init(|| Program::from_bytes(self.encoded).expect("the macro's own encoding"));
        let typed = verify(program).and_then(|()| elaborate(program, signature));
        let typed = typed.map_err(|message| Error::new(ErrorKind::Shape, message))?;
        Ok(Executable::new(Plan::new(typed), self.bodies, settings))
    }
}

/// A row-major copy in new storage, converted to `dtype`.
pub fn copy(tensor: &RawTensor, dtype: DType) -> Result<RawTensor> {
    static SITES: LazyLock<[Site; DType::ALL.len()]> = LazyLock::new(|| {
        DType::ALL.map(|dtype| {
            let mut program = Program::default();
            let all = program.add_index("..", Range::Leading);
            let [source, target] = [Role::Input, Role::Defined].map(|role| program.add_tensor("copy", role));
            let value = Expr::Read(Access::whole(source, [all])).cast(dtype);
            program.statements.push(Statement {
                target: Access::whole(target, [all]),
                mode: Mode::Define,
                value,
            });
            program.results.push(target);
            Site::of(program, &[])
        })
    });
    Ok(SITES[dtype as usize].run(&[tensor], &mut [], &[])?.remove(0))
}
