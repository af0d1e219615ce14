//! Recognises the reductions that reuse their operands: contractions and tiles.

use super::{Combine, Fold, stage::*, value::*};
use crate::*;
use std::collections::{BTreeSet, HashMap};

/// A tile keeps its inputs in registers beside the accumulators.
const MOST_TILE_INPUTS: usize = 6;

/// A product under a sum, taken apart.
#[derive(Default)]
pub struct Factors {
    /// The factors that vary along the sum.
    pub inner: Vec<Value>,
    /// The rest, each with `Mul` or `Div`.
    pub outer: Vec<(Op, Value)>,
    pub negated: bool,
}

impl Factors {
    pub fn of(values: &Values, product: Value, serial: &[IndexId]) -> Self {
        let varies = |value: Value| {
            serial
                .iter()
                .any(|index| values[value].indices.contains(index))
        };
        let (mut factors, mut pending) = (Self::default(), vec![product]);
        // Shared subexpressions can make a product exponentially long, so stop opening it at some point.
        let mut budget = 4 * order::Mask::BITS;
        while let Some(value) = pending.pop() {
            budget = budget.saturating_sub(1);
            match &values[value].node {
                _ if !varies(value) => factors.outer.push((Op::Mul, value)),
                ValueNode::Call(Op::Mul, both) if budget > 0 => pending.extend(both.iter().rev()),
                ValueNode::Call(Op::Div, both)
                    if values[value].dtype.is_float() && !varies(both[1]) =>
                {
                    factors.outer.push((Op::Div, both[1]));
                    pending.push(both[0]);
                }
                ValueNode::Call(Op::Neg, inner) => {
                    factors.negated ^= true;
                    pending.push(inner[0]);
                }
                _ => factors.inner.push(value),
            }
        }
        factors
    }

    /// A product that must visit every point anyway is left to the row driver, which needs no copy.
    pub fn is_contraction(&self, values: &Values, serial: &[IndexId]) -> bool {
        let all: BTreeSet<_> = self
            .inner
            .iter()
            .flat_map(|&factor| &values[factor].indices)
            .collect();
        if self.inner.len() < 2
            || all.len() > order::Mask::BITS as usize
            || !serial.iter().all(|i| all.contains(i))
        {
            return false;
        }
        let lacks_a_kept_index = |&factor: &Value| {
            all.iter()
                .any(|i| !serial.contains(i) && !values[factor].indices.contains(i))
        };
        match self
            .inner
            .iter()
            .filter(|&&factor| values[factor].indices.len() == all.len())
            .collect::<Vec<_>>()[..]
        {
            [] => true,
            [&covering] => {
                affine_load(values, covering).is_some() && self.inner.iter().any(lacks_a_kept_index)
            }
            _ => false,
        }
    }
}

fn affine_load(values: &Values, value: Value) -> Option<&Access> {
    match &values[value].node {
        ValueNode::Load(access) if access.is_affine() => Some(access),
        _ => None,
    }
}

pub fn recognise(draft: &mut Draft) {
    for mut stage in std::mem::take(&mut draft.stages) {
        if let (
            StageKind::Pass,
            [
                Write {
                    combine: Combine::Fold(_),
                    ..
                },
            ],
        ) = (&stage.kind, &stage.writes[..])
            && !contract(draft, &mut stage)
        {
            store_masks(draft, &mut stage);
            stage.kind = columns(&draft.values, &stage).map_or(StageKind::Pass, StageKind::Tile);
        }
        draft.stages.push(stage);
    }
}

/// Makes the stage a contraction if it is one. A factor that is more than a read is stored first.
fn contract(draft: &mut Draft, stage: &mut Stage) -> bool {
    let write = &mut stage.writes[0];
    let factors = Factors::of(&draft.values, write.value, &stage.serial);
    if write.combine != Combine::Fold(Fold::Sum)
        || !factors.is_contraction(&draft.values, &stage.serial)
        || draft.values[write.value].indices.len() != stage.indices.len()
        || stage.indices.len() > order::Mask::BITS as usize
    {
        return false;
    }
    // Lowering has moved these out of the sum, unless the product was a statement of its own.
    let outer = factors.outer.iter().map(|&(op, value)| {
        if op == Op::Div {
            draft.values.call(Op::Recip, [value])
        } else {
            value
        }
    });
    let mut all: Vec<_> = outer.chain(factors.inner).collect();
    all.extend(factors.negated.then(|| {
        draft
            .values
            .constant(Scalar::Int(-1), draft.values[write.value].dtype)
    }));

    let mut stored = |factor| {
        affine_load(&draft.values, factor)
            .cloned()
            .unwrap_or_else(|| draft.materialise(factor))
    };
    let accesses: Vec<_> = all.into_iter().map(&mut stored).collect();
    let loads: Vec<_> = accesses
        .iter()
        .map(|access| draft.load(access.clone()))
        .collect();
    write.value = loads[1..].iter().fold(loads[0], |product, &factor| {
        draft.values.call(Op::Mul, [product, factor])
    });
    stage.kind = StageKind::Contraction(accesses);
    true
}

/// Stores the conditions on indices as floats, if that makes the stage a tile, as in a product of triangular matrices.
fn store_masks(draft: &mut Draft, stage: &mut Stage) {
    let (values, root) = (&draft.values, stage.writes[0].value);
    let dtype = values[root].dtype;
    let masks = values.find(root, |value| {
        let is_position = |&leaf: &Value| matches!(values[leaf].node, ValueNode::Position(_));
        values[value].dtype == DType::Bool
            && values[value].indices.len() < stage.indices.len()
            && values.leaves([value]).iter().any(is_position)
    });
    if masks.is_empty() || !dtype.is_float() {
        return;
    }
    let (before, mut replacements) = (draft.stages.len(), HashMap::new());
    for mask in masks {
        let number = draft.values.cast(mask, dtype);
        let stored = draft.materialise(number);
        let number = draft.load(stored);
        replacements.insert(mask, draft.values.cast(number, DType::Bool));
    }
    stage.writes[0].value = draft.values.substitute(root, &mut replacements);
    if columns(&draft.values, stage).is_none() {
        stage.writes[0].value = root;
        draft.stages.truncate(before);
    }
}

/// The inputs that vary along the last axis of the result, if that leaves the others an axis of their own.
fn columns(values: &Values, stage: &Stage) -> Option<Vec<Value>> {
    let inputs = values.find(stage.writes[0].value, |value| {
        values[value].is_uniform || values[value].node.children().is_empty()
    });
    let inputs: Vec<_> = inputs
        .into_iter()
        .filter(|&input| !matches!(values[input].node, ValueNode::Const(_)))
        .collect();
    let is_plain =
        |&input: &Value| values[input].is_uniform || affine_load(values, input).is_some();
    let Subscript::Whole(last) = stage.writes[0].access.subscripts.last()? else {
        return None;
    };
    let (columns, rows): (Vec<_>, Vec<_>) = inputs
        .iter()
        .partition(|&&input| values[input].indices.contains(last));
    let side_has = |side: &[Value], index| {
        side.iter()
            .any(|&input| values[input].indices.contains(&index))
    };
    let has_rows = stage
        .kept()
        .any(|index| side_has(&rows, index) && !side_has(&columns, index));
    let both_reduce = [&rows, &columns]
        .iter()
        .all(|side| stage.serial.iter().any(|&index| side_has(side, index)));
    let fits =
        inputs.len() <= MOST_TILE_INPUTS && stage.indices.len() <= order::Mask::BITS as usize;
    (has_rows && both_reduce && fits && inputs.iter().all(is_plain)).then_some(columns)
}
