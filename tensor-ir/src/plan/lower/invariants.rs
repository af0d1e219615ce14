//! Moves out of a stage what does not change along some of its indices.

use super::*;

impl Lowering {
    /// Adds a stage, after moving out of it what is costly or depends only on an earlier, smaller result. This is
    /// why `rsqrt(var[r] + eps)` is computed once per row.
    pub(super) fn push(&mut self, mut stage: Stage) {
        let values = &self.draft.values;
        let root = stage.writes[0].value;
        let (spanned, costly) = (self.spanned_by_results(root), costly(values, root));
        let invariants = values.find(root, |value| {
            let Facts { node, indices, .. } = &values[value];
            !node.children().is_empty()
                && indices.len() < stage.indices.len()
                && (spanned.contains(&value) || costly.contains(&value))
        });
        let mut replacements = HashMap::new();
        for invariant in invariants {
            let access = self.draft.materialise(invariant);
            if !spanned.contains(&invariant) {
                self.draft.hoisted.insert(access.tensor);
            }
            replacements.insert(invariant, self.draft.load(access));
        }
        stage.writes[0].value = self.draft.values.substitute(root, &mut replacements);
        self.draft.stages.push(stage);
    }

    /// The parts of `root` that read an earlier result along all of their own indices.
    fn spanned_by_results(&self, root: Value) -> HashSet<Value> {
        let Draft {
            values, program, ..
        } = &self.draft;
        let mut spanned = HashSet::new();
        for value in values.bottom_up(root, |_| false) {
            let Facts { node, indices, .. } = &values[value];
            let spans_it = |child: &Value| {
                spanned.contains(child) && values[*child].indices.len() == indices.len()
            };
            let mut is_spanned = node.children().iter().any(spans_it);
            node.for_each_access(&mut |access| {
                is_spanned |= program.tensors[access.tensor].role == Role::Defined
                    && access.indices() == *indices;
            });
            if is_spanned {
                spanned.insert(value);
            }
        }
        spanned
    }
}

/// The parts of `root` that call a function such as `exp` at each of their points, and are no larger than one of their reads.
fn costly(values: &Values, root: Value) -> HashSet<Value> {
    let (mut costly, mut covered) = (HashSet::new(), HashSet::new());
    for value in values.bottom_up(root, |_| false) {
        let Facts { node, indices, .. } = &values[value];
        let has_one_of = |parts: &HashSet<Value>| {
            let mut children = node.children().iter();
            children.any(|it| parts.contains(it) && values[*it].indices.len() == indices.len())
        };
        let is_covered = match node {
            ValueNode::Load(_) => true,
            ValueNode::Position(_) => indices.len() == 1,
            _ => has_one_of(&covered),
        };
        // A single root is not worth a kernel.
        let is_slow =
            |op: &Op| op.is_costly() || matches!(op, Op::Sqrt | Op::Rsqrt) && !indices.is_empty();
        let is_call =
            matches!(node, ValueNode::Call(op, _) if is_slow(op) && values[value].dtype.is_float());
        if is_covered && (is_call || has_one_of(&costly)) {
            costly.insert(value);
        }
        covered.extend(is_covered.then_some(value));
    }
    costly
}
