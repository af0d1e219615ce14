//! Scalar expressions as a graph in which equal expressions are one node.

use crate::*;
use std::collections::{BTreeSet, HashMap, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ValueNode {
    Const(Scalar),
    Number(usize),
    Int(Int),
    Load(Access),
    Position(Subscript),
    Call(Op, Vec<Value>),
    Cast(DType, Value),
}

impl ValueNode {
    pub fn children(&self) -> &[Value] {
        match self {
            Self::Call(_, arguments) => arguments,
            Self::Cast(_, inner) => std::slice::from_ref(inner),
            _ => &[],
        }
    }

    /// Whether it has a value of its own at each point.
    pub fn is_read(&self) -> bool {
        matches!(self, Self::Load(_) | Self::Position(_))
    }

    /// Visits the accesses of this node alone, lookups included.
    pub fn for_each_access<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        match self {
            Self::Load(access) => access.for_each_access(visit),
            Self::Position(subscript) => subscript.for_each_lookup(visit),
            _ => {}
        }
    }
}

#[derive(Debug)]
pub struct Facts {
    pub node: ValueNode,
    pub dtype: DType,
    pub indices: BTreeSet<IndexId>,
    /// Whether the value is known before the loops start.
    pub is_uniform: bool,
}

#[derive(Debug, Default)]
pub struct Values {
    facts: Vec<Facts>,
    known: HashMap<(ValueNode, DType), Value>,
}

impl std::ops::Index<Value> for Values {
    type Output = Facts;

    fn index(&self, value: Value) -> &Facts {
        &self.facts[value.0]
    }
}

impl Values {
    pub fn add(&mut self, node: ValueNode, dtype: DType) -> Value {
        let key = (node, dtype);
        if let Some(&value) = self.known.get(&key) {
            return value;
        }
        let node = key.0.clone();
        let mut indices: BTreeSet<_> = node
            .children()
            .iter()
            .flat_map(|&child| &self[child].indices)
            .copied()
            .collect();
        match &node {
            ValueNode::Load(access) => indices = access.indices(),
            ValueNode::Position(subscript) => subscript.collect_indices(&mut indices),
            _ => {}
        }
        let is_uniform =
            !node.is_read() && node.children().iter().all(|&child| self[child].is_uniform);
        self.facts.push(Facts {
            node,
            dtype,
            indices,
            is_uniform,
        });
        *self.known.entry(key).or_insert(Value(self.facts.len() - 1))
    }

    pub fn constant(&mut self, value: Scalar, dtype: DType) -> Value {
        self.add(ValueNode::Const(value.cast(dtype)), dtype.compute())
    }

    pub fn call<const N: usize>(&mut self, op: Op, arguments: [Value; N]) -> Value {
        self.add(
            ValueNode::Call(op, arguments.into()),
            op.result(self[arguments[N - 1]].dtype),
        )
    }

    pub fn cast(&mut self, value: Value, to: DType) -> Value {
        match self[value].node {
            _ if self[value].dtype == to => value,
            ValueNode::Const(constant) => self.constant(constant, to),
            _ => self.add(ValueNode::Cast(to, value), to.compute()),
        }
    }

    /// The outermost parts of `root` that are `wanted`, each once.
    pub fn find(&self, root: Value, wanted: impl Fn(Value) -> bool) -> Vec<Value> {
        self.find_unseen([root], &mut HashSet::new(), wanted)
    }

    /// [`Self::find`] for several roots. It skips the values that it has `seen`, and adds to those.
    pub fn find_unseen(
        &self,
        roots: impl IntoIterator<Item = Value>,
        seen: &mut HashSet<Value>,
        wanted: impl Fn(Value) -> bool,
    ) -> Vec<Value> {
        let mut found = Vec::new();
        let mut pending: Vec<_> = roots.into_iter().collect();
        pending.reverse();
        while let Some(value) = pending.pop() {
            match seen.insert(value) {
                true if wanted(value) => found.push(value),
                true => pending.extend(self[value].node.children().iter().rev()),
                false => {}
            }
        }
        found
    }

    /// The parts of `root`, each once and after its arguments. It lists those that are `closed`, but none of their parts.
    ///
    /// Merged values are as deep as the program is long, so this does not recurse.
    pub fn bottom_up(&self, root: Value, closed: impl Fn(Value) -> bool) -> Vec<Value> {
        enum Visit {
            Enter(Value),
            Leave(Value),
        }
        let mut ordered = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![Visit::Enter(root)];
        while let Some(visit) = pending.pop() {
            match visit {
                Visit::Enter(value) if !seen.insert(value) => {}
                Visit::Enter(value) if closed(value) => ordered.push(value),
                Visit::Enter(value) => {
                    pending.push(Visit::Leave(value));
                    pending.extend(
                        self[value]
                            .node
                            .children()
                            .iter()
                            .rev()
                            .copied()
                            .map(Visit::Enter),
                    );
                }
                Visit::Leave(value) => ordered.push(value),
            }
        }
        ordered
    }

    /// The loads and positions in the roots.
    pub fn leaves(&self, roots: impl IntoIterator<Item = Value>) -> Vec<Value> {
        self.find_unseen(roots, &mut HashSet::new(), |value| {
            self[value].node.is_read()
        })
    }

    pub fn accesses(&self, roots: impl IntoIterator<Item = Value>) -> Vec<&Access> {
        let mut accesses = Vec::new();
        for leaf in self.leaves(roots) {
            self[leaf]
                .node
                .for_each_access(&mut |access| accesses.push(access));
        }
        accesses
    }

    /// Swaps parts of `root` for others, without looking inside the replacements.
    pub fn substitute(&mut self, root: Value, replacements: &mut HashMap<Value, Value>) -> Value {
        if let Some(&replacement) = replacements.get(&root) {
            return replacement;
        }
        let node = match self[root].node.clone() {
            ValueNode::Call(op, arguments) => ValueNode::Call(
                op,
                arguments
                    .into_iter()
                    .map(|value| self.substitute(value, replacements))
                    .collect(),
            ),
            ValueNode::Cast(to, inner) => ValueNode::Cast(to, self.substitute(inner, replacements)),
            _ => return root,
        };
        let result = self.add(node, self[root].dtype);
        replacements.insert(root, result);
        result
    }

    pub fn rename(&mut self, root: Value, index: &dyn Fn(IndexId) -> IndexId) -> Value {
        let mut replacements = HashMap::new();
        for leaf in self.leaves([root]) {
            let node = match &self[leaf].node {
                ValueNode::Load(access) => ValueNode::Load(access.rename(index)),
                ValueNode::Position(subscript) => ValueNode::Position(subscript.rename(index)),
                _ => continue,
            };
            replacements.insert(leaf, self.add(node, self[leaf].dtype));
        }
        self.substitute(root, &mut replacements)
    }
}
