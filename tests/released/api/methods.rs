//! The methods and operators that `Tensor` and `GraphTensor` share.

use super::support::*;
use indicial::prelude::*;

#[track_caller]
fn agree<S: Shape, T: Shape, E: Element>(
    input: &Tensor<S>,
    eager: fn(&Tensor<S>) -> Tensor<T, E>,
    deferred: fn(&GraphTensor<S>) -> GraphTensor<T, E>,
    expected: &[f64],
) {
    holds(&eager(input), expected);
    let mut graph = Graph::new();
    let x = graph.input();
    let y = deferred(&x).retrieve();
    x.set(input);
    graph.execute().unwrap();
    holds(&y.value(), expected);
}

/// Each row is a function of `x`, the shape and element type of its result, and the elements.
macro_rules! both {
    ($x:ident = $input:expr; $($value:expr => $S:ty, $E:ty, [$($element:expr),*];)*) => {$(
        agree::<_, $S, $E>(&$input, |$x| $value, |$x| $value, &[$($element as f64),*]);
    )*};
}

#[test]
fn views_and_shapes() {
    both! { x = wide();
        x.cast::<i32>() => Wide, i32, [1, 2, 3, 4, 5, 6];
        x.t().contiguous() => R2<3, 2>, f32, [1, 4, 2, 5, 3, 6];
        x.transpose::<0, -1>() => R2<3, 2>, f32, [1, 4, 2, 5, 3, 6];
        x.flip::<1>() => Wide, f32, [3, 2, 1, 6, 5, 4];
        x.narrow_as::<1, _>(1, Const::<2>).diagonal::<0, 1>() => R1<2>, f32, [2, 6];
        x.unsqueeze::<0>() => (One, Const<2>, Const<3>), f32, [1, 2, 3, 4, 5, 6];
        x.unsqueeze::<-1>().squeeze::<2>() => Wide, f32, [1, 2, 3, 4, 5, 6];
        x.at::<0>(-1).broadcast_to((Const::<2>, Const::<3>)) => Wide, f32, [4, 5, 6, 4, 5, 6];
        x.narrow::<1>(1, 1) => (Const<2>, Any), f32, [2, 5];
        x.reshape::<R2<3, 2>>() => R2<3, 2>, f32, [1, 2, 3, 4, 5, 6];
        x.reshape_to((Dyn::<'n'>(6),)) => (Dyn<'n'>,), f32, [1, 2, 3, 4, 5, 6];
        x.reshape_infer::<(Any, Const<2>)>() => (Any, Const<2>), f32, [1, 2, 3, 4, 5, 6];
        x.flatten() => R1<6>, f32, [1, 2, 3, 4, 5, 6];
        x.flatten_from::<0>() => R1<6>, f32, [1, 2, 3, 4, 5, 6];
        x.pad::<1, 1, 0>(9.0) => R2<2, 4>, f32, [9, 1, 2, 3, 9, 4, 5, 6];
        x.pad_as::<1, Any>(0, 1, 9.0) => (Const<2>, Any), f32, [1, 2, 3, 9, 4, 5, 6, 9];
        x.slice(s![1, ..;-1]) => R1<3>, f32, [6, 5, 4];
        x.slice(s![None, ..., 1..=2]) => (One, Const<2>, Const<2>), f32, [2, 3, 5, 6];
        x.slice(s![NewAxis, 0, 0..3;2]) => (One, Const<2>), f32, [1, 3];
        x.chunk::<1, 3>()[2].clone() => R2<2, 1>, f32, [3, 6];
        x.tril(0) => Wide, f32, [1, 0, 0, 4, 5, 0];
        x.triu(1) => Wide, f32, [0, 2, 3, 0, 0, 6];
        { let mut y = x.clone(); y.assign(s![0], &x.at::<0>(1)); y } => Wide, f32, [4, 5, 6, 4, 5, 6];
    }
}

#[test]
fn permutations_of_every_rank() {
    both! { x = Tensor::from([1.0f32, 2.0]);
        x.permute::<0>() => R1<2>, f32, [1, 2];
        x.reshape::<R2<2, 1>>().permute::<1, 0>() => R2<1, 2>, f32, [1, 2];
        x.reshape::<R3<2, 1, 1>>().permute::<1, 2, 0>() => R3<1, 1, 2>, f32, [1, 2];
        x.reshape::<R4<2, 1, 1, 1>>().permute::<1, 2, 3, 0>() => R4<1, 1, 1, 2>, f32, [1, 2];
        x.reshape::<R5<2, 1, 1, 1, 1>>().permute::<1, 2, 3, 4, 0>() => R5<1, 1, 1, 1, 2>, f32, [1, 2];
        x.reshape::<R6<2, 1, 1, 1, 1, 1>>().permute::<1, 2, 3, 4, 5, 0>() => R6<1, 1, 1, 1, 1, 2>, f32, [1, 2];
        x.reshape::<R7<2, 1, 1, 1, 1, 1, 1>>().permute::<1, 2, 3, 4, 5, 6, 0>()
            => R7<1, 1, 1, 1, 1, 1, 2>, f32, [1, 2];
        x.reshape::<R8<2, 1, 1, 1, 1, 1, 1, 1>>().permute::<1, 2, 3, 4, 5, 6, 7, 0>()
            => R8<1, 1, 1, 1, 1, 1, 1, 2>, f32, [1, 2];
    }
}

#[test]
fn order_and_positions() {
    both! { x = Tensor::from([2.0f32, 0.0, 1.0]);
        x.sort::<0>() => R1<3>, f32, [0, 1, 2];
        x.sort_descending::<0>() => R1<3>, f32, [2, 1, 0];
        x.argsort::<0>() => R1<3>, i64, [1, 2, 0];
        x.argsort_descending::<0>() => R1<3>, i64, [0, 2, 1];
        x.topk::<0, 2>().0 => R1<2>, f32, [2, 1];
        x.topk::<0, 2>().1 => R1<2>, i64, [0, 2];
        x.index_select::<0, _>(&Tensor::from([2i32, 0])) => R1<2>, f32, [1, 2];
        x.gather::<0, _>(&x.cast::<i64>()) => R1<3>, f32, [1, 2, 0];
        x.masked_select(&x.gt(0.5)) => (Any,), f32, [2, 1];
        x.digitize(&Tensor::from([1.0f32]), Side::Right) => R1<3>, i64, [1, 0, 1];
        x.sort::<0>().searchsorted(x, Side::Left) => R1<3>, i64, [2, 0, 1];
        x.cast::<u8>().one_hot(Const::<3>) => R2<3, 3>, bool, [0, 0, 1, 1, 0, 0, 0, 1, 0];
    }
}

#[test]
fn functions_of_each_element() {
    both! { x = Tensor::from([-1.25f32, 0.5]);
        x.abs() => R1<2>, f32, [1.25, 0.5];
        x.sign() => R1<2>, f32, [-1, 1];
        x.square() => R1<2>, f32, [1.5625, 0.25];
        x.floor() => R1<2>, f32, [-2, 0];
        x.ceil() => R1<2>, f32, [-1, 1];
        x.round() => R1<2>, f32, [-1, 0];
        x.relu() => R1<2>, f32, [0, 0.5];
        x.leaky_relu(0.1) => R1<2>, f32, [-0.125, 0.5];
        x.sqrt().is_nan() => R1<2>, bool, [1, 0];
        x.pow(2) => R1<2>, f32, [1.5625, 0.25];
        x.minimum(0.0) => R1<2>, f32, [-1.25, 0];
        x.maximum(&-x) => R1<2>, f32, [1.25, 0.5];
        x.clamp(-1.0, 0.25) => R1<2>, f32, [-1, 0.25];
        x.eq(0.5) => R1<2>, bool, [0, 1];
        x.ne(0.5) => R1<2>, bool, [1, 0];
        x.lt(0.5) => R1<2>, bool, [1, 0];
        x.le(0.5) => R1<2>, bool, [1, 1];
        x.gt(0.5) => R1<2>, bool, [0, 0];
        x.ge(0.5) => R1<2>, bool, [0, 1];
        x.masked_fill(&x.lt(0.0), 7.0) => R1<2>, f32, [7, 0.5];
        x.lt(0.0).select(x, 7.0) => R1<2>, f32, [-1.25, 7];
    }
    both! { x = Tensor::from(0.5f32);
        x.sqrt() => R0, f32, [0.7071];
        x.rsqrt() => R0, f32, [1.4142];
        x.recip() => R0, f32, [2];
        x.exp() => R0, f32, [1.6487];
        x.exp2() => R0, f32, [1.4142];
        x.expm1() => R0, f32, [0.6487];
        x.ln() => R0, f32, [-0.6931];
        x.log2() => R0, f32, [-1];
        x.ln_1p() => R0, f32, [0.4055];
        x.sin() => R0, f32, [0.4794];
        x.cos() => R0, f32, [0.8776];
        x.tan() => R0, f32, [0.5463];
        x.tanh() => R0, f32, [0.4621];
        x.erf() => R0, f32, [0.5205];
        x.sigmoid() => R0, f32, [0.6225];
        x.swish() => R0, f32, [0.3112];
        x.softplus() => R0, f32, [0.9741];
        x.gelu() => R0, f32, [0.3457];
        x.gelu_tanh() => R0, f32, [0.3457];
        x.inv_pow(4.0) => R0, f32, [0.5];
    }
}

#[test]
fn operators() {
    macro_rules! binary {
        ($($op:tt $assign:tt $left:tt $right:tt;)*) => {$(
            both! { x = Tensor::from([1.0f32, 3.0]);
                x $op 2.0 => R1<2>, f32, $left;
                x.clone() $op &Tensor::from(2.0f32) => R1<2>, f32, $left;
                { let mut y = x.clone(); y $assign x * 0.0 + 2.0; y } => R1<2>, f32, $left;
                2.0 $op x => R1<2>, f32, $right;
                2.0 $op x.cast::<f64>() => R1<2>, f64, $right;
                2.0 $op x.cast::<f16>() => R1<2>, f16, $right;
            }
        )*};
    }
    binary! { + += [3, 5] [3, 5]; - -= [-1, 1] [1, -1]; * *= [2, 6] [2, 6]; / /= [0.5, 1.5] [2, 0.6667]; % %= [1, 1] [0, 2]; }

    macro_rules! logical {
        ($($op:tt $assign:tt $expected:tt;)*) => {$(
            both! { x = Tensor::from([1.0f32, 2.0, 3.0]);
                x.le(2.0) $op x.ge(2.0) => R1<3>, bool, $expected;
                &x.le(2.0) $op &x.ge(2.0) => R1<3>, bool, $expected;
                { let mut y = x.le(2.0); y $assign x.ge(2.0); y } => R1<3>, bool, $expected;
            }
        )*};
    }
    logical! { & &= [0, 1, 0]; | |= [1, 1, 1]; ^ ^= [1, 0, 1]; }

    both! { x = Tensor::from([1.0f32, 3.0]);
        -x => R1<2>, f32, [-1, -3];
        -x.clone() => R1<2>, f32, [-1, -3];
        !x.gt(2.0) => R1<2>, bool, [1, 0];
        !&x.gt(2.0) => R1<2>, bool, [1, 0];
        bf16::ONE + x.cast::<bf16>() => R1<2>, bf16, [2, 4];
        f16::ONE + x.cast::<f16>() => R1<2>, f16, [2, 4];
        1.0 + x.cast::<bf16>() => R1<2>, bf16, [2, 4];
        7 / x.cast::<i8>() => R1<2>, i8, [7, 2];
        7 / x.cast::<u8>() => R1<2>, u8, [7, 2];
        7 / x.cast::<i32>() => R1<2>, i32, [7, 2];
        7 / x.cast::<i64>() => R1<2>, i64, [7, 2];
    }
}

#[test]
fn reductions() {
    macro_rules! forms {
        ($($one:ident $kept:ident $axes:ident $axes_kept:ident $all:ident $arguments:tt $E:ty, $rows:tt $whole:tt;)*) => {$(
            both! { x = wide();
                x.$one::<1> $arguments => R1<2>, $E, $rows;
                x.$kept::<-1> $arguments => (Const<2>, One), $E, $rows;
                x.$axes::<(Ax<1>,)> $arguments => R1<2>, $E, $rows;
                x.$axes_kept::<AllAxes> $arguments => (One, One), $E, $whole;
                x.$all $arguments => R0, $E, $whole;
            }
        )*};
    }
    forms! {
        sum sum_keepdim sum_axes sum_axes_keepdim sum_all () f32, [6, 15] [21];
        prod prod_keepdim prod_axes prod_axes_keepdim prod_all () f32, [6, 120] [720];
        max max_keepdim max_axes max_axes_keepdim max_all () f32, [3, 6] [6];
        min min_keepdim min_axes min_axes_keepdim min_all () f32, [1, 4] [1];
        argmax argmax_keepdim argmax_axes argmax_axes_keepdim argmax_all () i64, [2, 2] [5];
        argmin argmin_keepdim argmin_axes argmin_axes_keepdim argmin_all () i64, [0, 0] [0];
        mean mean_keepdim mean_axes mean_axes_keepdim mean_all () f32, [2, 5] [3.5];
        var var_keepdim var_axes var_axes_keepdim var_all (1) f32, [1, 1] [3.5];
        std std_keepdim std_axes std_axes_keepdim std_all (1) f32, [1, 1] [1.8708];
        norm norm_keepdim norm_axes norm_axes_keepdim norm_all () f32, [3.7417, 8.775] [9.5394];
        logsumexp logsumexp_keepdim logsumexp_axes logsumexp_axes_keepdim logsumexp_all () f32, [3.4076, 6.4076] [6.4562];
    }
    both! { x = wide();
        x.gt(4.5).any_axis::<1>() => R1<2>, bool, [0, 1];
        x.gt(4.5).any_keepdim::<1>() => (Const<2>, One), bool, [0, 1];
        x.gt(4.5).any_axes::<(Ax<0>, Ax<1>)>() => R0, bool, [1];
        x.gt(4.5).any_axes_keepdim::<AllAxes>() => (One, One), bool, [1];
        x.gt(2.5).all_axis::<1>() => R1<2>, bool, [0, 1];
        x.gt(2.5).all_keepdim::<1>() => (Const<2>, One), bool, [0, 1];
        x.gt(2.5).all_axes::<(Ax<0>, Ax<1>)>() => R0, bool, [0];
        x.gt(2.5).all_axes_keepdim::<AllAxes>() => (One, One), bool, [0];
        x.matmul(&x.t()) => R2<2, 2>, f32, [14, 32, 32, 77];
    }
    both! { x = Tensor::from([1.0f32, 3.0]);
        x.cumsum::<0>() => R1<2>, f32, [1, 4];
        x.softmax::<0>() => R1<2>, f32, [0.1192, 0.8808];
        x.log_softmax::<0>() => R1<2>, f32, [-2.1269, -0.1269];
        x.mean_norm::<0>() => R1<2>, f32, [-1, 1];
        x.std_norm::<0>(3.0) => R1<2>, f32, [0.5, 1.5];
        x.rms_norm::<0>(0.0) => R1<2>, f32, [0.4472, 1.3416];
        x.layer_norm::<0>(0.0) => R1<2>, f32, [-1, 1];
    }
}
