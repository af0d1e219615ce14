//! What the methods of `Tensor` do, on raw tensors, so that each is compiled once for all types.
//!
//! Views only compute strides. Everything that computes values writes a program and runs it as
//! `tensor!` would, except for sorting and searching, which the notation cannot say.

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
    site::{Argument, Results, Site},
};
use indicial_ir::*;
use smallvec::SmallVec;
use std::{
    collections::HashMap,
    sync::{LazyLock, PoisonError, RwLock},
};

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
    #[track_caller]
    pub fn run(self, write: impl FnOnce(&mut Recipe)) -> Result<Results> {
        type Sites = HashMap<(&'static str, Key), &'static Site>;
        static SITES: LazyLock<RwLock<Sites>> = LazyLock::new(RwLock::default);

        let Self {
            name,
            mut key,
            inputs,
            place,
            arguments,
        } = self;
        key.extend([
            inputs.len() as u8,
            place.is_some().into(),
            arguments.len() as u8,
        ]);
        let key = (name, key);
        let known = SITES
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&key)
            .copied();
        let site = known.unwrap_or_else(|| {
            let mut recipe = Recipe {
                name,
                program: Program {
                    numbers: arguments.len(),
                    ..Program::default()
                },
            };
            ["input", "other", "third"][..inputs.len()]
                .iter()
                .for_each(|name| _ = recipe.program.add_tensor(*name, Role::Input));
            place
                .iter()
                .for_each(|_| _ = recipe.program.add_tensor("self", Role::Place));
            write(&mut recipe);
            let mut sites = SITES.write().unwrap_or_else(PoisonError::into_inner);
            sites
                .entry(key)
                .or_insert_with(|| Box::leak(Site::of(recipe.program, &[]).into()))
        });
        let outcome = site.run(inputs, { place }.as_mut_slice(), arguments);
        outcome.map_err(|error| Error::new(error.kind(), format!("`{name}`: {error}")))
    }

    /// For a program with one result.
    #[track_caller]
    pub fn value(self, write: impl FnOnce(&mut Recipe)) -> Result<RawTensor> {
        Ok(self.run(write)?.remove(0))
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
