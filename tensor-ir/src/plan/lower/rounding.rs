//! Stores the factors of half-precision products in the half type.

use super::*;

impl Lowering {
    /// Rounds two factors that each have an index which the other lacks.
    pub(super) fn round_pair(&mut self, factors: &mut [Value]) {
        let indices = |side: usize| &self.draft.values[factors[side]].indices;
        if factors.len() == 2
            && !indices(0).is_subset(indices(1))
            && !indices(1).is_subset(indices(0))
        {
            for factor in factors {
                *factor = self.rounded(*factor, None);
            }
        }
    }

    /// A read of the factor in the half type, if factors are rounded. A new tensor gets `last` as its last axis.
    pub(super) fn rounded(&mut self, factor: Value, last: Option<IndexId>) -> Value {
        let Some(half) = (self.draft.rounding).filter(|_| self.dtype(factor) == DType::F32) else {
            return factor;
        };
        let access = match self.draft.values[factor].node.clone() {
            ValueNode::Load(read) if self.draft.dtypes[read.tensor] == half => return factor,
            // The factor may be a window, which is larger than its tensor.
            ValueNode::Load(read) if read.is_affine() => Access {
                tensor: self.rounded_whole(read.tensor, read.subscripts.len(), half),
                ..read
            },
            _ => {
                let mut axes = self.draft.natural_order(factor);
                axes.sort_by_key(|&it| Some(it) == last);
                self.draft.materialise_as(factor, half, axes)
            }
        };
        self.draft.load(access)
    }

    fn rounded_whole(&mut self, tensor: TensorId, rank: usize, half: DType) -> TensorId {
        if let Some(&known) = self.rounded.get(&tensor) {
            return known;
        }
        let whole = self.all_of(tensor, rank);
        let (axes, value) = (whole.ordered_indices(), self.draft.load(whole));
        let copy = self.draft.materialise_as(value, half, axes).tensor;
        if !self.mutated.contains(&tensor) {
            self.rounded.insert(tensor, copy);
        }
        copy
    }
}
