//! Every operation, applied to two tensors of any sizes. `fixtures.py` has the same table.

use indicial::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub type Any = Dyn<'_'>;
pub type Cube = Tensor<(Any, Any, Any)>;

/// Each operation's result, or `None` if it refused.
pub type Results = Vec<(&'static str, Option<AnyTensor>)>;

macro_rules! table {
    ($($name:ident = $value:expr;)*) => {
        vec![$((stringify!($name), catch_unwind(AssertUnwindSafe(|| AnyTensor::from($value))).ok())),*]
    };
}

fn changed<T: Clone>(value: &T, change: impl FnOnce(&mut T)) -> T {
    let mut copy = value.clone();
    change(&mut copy);
    copy
}

/// The operations that work at any rank.
pub fn any_rank<S: Shape>(x: &Tensor<S>, y: &Tensor<S>) -> Results {
    let (positive, n, m) = (
        x.abs() + 0.5,
        (x * 4.0).cast::<i32>(),
        (y * 4.0).cast::<i32>() * 2 + 1,
    );
    let (p, q) = (x.gt(0), y.lt(0.5));
    let edges = Tensor::from([-1.0, 0.0, 0.0, 0.75]);
    table! {
        add = x + y; sub = x.clone() - y; mul = x * y.clone(); div = x / &positive; rem = x % &positive; neg = -x;
        scalar_right = (x + 1) * 0.5 - 2.0; scalar_left = 1.0 - 2.0 / &positive; scalar_rem = 3.0 % &positive;
        lend_left = x.exp() - y; lend_right = x - y.exp();
        in_place = changed(x, |z| { *z += y; *z *= 3; *z -= y.clone(); *z /= &positive; *z %= 2.0 });
        int_arithmetic = (&n * &m - 3) / &m + &n % &m; int_pow = n.pow(2); int_abs = 7 - (-&n).abs();
        abs = x.abs(); sign = x.sign(); square = x.square(); floor = x.floor(); ceil = x.ceil(); round = x.round();
        relu = x.relu(); sqrt = x.sqrt(); rsqrt = positive.rsqrt(); recip = positive.recip(); exp = x.exp(); exp2 = x.exp2();
        expm1 = x.expm1(); ln = positive.ln(); log2 = positive.log2(); ln_1p = positive.ln_1p(); sin = x.sin(); cos = x.cos();
        tan = x.tan(); tanh = x.tanh(); erf = x.erf(); sigmoid = x.sigmoid(); swish = x.swish(); softplus = x.softplus();
        gelu = x.gelu(); gelu_tanh = x.gelu_tanh(); leaky_relu = x.leaky_relu(0.1); inv_pow = x.inv_pow(100.0);
        pow = positive.pow(y); minimum = x.minimum(y); maximum = x.maximum(0.25); clamp = x.clamp(-0.5, &positive * 0.5);
        is_nan = x.sqrt().is_nan();
        eq = x.eq(y); ne = x.ne(y); lt = x.lt(y); le = x.le(0.25); gt = n.gt(0); ge = x.ge(y);
        logic = (&p & &q) | !&p ^ q.clone(); logic_in_place = changed(&p, |r| { *r ^= &q; *r |= x.gt(1); *r &= true });
        any = Tensor::from(p.any()); all = Tensor::from(x.gt(-1.9).all()); any_axis = p.any_axis::<-1>(); all_keepdim = p.all_keepdim::<-1>();
        select = p.select(x, 9.0); masked_fill = x.masked_fill(&q, -7); masked_select = x.masked_select(&q);
        allclose = Tensor::from([x.allclose(x * 1.001, 1e-2, 0.0), x.allclose(x + 0.1, 1e-2, 1e-2), x.allclose(y, 0.0, 9.0)]);
        to_f64 = x.cast::<f64>(); to_f16 = (x / 3.0).cast::<f16>(); to_bf16 = (x / 3.0).cast::<bf16>(); to_i8 = x.cast::<i8>();
        to_u8 = n.cast::<u8>(); to_i64 = x.cast::<i64>(); to_bool = x.cast::<bool>(); half_sum = x.cast::<f16>() + 0.5;
        sum_all = x.sum_all(); mean_all = x.mean_all(); prod_all = (x * 0.1 + 1.0).prod_all(); max_all = x.max_all(); min_all = x.min_all();
        argmax_all = x.argmax_all(); argmin_all = x.argmin_all(); var_all = x.var_all(0); std_all = x.std_all(1);
        norm_all = x.norm_all(); logsumexp_all = x.logsumexp_all(); int_sum = n.sum::<-1>();
        softmax = x.softmax::<-1>(); log_softmax = x.log_softmax::<-1>(); cumsum = x.cumsum::<-1>(); centred = x - x.max_keepdim::<-1>();
        mean_norm = x.mean_norm::<-1>(); std_norm = x.std_norm::<-1>(0.1); rms_norm = x.rms_norm::<-1>(0.1); layer_norm = x.layer_norm::<-1>(0.1);
        flip = x.flip::<-1>(); sort = x.sort::<-1>(); argsort = x.argsort::<-1>();
        searchsorted_left = edges.searchsorted(x, Side::Left); searchsorted_right = edges.searchsorted(x, Side::Right);
        digitize = x.digitize(&edges, Side::Right); digitize_falling = x.digitize(&edges.flip::<0>(), Side::Left);
        ravel = x.reshape_infer::<(Any,)>(); column_major = x.to_order(Order::ColumnMajor); contiguous = x.contiguous();
    }
}

/// The operations on particular axes.
pub fn rank_three(x: &Cube, y: &Cube) -> Results {
    type Outer = (Ax<0>, Ax<-1>);
    let (a, b, c) = x.shape();
    let ids = y.abs().cast::<i64>();
    let list = Tensor::from([1u8, 0, 1]);
    table! {
        sum_0 = x.sum::<0>(); sum_keepdim = x.sum_keepdim::<1>(); sum_axes = x.sum_axes::<Outer>(); sum_kept = x.sum_axes_keepdim::<Outer>();
        sum_all_kept = x.sum_axes_keepdim::<AllAxes>(); mean_1 = x.mean::<1>(); mean_axes = x.mean_axes::<(Ax<2>, Ax<1>)>();
        prod_1 = x.prod::<-2>(); prod_axes = x.prod_axes_keepdim::<Outer>(); max_0 = x.max::<0>(); max_axes = x.max_axes::<Outer>();
        min_1 = x.min_keepdim::<1>(); argmax_1 = x.argmax::<1>(); argmin_2 = x.argmin_keepdim::<2>(); argmax_axes = x.argmax_axes::<Outer>();
        var_1 = x.var::<1>(1); var_axes = x.var_axes_keepdim::<Outer>(0); std_0 = x.std_keepdim::<0>(0); norm_2 = x.norm::<2>();
        norm_axes = x.norm_axes::<Outer>(); logsumexp_1 = x.logsumexp::<1>(); logsumexp_axes = x.logsumexp_axes::<Outer>();
        any_axes = x.gt(1.5).any_axes::<Outer>(); all_axis = x.gt(-1).all_axis::<1>();
        softmax_0 = x.softmax::<0>(); cumsum_1 = x.cumsum::<1>(); layer_norm_1 = x.layer_norm::<1>(1e-2);
        broadcast_row = x + y.sum::<0>().sum::<0>(); broadcast_both = x.sum_keepdim::<1>() * y.sum::<0>().sum_keepdim::<1>();
        broadcast_in_place = changed(x, |z| *z -= y.sum_keepdim::<1>());
        matmul = x.matmul(&y.transpose::<1, 2>()); matmul_broadcast = x.unsqueeze::<1>().matmul(&y.transpose::<-1, -2>());
        matmul_matrix = x.matmul(&y.sum::<0>().t()); matmul_vector = x.matmul(&y.sum_axes::<(Ax<0>, Ax<1>)>());
        vector_matmul = y.sum_axes::<Outer>().matmul(x); dot = x.sum_axes::<Outer>().matmul(&y.sum_axes::<Outer>());
        t = x.t(); permute = x.permute::<1, -1, 0>(); flip_1 = x.flip::<1>(); unsqueeze = x.unsqueeze::<-2>();
        squeeze = x.unsqueeze::<0>().squeeze::<0>(); diagonal_above = x.diagonal_as::<1, 2, Any>(1); diagonal_below = x.diagonal_as::<2, 0, Any>(-1);
        diagonal = x.matmul(&x.transpose::<1, 2>()).diagonal::<1, 2>(); broadcast_to = x.unsqueeze::<1>().broadcast_to((Const::<2>, a, Const::<2>, b, c));
        at = x.at::<1>(-1); narrow = x.narrow::<2>(0, c.0 / 2); split = x.split::<1>(&[b.0 / 2, b.0 - b.0 / 2]).remove(1);
        chunks = x.chunks::<2>(3).collect::<Vec<_>>().concat_as::<2, Any>(); axis_iter = x.axis_iter::<1>().rev().collect::<Vec<_>>().stack::<0>();
        slice_steps = x.slice(s![..;-1, ..;2, ..;-3]); slice_ellipsis = x.slice(s![None, ..., -1, None]); slice_position = x.slice(s![0, .., c.0 / 2..]);
        reshape = x.reshape_to((c, Dyn::<'_'>(a.0 * b.0))); reshape_view_of = x.t().reshape_to((a, b, One, c));
        concat = (x, y, x).concat_as::<1, Any>(); stack = [x, y].stack::<-1>(); pad = x.pad_as::<1, Any>(2, 1, 0.5);
        tril = x.tril(0); triu = x.gt(0).triu(1);
        assign_number = changed(x, |z| z.assign(s![.., ..;-2], 5));
        assign_tensor = changed(x, |z| z.assign(s![..;-1, None, -1], y.sum::<1>().unsqueeze::<1>()));
        assign_broadcast = changed(x, |z| z.assign(s![..., ..;-1], x.sum::<0>()));
        set = changed(x, |z| z.set([0, 0, 0], 9.0));
        index_select = x.index_select::<1, _>(&list); gather = x.gather::<2, _>(&ids); one_hot = ids.one_hot(Const::<3>);
        scatter_add = changed(x, |z| z.scatter_add::<1, _>(&ids, y));
        index_add = changed(x, |z| z.index_add::<2, _>(&list, &y.sum_keepdim::<2>().broadcast_to((a, b, Const::<3>))));
        sort_0 = x.sort_descending::<0>(); argsort_1 = x.argsort_descending::<1>();
        topk_values = x.topk::<1, 2>().0; topk_positions = x.topk_as::<2, _>(Dyn::<'k'>(2)).1;
    }
}

pub fn values(tensor: &AnyTensor) -> Vec<f64> {
    let flat = tensor
        .cast(DType::F64)
        .reshape(&[tensor.layout().len()])
        .unwrap();
    flat.try_into_tensor::<(Any,), f64>().unwrap().to_vec()
}

pub fn are_close(found: &[f64], expected: &[f64]) -> bool {
    let is_close = |(a, b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= 2e-5 * (1.0 + a.abs().min(b.abs()))
    };
    found.len() == expected.len() && found.iter().zip(expected).all(is_close)
}
