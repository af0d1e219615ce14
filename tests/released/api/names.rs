//! Every path by which an item could be imported, and the standard traits that the types had.

mod root {
    use indicial::{
        Aligned, AllAxes, AnyTensor, Ax, Axes, Axis, Broadcast, BroadcastTo, Captured, Concat, Const,
        ConstShape, DType, Device, Diagonal, Dim, DimAdd, DimDiv, DimMul, DimOf, DimWindow, Dyn, Element,
        Error, ErrorKind, Fill, Flatten, Float, Gradients, Graph, GraphOperand, GraphTensor, Insert,
        Integer, Joined, Kept, Kernel, KernelKind, Last, Last2, Layout, Lead, Lead2, Matmul, Npz, Numeric,
        One, Operand, Order, Padded, ParseDTypeError, Permute, Position, R0, R1, R2, R3, R4, R5, R6, R7, R8,
        Reduced, Reshape, Result, Reverse, Rng, Safetensors, Shape, Side, Slice, Sliced, Squeeze, Stack,
        Tensor, Tensors, Trace, Transpose, WithAxis, WithLast, bf16, einsum, f16, gradcheck,
        hessian_vector_product, jacobian, nn, no_grad, release_cached_memory, s, sparse, tensor, trace,
        try_tensor,
    };
    #[cfg(feature = "dlpack")]
    use indicial::DlPack;
}

mod prelude {
    use indicial::prelude::{
        AllAxes, AnyTensor, Ax, Axis, Broadcast, Concat, Const, ConstShape, Coo, Csr, DType, Device, Dim,
        DimAdd, DimDiv, DimMul, DimOf, DimWindow, Dyn, Element, Float, Gradients, Graph, GraphTensor,
        Integer, Kept, Last, Last2, Layout, Lead, Lead2, Module, Npz, Numeric, One, Optimizer, Order, R0,
        R1, R2, R3, R4, R5, R6, R7, R8, Reduced, Rng, RowSparse, Safetensors, Shape, Side, Stack, Tensor,
        WithAxis, WithLast, bf16, f16, nn, no_grad, s, sparse, tensor, try_tensor,
    };
}

mod nn {
    use indicial::nn::{
        AdamW, BatchNorm, Conv1d, Conv2d, Dropout, Embedding, LayerNorm, Linear, Module, MultiheadAttention,
        Optimizer, RmsNorm, Schedule, Sgd, Visitor, VisitorMut, Window, avg_pool1d, avg_pool2d,
        binary_cross_entropy_with_logits, clip_gradients, cross_entropy, cross_entropy_ignoring, field_name,
        freeze, load, load_training, max_pool1d, max_pool2d, mse, parameter_count, save, save_training,
        shuffled_batches, to, unfreeze,
    };
}

mod sparse {
    use indicial::sparse::{
        Coo, Csr, RowSparse, lookup,
    };
}

mod traits {
    use crate::api::support::{Wide, implement};
    use indicial::{nn::*, sparse::*, *};
    use std::{
        fmt::{Debug, Display},
        hash::Hash,
        panic::{RefUnwindSafe, UnwindSafe},
        str::FromStr,
    };

    type C = Const<2>;

    implement!(
        AnyTensor, Tensor<Wide>, GraphTensor<Wide>, Gradients, Coo<Wide>, Csr<Wide>, RowSparse<Wide>, AdamW, Sgd
        => Clone + Debug + Send + Sync + Unpin
    );
    implement!(
        Linear<C, C>, Embedding<C, C>, Conv1d<C, C>, Conv2d<C, C>, BatchNorm<C>, LayerNorm<C>, RmsNorm<C>,
        MultiheadAttention<C>, Dropout => Module + Clone + Debug + Send + Sync + Unpin
    );
    implement!(Graph, Captured<(), (), ()> => Debug + Send + Sync + Unpin);
    implement!(
        Device, DType, Error, ErrorKind, ParseDTypeError, Kernel, KernelKind, Trace, Layout, Order<'static>, Rng,
        Side, Slice<()>, Npz, Safetensors, Dropout, Window<2>, Schedule, C, Dyn<'n'>, One, Ax<0>, AllAxes
        => Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe
    );
    implement!(Kernel, Trace, Slice<()> => Clone);
    implement!(Dropout, Ax<0>, AllAxes => Copy);
    implement!(Device, Error, ParseDTypeError, Layout, Rng => Clone + Eq);
    implement!(Order<'static>, Side, Window<2> => Copy + Eq);
    implement!(Schedule => Copy + PartialEq);
    implement!(DType, ErrorKind, KernelKind, C, Dyn<'n'>, One => Copy + Eq + Hash);
    implement!(Device, Gradients, Graph, Trace, C, One => Default);
    implement!(AnyTensor, Tensor<Wide>, Device, DType, Graph, Trace => Display);
    implement!(Error, ParseDTypeError => std::error::Error);
    implement!(Device => FromStr<Err = Error>);
    implement!(DType => FromStr<Err = ParseDTypeError>);
    implement!(Tensor<Wide>, Tensor<Wide, bool> => PartialEq);
    implement!(bool => Element);
    implement!(i8, u8, i32, i64 => Integer + Numeric + Element);
    implement!(f16, bf16, f32, f64 => Float + Numeric + Element);
    implement!(i8, u8, i32, i64, isize, usize => Position);
    implement!(Tensor<Wide>, Vec<Dropout>, [Dropout; 2], Option<Dropout>, Box<Dropout> => Module);
    implement!(
        (), AnyTensor, Tensor<Wide>, Vec<AnyTensor>, [AnyTensor; 2], ((),), ((), ()), ((), (), ()), ((), (), (), ()),
        ((), (), (), (), ()), ((), (), (), (), (), ()) => Tensors
    );
    #[cfg(feature = "dlpack")]
    implement!(DlPack => Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
}
