//! A call site: a program, and what was prepared for each signature that it has seen.

use crate::{
    DType, Element, Error, ErrorKind, Result,
    cpu::{Body, Lones, Settings},
    element::Number,
    error::or_panic,
    execute::Specialised,
    memo::Memo,
    raw::RawTensor,
    storage::Home,
};
use indicial_ir::*;
use smallvec::SmallVec;
use std::sync::{LazyLock, OnceLock};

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
    specialised: Memo<(Signature, Settings), Result<Specialised>>,
    lones: Lones,
}

impl Site {
    pub const fn new(encoded: &'static [u8], bodies: &'static [Body]) -> Self {
        Self { encoded, program: OnceLock::new(), bodies, specialised: Memo::new(), lones: Lones::new() }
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
        let has = |home| {
            inputs.iter().any(|input| std::mem::discriminant(input.home()) == std::mem::discriminant(home))
        };
        if has(&Home::Node) {
            return crate::graph::defer(self, inputs, places.len(), arguments);
        }
        if has(&Home::Sparse) {
            return crate::sparse::product::run(self, inputs, places, arguments);
        }
        self.run(inputs, places, arguments)
    }

    /// [`Self::call`] in its commonest form, with no places and one result, which it moves about less.
    #[track_caller]
    pub fn call_for_one(&'static self, inputs: &[&RawTensor], arguments: &[Argument]) -> RawTensor {
        if arguments.is_empty()
            && let Some(result) = self.run_lone(inputs)
        {
            return result;
        }
        or_panic(self.call(inputs, &mut [], arguments)).pop().expect("the call has a result")
    }

    pub fn run(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<Results> {
        if places.is_empty()
            && arguments.is_empty()
            && let Some(result) = self.run_lone(inputs)
        {
            return Ok(Results::from_buf([result]));
        }
        self.run_specialised(inputs, places, arguments)
    }

    #[inline(always)]
    fn run_lone(&self, inputs: &[&RawTensor]) -> Option<RawTensor> {
        // SAFETY: it was found for these operands.
        unsafe { self.lones.find(inputs)?.run(inputs) }
    }

    #[inline(never)]
    fn run_specialised(
        &self,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<Results> {
        let numbers: SmallVec<[Scalar; 8]> = arguments.iter().map(|argument| argument.value).collect();
        let specialised = self.specialised(inputs, places, arguments)?;
        let results = specialised.run(inputs, places, &numbers);
        if places.is_empty() && arguments.is_empty() {
            self.lones.learn(inputs, || specialised.lone(inputs));
        }
        results
    }

    pub(crate) fn program(&self) -> &Program {
        self.program.get_or_init(|| Program::from_bytes(self.encoded).expect("the macro's own encoding"))
    }

    pub(crate) fn specialised(
        &self,
        inputs: &[&RawTensor],
        places: &[&mut RawTensor],
        arguments: &[Argument],
    ) -> Result<&Specialised> {
        let tensors = inputs.iter().copied().chain(places.iter().map(|place| &**place));
        let operands = tensors.map(|tensor| (tensor.dtype(), tensor.sizes().len()));
        let (numbers, settings) = (arguments.iter().map(|argument| argument.dtype), Settings::current());
        let matches = |(signature, theirs): &(Signature, Settings)| {
            *theirs == settings
                && operands.clone().eq(signature.operands.iter().copied())
                && numbers.clone().eq(signature.numbers.iter().copied())
        };
        let make = || {
            let signature =
                Signature { operands: operands.clone().collect(), numbers: numbers.clone().collect() };
            let typed = verify(self.program()).and_then(|()| elaborate(self.program(), &signature));
            let typed = typed.map_err(|message| Error::new(ErrorKind::Shape, message));
            ((signature, settings), typed.map(|typed| Specialised::new(typed, self.bodies, settings)))
        };
        self.specialised.find(matches, make).as_ref().map_err(Error::clone)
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
