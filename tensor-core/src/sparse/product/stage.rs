//! Some statements of a program, as a program of their own.

use crate::{cpu::Body, site::Site};
use indicial_ir::*;
use std::collections::BTreeSet;

/// The lists give tensors of the whole program, in the order in which the site takes or returns them.
pub struct Stage {
    pub site: Site,
    pub inputs: Vec<TensorId>,
    pub places: Vec<TensorId>,
    pub results: Vec<TensorId>,
}

impl Stage {
    /// Of the tensors that the statements define, it returns those that are `wanted`.
    pub fn new(
        whole: &Program,
        mut statements: Vec<Statement>,
        wanted: &BTreeSet<TensorId>,
        bodies: &'static [Body],
    ) -> Self {
        let used = Vec::from_iter(tensors_of(&statements));
        let role = |tensor| match statements.iter().find(|statement| statement.target.tensor == tensor) {
            None => Role::Input,
            Some(Statement { mode: Mode::Define, .. }) => Role::Defined,
            Some(_) => Role::Place,
        };
        let having = |own| Vec::from_iter(used.iter().copied().filter(|&tensor| role(tensor) == own));
        let (inputs, places, mut results) = (having(Role::Input), having(Role::Place), having(Role::Defined));
        results.retain(|tensor| wanted.contains(tensor));
        let declared = |&id: &TensorId| TensorDecl { name: whole.tensors[id].name.clone(), role: role(id) };
        let tensors = used.iter().map(declared).collect();

        let mut renumber = |tensor| used.partition_point(|&other| other < tensor);
        for statement in &mut statements {
            statement.target = statement.target.retarget(&mut renumber);
            statement.value.retarget(&mut renumber);
        }
        let program = Program {
            tensors,
            indices: whole.indices.clone(),
            numbers: whole.numbers,
            statements,
            results: results.iter().copied().map(renumber).collect(),
            ..Program::default()
        };
        Self { site: Site::of(program, bodies), inputs, places, results }
    }
}

/// Every tensor that the statements read or write.
pub fn tensors_of(statements: &[Statement]) -> BTreeSet<TensorId> {
    let mut used = BTreeSet::new();
    statements.iter().for_each(|it| it.for_each_access(&mut |access| _ = used.insert(access.tensor)));
    used
}
