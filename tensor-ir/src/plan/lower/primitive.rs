//! A primitive, and the stages that make whole tensors of its operands.

use super::*;
use crate::plan::Combine;

impl Lowering {
    pub(super) fn primitive(
        &mut self,
        target: &Access,
        primitive: Primitive,
        axes: &[Vec<IndexId>],
        values: &[Expr],
    ) {
        let operands: Vec<_> = primitive
            .used()
            .iter()
            .map(|&used| self.whole_tensor(&axes[used], &values[used]))
            .collect();
        if let Primitive::Search { may_fall, .. } = primitive {
            let faults = self.draft.temporary(DType::I64, axes[0].iter().copied());
            self.primitive_stage(
                faults.clone(),
                Primitive::Disorder { may_fall },
                operands[..1].into(),
            );
            self.scope.clear();
            self.check_order(faults, operands[0].tensor);
        }
        self.draft.dtypes[target.tensor] = self.draft.dtypes[target.tensor].compute();
        self.primitive_stage(target.clone(), primitive, operands);
    }

    fn primitive_stage(&mut self, access: Access, primitive: Primitive, operands: Vec<Access>) {
        let value = self.constant(0.0, DType::I64);
        let write = Write {
            access,
            value,
            combine: Combine::Store,
        };
        self.draft.stages.push(Stage::new(
            StageKind::Primitive(primitive, operands),
            vec![],
            write,
        ));
    }

    /// A tensor of a compute type with these axes and this value.
    fn whole_tensor(&mut self, axes: &[IndexId], expr: &Expr) -> Access {
        self.scope = axes.into();
        let value = self.value(expr);
        let dtype = self.dtype(value);
        let kind = match expr {
            Expr::Read(read) if self.draft.dtypes[read.tensor] != dtype => StageKind::Pass,
            Expr::Read(read) if *read == Access::whole(read.tensor, axes.iter().copied()) => {
                return read.clone();
            }
            Expr::Read(read) if read.is_affine() => StageKind::View,
            _ => StageKind::Pass,
        };
        let whole = self.draft.temporary(dtype, axes.iter().copied());
        self.store(kind, &whole, value);
        whole
    }
}
