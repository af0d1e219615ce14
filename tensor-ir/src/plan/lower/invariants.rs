//! Moves out of a stage what does not change along some of its indices.

use super::*;
use crate::function::Class;

/// What a part must cost to be worth a kernel of its own. That is a function such as `exp`, or a few divisions.
const LEAST_COST: usize = 12;

impl Lowering {
    /// Adds a stage, after moving out of it what is costly or depends only on an earlier, smaller result. This is
    /// why `rsqrt(var[r] + eps)` is computed once per row.
    pub(super) fn push(&mut self, mut stage: Stage) {
        let values = &self.draft.values;
        let root = stage.writes[0].value;
        let (spanned, costs) = (self.spanned_by_results(root), costs(values, root));
        let invariants = values.find(root, |value| {
            let Facts {
                node,
                indices,
                is_uniform,
                ..
            } = &values[value];
            !node.children().is_empty()
                && indices.len() < stage.indices.len()
                && (spanned.contains(&value) || costs[&value] >= LEAST_COST && !is_uniform)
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

/// Roughly the simple operations in each part of `root` that vary from point to point.
fn costs(values: &Values, root: Value) -> HashMap<Value, usize> {
    let mut costs = HashMap::<Value, usize>::new();
    for value in values.bottom_up(root, |_| false) {
        let Facts {
            node, is_uniform, ..
        } = &values[value];
        let own = match node {
            ValueNode::Call(Op::Div | Op::Sqrt | Op::Recip, _) => LEAST_COST / 3,
            ValueNode::Call(Op::Pow | Op::Rem, _) => LEAST_COST,
            ValueNode::Call(op, _) if matches!(op.class(), Class::Float | Class::Inexact) => {
                LEAST_COST
            }
            ValueNode::Call(..) if values[value].dtype.is_float() => 1,
            _ => 0,
        };
        let all =
            (node.children().iter()).fold(own, |all: usize, it| all.saturating_add(costs[it]));
        costs.insert(value, if *is_uniform { 0 } else { all });
    }
    costs
}
