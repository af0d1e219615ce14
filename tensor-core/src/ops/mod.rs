//! What the methods of `Tensor` do, on raw tensors, so that each is compiled once for all types.
//!
//! Views only compute strides. Everything that computes values writes a program and runs it as
//! `tensor!` would.

pub mod elementwise;
pub mod index;
pub mod join;
pub mod matmul;
pub mod order;
pub mod reduce;
pub mod reshape;
pub mod slice;
pub mod view;

use crate::{
    Error, ErrorKind, Result,
    raw::RawTensor,
    site::{Argument, Results, Site, no_bodies},
};
use indicial_ir::*;
use indicial_runtime::memo::Memo;
use smallvec::SmallVec;
use std::cell::Cell;

/// Everything that decides the form of an operation's program. It holds no sizes, so there are few.
pub type Key = SmallVec<[u8; 24]>;

/// One use of an operation.
#[derive(Default)]
pub struct Call<'a, 'b> {
    pub name: &'static str,
    pub key: Key,
    pub inputs: &'a [&'a RawTensor],
    pub place: Option<&'b mut RawTensor>,
    pub arguments: &'a [Argument],
}

impl Call<'_, '_> {
    /// `write` is asked for the program once per name and key. The inputs are its first tensors, and
    /// the place comes next.
    #[inline]
    #[track_caller]
    pub fn run(self, write: impl FnOnce(&mut Recipe)) -> Result<Results> {
        let mut results = Results::new();
        self.run_into(write, |result| results.push(result))?;
        Ok(results)
    }

    /// For a program with one result.
    #[inline(always)]
    #[track_caller]
    pub fn value(self, write: impl FnOnce(&mut Recipe)) -> Result<RawTensor> {
        let outcome = self.site(write).value(self.inputs, self.arguments);
        outcome.map_err(|error| self.named(&error))
    }

    #[inline(always)]
    #[track_caller]
    fn run_into(
        mut self,
        write: impl FnOnce(&mut Recipe),
        result: impl FnMut(RawTensor),
    ) -> Result<()> {
        let outcome = self.site(write).run_into(
            self.inputs,
            self.place.as_mut_slice(),
            self.arguments,
            no_bodies,
            result,
        );
        outcome.map_err(|error| self.named(&error))
    }

    #[cold]
    fn named(&self, error: &Error) -> Error {
        Error::new(error.kind(), format!("`{}`: {error}", self.name))
    }

    #[inline(always)]
    fn site(&self, write: impl FnOnce(&mut Recipe)) -> &'static Site {
        let write = Cell::new(Some(write));
        self.find_site(&|recipe| write.take().expect("a site is made once")(recipe))
    }

    #[inline]
    fn find_site(&self, write: &dyn Fn(&mut Recipe)) -> &'static Site {
        /// The name's address and length, and the numbers of inputs, places and arguments.
        type Counts = [usize; 5];
        static SITES: [Memo<(Counts, Key), Site>; 256] = [const { Memo::new() }; 256];

        let Self {
            name,
            key,
            inputs,
            place,
            arguments,
        } = self;
        let counts = [
            name.as_ptr().addr(),
            name.len(),
            inputs.len(),
            place.iter().len(),
            arguments.len(),
        ];
        let digest = key.iter().fold(counts[0], |digest, &byte| {
            digest.wrapping_mul(33) ^ usize::from(byte)
        });
        let matches = |known: &(Counts, Key)| known.0.iter().eq(&counts) && known.1.iter().eq(key);
        SITES[digest % SITES.len()].find(matches, || ((counts, key.clone()), self.new_site(write)))
    }

    #[cold]
    fn new_site(&self, write: &dyn Fn(&mut Recipe)) -> Site {
        let mut program = Program {
            numbers: self.arguments.len(),
            ..Program::default()
        };
        for name in &["input", "other", "third"][..self.inputs.len()] {
            program.add_tensor(*name, Role::Input);
        }
        if self.place.is_some() {
            program.add_tensor("self", Role::Place);
        }
        let mut recipe = Recipe {
            name: self.name,
            program,
        };
        write(&mut recipe);
        Site::of(recipe.program)
    }
}

/// A program being written.
pub struct Recipe {
    name: &'static str,
    pub program: Program,
}

impl Recipe {
    /// New indices, which take their ranges from the axes where they stand.
    pub fn axes(&mut self, count: usize) -> Vec<IndexId> {
        (0..count)
            .map(|axis| self.program.add_index(format!("axis {axis}"), Range::Axis))
            .collect()
    }

    /// A new index whose range is one of the arguments.
    pub fn ranged(&mut self, argument: usize) -> IndexId {
        self.program
            .add_index("position", Range::Given(Int::Number(argument)))
    }

    /// Adds a definition that is not a result.
    pub fn temporary(&mut self, subscripts: Vec<Subscript>, value: Expr) -> TensorId {
        let tensor = self.program.add_tensor(self.name, Role::Defined);
        self.write(Access { tensor, subscripts }, Mode::Define, value);
        tensor
    }

    pub fn result(&mut self, subscripts: Vec<Subscript>, value: Expr) {
        let tensor = self.temporary(subscripts, value);
        self.program.results.push(tensor);
    }

    #[track_caller]
    pub fn write(&mut self, target: Access, mode: Mode, value: Expr) {
        self.program.statements.push(Statement {
            target,
            mode,
            value,
        });
    }
}

pub fn whole(indices: &[IndexId]) -> Vec<Subscript> {
    indices.iter().copied().map(Subscript::Whole).collect()
}

pub fn read(tensor: TensorId, indices: &[IndexId]) -> Expr {
    Expr::Read(Access::whole(tensor, indices.iter().copied()))
}

pub fn shape_error<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::Shape, message))
}

pub fn range_error<T>(message: String) -> Result<T> {
    Err(Error::new(ErrorKind::OutOfRange, message))
}
