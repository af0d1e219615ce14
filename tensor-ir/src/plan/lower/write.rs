//! The left side of a statement: definitions, views, updates in place and scatters.

use super::*;
use crate::plan::Combine;
use std::collections::HashMap;

impl Lowering {
    pub(super) fn statement(&mut self, statement: &Statement) {
        if self.takes_as_streamed(statement) {
            return;
        }
        self.target = statement.target.tensor;
        self.scope = statement.target.ordered_indices();
        if let Expr::Primitive(primitive, axes, values) = &statement.value {
            return self.primitive(&statement.target, *primitive, axes, values);
        }
        let value = self.value(&statement.value);
        match statement.mode {
            Mode::Define => self.define(statement, value),
            mode => self.update(&statement.target, mode, value),
        }
    }

    fn define(&mut self, statement: &Statement, value: Value) {
        let dtypes = &mut self.draft.dtypes;
        let is_result = self.results.contains(&self.target);
        let mut kind = StageKind::Pass;
        // Strides can express any view that joins no axes. Blocks cannot be copied as they are.
        let never_copies = statement
            .target
            .subscripts
            .iter()
            .all(|it| bare(it).is_some());
        match &statement.value {
            Expr::Read(source)
                if source.is_affine()
                    && ![source.tensor, self.target]
                        .iter()
                        .any(|tensor| self.mutated.contains(tensor))
                    && (dtypes[source.tensor].quantization().is_none() || never_copies)
                    && (!is_result || dtypes[source.tensor] == dtypes[self.target]) =>
            {
                kind = StageKind::View;
                dtypes[self.target] = dtypes[source.tensor];
            }
            _ if is_result => {}
            _ => dtypes[self.target] = dtypes[self.target].compute(),
        }
        self.store(kind, &statement.target, value);
    }

    pub(super) fn store(&mut self, kind: StageKind, target: &Access, value: Value) {
        if !self.adopt_reduction(target, value) {
            self.push(Stage::new(
                kind,
                vec![],
                Write {
                    access: target.clone(),
                    value,
                    combine: Combine::Store,
                },
            ));
        }
    }

    /// If the value is just what the last stage reduced to, lets that stage write the target itself.
    fn adopt_reduction(&mut self, target: &Access, value: Value) -> bool {
        let Draft {
            program,
            dtypes,
            values,
            stages,
            ..
        } = &mut self.draft;
        let (ValueNode::Load(result), Some([write])) = (
            &values[value].node,
            stages.last_mut().map(|stage| &mut stage.writes[..]),
        ) else {
            return false;
        };
        let suits = write.access == *result
            && program.tensors[result.tensor].name.is_empty()
            && result.subscripts == target.subscripts
            && dtypes[result.tensor] == dtypes[target.tensor];
        if suits {
            write.access = target.clone();
        }
        suits
    }

    fn update(&mut self, target: &Access, mode: Mode, value: Value) {
        target.for_each_access(&mut |access| self.check_range(access));
        let program = &self.draft.program;
        let scatters = mode.accumulates() && !program.is_injective(target, false);
        let determined = target.determined(&|index| program.literal_range(index), false);

        let in_place = (!scatters).then_some(target);
        let mut value = self.snapshot_value(value, in_place);
        let access = self.snapshot_lookups(target, in_place);
        if scatters {
            if mode == Mode::Update(Op::Sub) {
                value = self.call(Op::Neg, [value]);
            }
            let serial = access.indices().difference(&determined).copied().collect();
            return self.scatter(access, serial, value);
        }
        if let Mode::Update(op) = mode {
            if op == Op::Div {
                self.check_divisor(value);
            }
            let old = self.draft.load(access.clone());
            value = self.call(op, [old, value]);
        }
        self.push(Stage::new(
            StageKind::Pass,
            vec![],
            Write {
                access,
                value,
                combine: Combine::Store,
            },
        ));
    }

    /// An access with a new index for each axis.
    pub(super) fn all_of(&mut self, tensor: TensorId, rank: usize) -> Access {
        let axes = (0..rank).map(|axis| {
            let index = self.draft.program.add_index("", Range::Axis);
            self.draft.rules.adopt(index, tensor, axis);
            index
        });
        Access::whole(tensor, axes)
    }

    /// Half types accumulate in a widened copy of the target.
    fn scatter(&mut self, mut access: Access, serial: Vec<IndexId>, value: Value) {
        let (target, dtype) = (self.target, self.draft.dtypes[self.target]);
        let mut narrow = None;
        if dtype != dtype.compute() {
            let whole = self.all_of(target, access.subscripts.len());
            let old = self.draft.load(whole.clone());
            let wide = self.draft.materialise(old);
            access.tensor = wide.tensor;
            narrow = Some(Write {
                access: whole,
                value: self.draft.load(wide),
                combine: Combine::Store,
            });
        }
        self.push(Stage::new(
            StageKind::Pass,
            serial,
            Write {
                access,
                value,
                combine: Combine::Add,
            },
        ));
        self.draft
            .stages
            .extend(narrow.map(|write| Stage::new(StageKind::Pass, vec![], write)));
    }

    /// The right side must see the old values, so reads of the target go to a copy. The exception is
    /// `in_place`, the very element being written.
    fn snapshot_value(&mut self, root: Value, in_place: Option<&Access>) -> Value {
        let mut replacements = HashMap::new();
        for leaf in self.draft.values.leaves([root]) {
            let replacement = match self.draft.values[leaf].node.clone() {
                ValueNode::Load(access) => {
                    let access = self.snapshot(&access, in_place);
                    self.draft.load(access)
                }
                ValueNode::Position(subscript) => {
                    let subscript = subscript.rewrite(&|index| index, &mut |lookup| {
                        self.snapshot(lookup, in_place)
                    });
                    self.position(subscript)
                }
                _ => leaf,
            };
            replacements.insert(leaf, replacement);
        }
        self.draft.values.substitute(root, &mut replacements)
    }

    fn snapshot(&mut self, access: &Access, in_place: Option<&Access>) -> Access {
        if access.tensor == self.target && (Some(access) != in_place || !access.is_affine()) {
            let value = self.draft.load(access.clone());
            return self.draft.materialise(value);
        }
        self.snapshot_lookups(access, in_place)
    }

    fn snapshot_lookups(&mut self, access: &Access, in_place: Option<&Access>) -> Access {
        let mut rewrite = |s: &Subscript| {
            s.rewrite(&|index| index, &mut |lookup| {
                self.snapshot(lookup, in_place)
            })
        };
        Access {
            tensor: access.tensor,
            subscripts: access.subscripts.iter().map(&mut rewrite).collect(),
        }
    }
}
