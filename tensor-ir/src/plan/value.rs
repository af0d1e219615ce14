//! Scalar expressions as a graph in which equal expressions are one node.

use crate::*;
use std::collections::{BTreeSet, HashMap, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Const(Scalar),
    Number(usize),
    Int(Int),
    Load(Access),
    Position(Subscript),
    Call(Op, Vec<Value>),
    Cast(DType, Value),
}

impl Node {
    pub fn children(&self) -> &[Value] {
        match self {
            Self::Call(_, arguments) => arguments,
            Self::Cast(_, inner) => std::slice::from_ref(inner),
            _ => &[],
        }
    }

    /// Visits the accesses of this node alone, lookups included.
    fn for_each_access<'a>(&'a self, visit: &mut dyn FnMut(&'a Access)) {
        match self {
            Self::Load(access) => access.for_each_access(visit),
            Self::Position(subscript) => subscript.for_each_lookup(visit),
            _ => {}
        }
    }
}

#[derive(Debug)]
pub struct Facts {
    pub node: Node,
    pub dtype: DType,
    pub indices: BTreeSet<IndexId>,
    /// Whether the value is known before the loops start.
    pub is_uniform: bool,
}

#[derive(Debug, Default)]
pub struct Values {
    facts: Vec<Facts>,
    known: HashMap<(Node, DType), Value>,
}

impl std::ops::Index<Value> for Values {
    type Output = Facts;

    fn index(&self, value: Value) -> &Facts {
        &self.facts[value.0]
    }
}

impl Values {
    pub fn add(&mut self, node: Node, dtype: DType) -> Value {
        let key = (node, dtype);
        if let Some(&value) = self.known.get(&key) {
            return value;
        }
        let node = key.0.clone();
        let mut indices: BTreeSet<_> =
            node.children().iter().flat_map(|&child| &self[child].indices).copied().collect();
        match &node {
            Node::Load(access) => indices = access.indices(),
            Node::Position(subscript) => subscript.collect_indices(&mut indices),
            _ => {}
        }
        let is_uniform = !matches!(node, Node::Load(_) | Node::Position(_))
            && node.children().iter().all(|&child| self[child].is_uniform);
        self.facts.push(Facts { node, dtype, indices, is_uniform });
        *self.known.entry(key).or_insert(Value(self.facts.len() - 1))
    }

    pub fn constant(&mut self, value: Scalar, dtype: DType) -> Value {
        self.add(Node::Const(value.cast(dtype)), dtype.compute())
    }

    pub fn call<const N: usize>(&mut self, op: Op, arguments: [Value; N]) -> Value {
        self.add(Node::Call(op, arguments.into()), op.result(self[arguments[N - 1]].dtype))
    }

    pub fn cast(&mut self, value: Value, to: DType) -> Value {
        match self[value].node {
            _ if self[value].dtype == to => value,
            Node::Const(constant) => self.constant(constant, to),
            _ => self.add(Node::Cast(to, value), to.compute()),
        }
    }

    /// The outermost parts of `root` that are `wanted`, each once.
    pub fn find(&self, root: Value, wanted: impl Fn(Value) -> bool) -> Vec<Value> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![root]);
        while let Some(value) = pending.pop() {
            match seen.insert(value) {
                true if wanted(value) => found.push(value),
                true => pending.extend(self[value].node.children().iter().rev()),
                false => {}
            }
        }
        found
    }

    /// The loads and positions in `root`.
    pub fn leaves(&self, root: Value) -> Vec<Value> {
        self.find(root, |value| matches!(self[value].node, Node::Load(_) | Node::Position(_)))
    }

    pub fn accesses(&self, root: Value) -> Vec<&Access> {
        let mut accesses = Vec::new();
        for leaf in self.leaves(root) {
            self[leaf].node.for_each_access(&mut |access| accesses.push(access));
        }
        accesses
    }

    /// Swaps parts of `root` for others, without looking inside the replacements.
    pub fn substitute(&mut self, root: Value, replacements: &mut HashMap<Value, Value>) -> Value {
        if let Some(&replacement) = replacements.get(&root) {
            return replacement;
        }
        let node = match self[root].node.clone() {
            Node::Call(op, arguments) => Node::Call(
                op,
                arguments.into_iter().map(|value| self.substitute(value, replacements)).collect(),
            ),
            Node::Cast(to, inner) => Node::Cast(to, self.substitute(inner, replacements)),
            _ => return root,
        };
        let result = self.add(node, self[root].dtype);
        replacements.insert(root, result);
        result
    }

    pub fn rename(&mut self, root: Value, index: &dyn Fn(IndexId) -> IndexId) -> Value {
        let mut replacements = HashMap::new();
        for leaf in self.leaves(root) {
            let node = match &self[leaf].node {
                Node::Load(access) => Node::Load(access.rename(index)),
                Node::Position(subscript) => Node::Position(subscript.rename(index)),
                _ => continue,
            };
            replacements.insert(leaf, self.add(node, self[leaf].dtype));
        }
        self.substitute(root, &mut replacements)
    }
}
