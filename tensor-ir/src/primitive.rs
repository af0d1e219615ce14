//! Work that index notation cannot say. It is a step of a plan like any other, and each back end has a kernel for it.

use crate::{DType, Expr, IndexId};

/// Each takes whole row-major tensors and defines one. Sorting puts NaN last, takes both zeros as equal, and is stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitive {
    /// `[lines]`: the positions of the first elements of each line in sorted order, as many as the result has room for.
    Sort { is_descending: bool },
    /// `[edges, values]`: for each value, the number of edges on its left. Falling edges count from the other end.
    /// Edges that are out of order are an error.
    Search { is_right: bool, may_fall: bool },
    /// `[edges]`: for each edge, zero if it is in order with the next, and else its position less the number of edges.
    Disorder { may_fall: bool },
    /// `[dense, values, pointers, columns]`: a matrix in compressed rows times the matrix whose rows are `dense`'s first
    /// axis. Then may follow the values, pointers and columns of the transpose, and the place in `values` of each of
    /// its entries. Those four serve if it `is_transposed`, and for the gradient of `dense`.
    SparseProduct { is_transposed: bool },
    /// `[right, left, pointers, columns]`: for each entry, the dot product of its row's row of `left` and its column's
    /// row of `right`. Then may follow the transpose's pointers, columns and places, for the gradient of `right`.
    Sampled,
}

impl Primitive {
    /// The operands that the kernel takes, as positions among all.
    pub fn used(self) -> &'static [usize] {
        match self {
            Self::Sort { .. } | Self::Disorder { .. } => &[0],
            Self::Search { .. } => &[0, 1],
            Self::SparseProduct {
                is_transposed: true,
            } => &[0, 4, 5, 6],
            Self::SparseProduct { .. } | Self::Sampled => &[0, 1, 2, 3],
        }
    }

    /// The type of the result, if it is not that of the first operand.
    pub fn fixed_result(self) -> Option<DType> {
        matches!(
            self,
            Self::Sort { .. } | Self::Search { .. } | Self::Disorder { .. }
        )
        .then_some(DType::I64)
    }

    /// Each operand is the tensor that has these axes and, at each position of them, this value.
    pub fn of(self, operands: impl IntoIterator<Item = (Vec<IndexId>, Expr)>) -> Expr {
        let (axes, values) = operands.into_iter().unzip();
        Expr::Primitive(self, axes, values)
    }
}
