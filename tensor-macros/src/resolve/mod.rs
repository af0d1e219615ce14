//! Gives every name its meaning, and writes the block as IR.

mod bare;
mod loops;
mod lower;
mod share;
mod sums;

use crate::{ast::*, bail};
use indicial_ir::{self as ir, IndexId, Program, Role, TensorId};
use proc_macro2::Span;
use std::collections::HashMap;
use syn::Result;

/// Makes bare indices and implicit sums explicit in the tree.
pub fn elaborate(block: &mut Block) -> Result<()> {
    block
        .loops
        .iter()
        .try_for_each(|it| loops::check_left(it, &block.statements, &block.hosts))?;
    block.statements.iter_mut().try_for_each(|statement| {
        bare::classify(statement, &block.hosts)?;
        sums::insert(statement)
    })
}

/// The program, and where its parts were written. Inferred ranges are still missing from it.
#[derive(Default)]
pub struct Resolved<'a> {
    pub program: Program,
    /// The host that names each tensor. A value that a function shares has that of its statement.
    pub tensors: Vec<HostUse>,
    pub numbers: Vec<Number>,
    pub statements: Vec<Located<'a>>,
    /// The index of each loop, and its positions in `statements`.
    pub loops: Vec<(IndexId, std::ops::Range<usize>)>,
}

/// Where one of the program's numbers comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Value(HostId),
    Range(HostId),
    Type(HostId),
    /// The range of this index, which the types compute.
    Inferred(IndexId),
}

/// What the shape checks need of one statement.
pub struct Located<'a> {
    /// Each index, with where it first appears and its declared range.
    pub indices: Vec<(IndexId, Span, Option<Size>)>,
    /// Every use of an existing tensor, a `mut` target first.
    pub uses: Vec<Use<'a>>,
    pub definition: Option<Use<'a>>,
}

pub struct Use<'a> {
    pub access: ir::Access,
    pub written: &'a Access,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Everywhere,
    /// In a branch, which may keep it in range.
    Guarded,
    Padded,
}

impl Resolved<'_> {
    /// The tensors that the statements define, in order.
    pub fn definitions(&self) -> impl Iterator<Item = TensorId> {
        let definitions = self.statements.iter().flat_map(|it| &it.definition);
        definitions.map(|it| it.access.tensor)
    }

    pub fn slot(&mut self, number: Number) -> usize {
        if !self.numbers.contains(&number) {
            self.numbers.push(number);
            self.program.numbers += 1;
        }
        self.numbers
            .iter()
            .position(|&known| known == number)
            .expect("it was just added")
    }
}

/// Takes a block that went through [`elaborate`].
pub fn resolve(block: &Block) -> Result<Resolved<'_>> {
    let mut resolver = Resolver {
        hosts: &block.hosts,
        out: Resolved::default(),
        meaning: HashMap::new(),
        read: vec![],
        open_loop: None,
        of_loops: vec![],
    };
    for (number, statement) in block.statements.iter().enumerate() {
        let around = block
            .loops
            .iter()
            .find(|it| it.statements.contains(&number));
        if let Some(around) = around.filter(|it| it.statements.start == number) {
            resolver.open(around, &block.statements)?;
        }
        resolver.statement(statement)?;
        if around.is_some_and(|it| it.statements.end == number + 1) {
            resolver.open_loop = None;
        }
    }
    for result in &block.results {
        let Some(tensor) = resolver.defined(result.id) else {
            bail!(
                result.span,
                "`{}` is not defined in this block, so the block cannot return it",
                block.hosts[result.id].text
            );
        };
        resolver.out.program.results.push(tensor);
    }
    resolver.check_definitions(block)?;
    Ok(resolver.out)
}

struct Resolver<'a> {
    hosts: &'a [Host],
    out: Resolved<'a>,
    /// The tensor that each host names at this point of the block.
    meaning: HashMap<HostId, TensorId>,
    read: Vec<TensorId>,
    open_loop: Option<loops::OpenLoop<'a>>,
    /// The tensors that loops define.
    of_loops: Vec<TensorId>,
}

impl Resolver<'_> {
    fn add_tensor(&mut self, operand: HostUse, role: Role) -> TensorId {
        let tensor = self
            .out
            .program
            .add_tensor(&self.hosts[operand.id].text, role);
        self.out.tensors.push(operand);
        self.meaning.insert(operand.id, tensor);
        tensor
    }

    /// The block's tensor of this name, or else the caller's.
    fn tensor(&mut self, operand: HostUse) -> TensorId {
        self.meaning
            .get(&operand.id)
            .copied()
            .unwrap_or_else(|| self.add_tensor(operand, Role::Input))
    }

    fn defined(&self, host: HostId) -> Option<TensorId> {
        self.meaning
            .get(&host)
            .copied()
            .filter(|&tensor| self.out.program.tensors[tensor].role == Role::Defined)
    }

    /// Whether a definition reads its own name at an offset.
    fn looks_like_recurrence(&self, tensor: TensorId) -> bool {
        let Resolved {
            tensors,
            statements,
            ..
        } = &self.out;
        let defines_it = |it: &&Located| {
            it.definition
                .as_ref()
                .is_some_and(|own| own.access.tensor == tensor)
        };
        statements
            .iter()
            .filter(defines_it)
            .flat_map(|it| &it.uses)
            .any(|Use { access, .. }| {
                let is_offset = |subscript: &ir::Subscript| !subscript.terms().is_empty();
                tensors[access.tensor].id == tensors[tensor].id
                    && access.subscripts.iter().any(is_offset)
            })
    }

    fn check_definitions(&self, block: &Block) -> Result<()> {
        let Resolved {
            program, tensors, ..
        } = &self.out;
        for tensor in self.out.definitions() {
            let name = &program.tensors[tensor].name;
            let HostUse { id, span } = tensors[tensor];
            let hides = program.operands().any(|operand| tensors[operand].id == id);
            if hides && block.results.iter().all(|result| result.id != id) {
                if self.looks_like_recurrence(tensor) {
                    bail!(
                        span,
                        "a definition reads itself only in a loop: write `for t {{ {name}[t] = … pad({name}[t - 1], 0.0) … }}`"
                    );
                }
                bail!(
                    span,
                    "this defines a new `{name}` and hides the caller's: write `mut {name}[…]` to change that one, or choose another name"
                );
            }
            if !self.read.contains(&tensor) && !program.results.contains(&tensor) {
                bail!(
                    span,
                    "`{name}` is neither read nor returned: end the block with it and no `;`, or write `mut {name}[…]` to change the caller's"
                );
            }
        }
        Ok(())
    }
}
