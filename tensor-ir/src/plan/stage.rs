//! The planner's working form of a program: a list of simple loop nests.

use super::{Check, Combine, Loop, Walk, value::*};
use crate::{sizes::SizeRules, *};
use std::collections::HashSet;

#[derive(Clone, Debug)]
pub struct Write {
    pub access: Access,
    pub value: Value,
    pub combine: Combine,
}

#[derive(Clone, Debug)]
pub enum StageKind {
    Pass,
    View,
    Check(Check),
    Contraction(Vec<Access>),
    /// With the inputs that vary along the columns.
    Tile(Vec<Value>),
    /// With the operands. The value of its write means nothing.
    Primitive(Primitive, Vec<Access>),
    /// The same, and no access has subscripts.
    Loop(Box<Loop>, Vec<Access>),
    /// With what it reads from memory. It writes its totals.
    Walk(Box<Walk<Stage>>, Vec<Access>),
}

#[derive(Clone, Debug)]
pub struct Stage {
    pub kind: StageKind,
    pub indices: Vec<IndexId>,
    pub serial: Vec<IndexId>,
    pub writes: Vec<Write>,
}

impl Stage {
    pub fn new(kind: StageKind, serial: Vec<IndexId>, write: Write) -> Self {
        let mut indices: Vec<_> = write
            .access
            .indices()
            .into_iter()
            .filter(|i| !serial.contains(i))
            .collect();
        indices.extend(&serial);
        Self {
            kind,
            indices,
            serial,
            writes: vec![write],
        }
    }

    pub fn is_pass(&self) -> bool {
        matches!(self.kind, StageKind::Pass)
    }

    pub fn is_check(&self) -> bool {
        matches!(self.kind, StageKind::Check(_))
    }

    pub fn may_fail(&self) -> bool {
        matches!(self.kind, StageKind::Check(_) | StageKind::Loop(..))
    }

    pub fn kept(&self) -> impl Iterator<Item = IndexId> {
        self.indices
            .iter()
            .copied()
            .filter(|index| !self.serial.contains(index))
    }

    pub fn reads<'a>(&'a self, values: &'a Values) -> Vec<&'a Access> {
        let mut reads = values.accesses(self.writes.iter().map(|write| write.value));
        if let StageKind::Primitive(_, operands)
        | StageKind::Loop(_, operands)
        | StageKind::Walk(_, operands) = &self.kind
        {
            reads.extend(operands);
        }
        for subscript in self
            .writes
            .iter()
            .flat_map(|write| &write.access.subscripts)
        {
            subscript.for_each_lookup(&mut |lookup| reads.push(lookup));
        }
        reads
    }

    /// Reads, then writes.
    pub fn accesses<'a>(&'a self, values: &'a Values) -> Vec<&'a Access> {
        self.reads(values)
            .into_iter()
            .chain(self.writes.iter().map(|write| &write.access))
            .collect()
    }
}

/// The index that stands alone in a subscript.
pub fn bare(subscript: &Subscript) -> Option<IndexId> {
    if let Subscript::Whole(index) = subscript {
        Some(*index)
    } else {
        None
    }
}

pub struct Draft {
    pub program: Program,
    pub dtypes: Vec<DType>,
    pub rules: SizeRules,
    pub values: Values,
    pub stages: Vec<Stage>,
    /// The tensors that hold what was moved out of a stage for its cost alone.
    pub hoisted: HashSet<TensorId>,
    pub rounding: Option<DType>,
}

impl Draft {
    /// A tensor with no name, with one axis per index.
    pub fn temporary(
        &mut self,
        dtype: DType,
        indices: impl IntoIterator<Item = IndexId>,
    ) -> Access {
        let access = Access::whole(self.program.add_tensor("", Role::Defined), indices);
        self.dtypes.push(dtype);
        self.rules.shape(&access);
        access
    }

    pub fn load(&mut self, access: Access) -> Value {
        let dtype = self.dtypes[access.tensor].compute();
        self.values.add(ValueNode::Load(access), dtype)
    }

    /// The indices of `value`, ordered as in its largest read so that a copy of it walks memory alike.
    pub fn natural_order(&self, value: Value) -> Vec<IndexId> {
        let mut indices: Vec<_> = self.values[value].indices.iter().copied().collect();
        if let Some(largest) = self
            .values
            .accesses([value])
            .into_iter()
            .max_by_key(|access| access.indices().len())
        {
            let order = largest.ordered_indices();
            indices.sort_by_key(|index| order.iter().position(|other| other == index));
        }
        indices
    }

    /// Adds a stage that stores `value`, and returns the access to it.
    pub fn materialise(&mut self, value: Value) -> Access {
        self.materialise_as(value, self.values[value].dtype, self.natural_order(value))
    }

    pub fn materialise_as(&mut self, value: Value, dtype: DType, axes: Vec<IndexId>) -> Access {
        let access = self.temporary(dtype, axes);
        let write = Write {
            access: access.clone(),
            value,
            combine: Combine::Store,
        };
        self.stages.push(Stage::new(StageKind::Pass, vec![], write));
        access
    }

    /// A failed check must leave the caller's tensors alone, so no write to one may overtake it.
    pub fn follows_checks(&self, stage: &Stage) -> bool {
        stage
            .writes
            .iter()
            .any(|write| self.program.tensors[write.access.tensor].role == Role::Place)
    }
}
