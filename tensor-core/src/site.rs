//! A call site: a program, and what was prepared for each signature that it has seen.

use crate::{
    DType, Element, Error, ErrorKind, Result,
    autograd::{self, Reverse},
    cpu::{Body, Settings},
    element::Number,
    execute::Executable,
    raw::RawTensor,
    storage::Home,
};
use indicial_ir::{plan::Plan, *};
use smallvec::SmallVec;
use std::sync::{Arc, LazyLock, OnceLock};

/// One of the caller's numbers.
#[derive(Clone, Copy)]
pub struct Argument {
    pub(crate) value: Scalar,
    pub(crate) dtype: DType,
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
    pub(crate) bodies: &'static [Body],
    first: OnceLock<Box<Entry>>,
}

/// A list that only grows, so that readers take no lock.
struct Entry {
    signature: Signature,
    /// Which operands need a gradient.
    tracked: Vec<bool>,
    settings: Settings,
    prepared: Result<Prepared>,
    next: OnceLock<Box<Entry>>,
}

enum Prepared {
    Plain(Box<Executable>),
    Tracked(Arc<Reverse>),
}

impl Site {
    pub const fn new(encoded: &'static [u8], bodies: &'static [Body]) -> Self {
        Self { encoded, program: OnceLock::new(), bodies, first: OnceLock::new() }
    }

    pub fn of(program: Program, bodies: &'static [Body]) -> Self {
        Self { program: program.into(), ..Self::new(&[], bodies) }
    }

    /// Runs a call of `tensor!`, whose inputs may be of any kind.
    pub fn call(
        &'static self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<Results> {
        if inputs.iter().any(|input| matches!(input.home(), Home::Sparse)) {
            return crate::sparse::product::run(self, inputs, places, arguments);
        }
        self.run(inputs, places, arguments)
    }

    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<Results> {
        let numbers: SmallVec<[Scalar; 8]> = arguments.iter().map(|argument| argument.value).collect();
        match self.prepared(inputs, places, arguments).as_ref().map_err(Error::clone)? {
            Prepared::Plain(executable) => {
                let results = executable.run(inputs, places, &numbers)?;
                places.iter_mut().for_each(|place| autograd::forget_history(place));
                Ok(results)
            }
            Prepared::Tracked(reverse) => {
                let program = self.program();
                for (place, tensor) in places.iter().zip(program.operands().skip(inputs.len())) {
                    autograd::allow_write(place, &program.tensors[tensor].name)?;
                }
                reverse.run(inputs, places, &numbers)
            }
        }
    }

    pub(crate) fn program(&self) -> &Program {
        self.program.get_or_init(|| Program::from_bytes(self.encoded).expect("the macro's own encoding"))
    }

    fn prepared(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        arguments: &[Argument],
    ) -> &Result<Prepared> {
        let tensors = inputs.iter().copied().chain(places.iter().map(|place| &**place));
        let operands = tensors.clone().map(|tensor| (tensor.dtype(), tensor.sizes().len()));
        let (numbers, tracked) =
            (arguments.iter().map(|argument| argument.dtype), tensors.map(autograd::is_recorded));
        let (settings, mut link) = (Settings::current(), &self.first);
        loop {
            let entry = link.get_or_init(|| {
                let signature =
                    Signature { operands: operands.clone().collect(), numbers: numbers.clone().collect() };
                let tracked: Vec<_> = tracked.clone().collect();
                let prepared = self.prepare(&signature, &tracked, settings);
                Box::new(Entry { signature, tracked, settings, prepared, next: OnceLock::new() })
            });
            if entry.settings == settings
                && operands.clone().eq(entry.signature.operands.iter().copied())
                && numbers.clone().eq(entry.signature.numbers.iter().copied())
                && tracked.clone().eq(entry.tracked.iter().copied())
            {
                return &entry.prepared;
            }
            link = &entry.next;
        }
    }

    fn prepare(&self, signature: &Signature, tracked: &[bool], settings: Settings) -> Result<Prepared> {
        let typed = verify(self.program()).and_then(|()| elaborate(self.program(), signature));
        let typed = typed.map_err(|message| Error::new(ErrorKind::Shape, message))?;
        Ok(match tracked.contains(&true) {
            true => Prepared::Tracked(Reverse::new(&typed, tracked, self.bodies, settings).into()),
            false => Prepared::Plain(Executable::new(Plan::new(typed), self.bodies, settings).into()),
        })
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
