//! Each form, reducer and function of `tensor!`.

use super::support::*;
use indicial::{ErrorKind, prelude::*};

#[test]
fn subscripts() {
    let x = wide();
    let v = Tensor::from([1.0f32, 2.0, 3.0, 4.0]);
    let ids = Tensor::from([1i64, 0]);
    let n = 2usize;
    const N: usize = 2;
    table! {
        tensor!(y[i, j] = x[i, k] * x[j, k]) => Tensor<R2<2, 2>>, [14, 32, 32, 77];
        tensor!(y[..] = x[.., 2] + x[.., {n - 2}]) => Tensor<R1<2>>, [4, 10];
        tensor!(y[i] = x[ids[i], 0]) => Tensor<R1<2>>, [4, 1];
        tensor!(y[i] = v[i + p] * x[0, p]) => Tensor<R1<2>>, [14, 20];
        tensor!(y[i < N] = v[2 * i + 1]) => Tensor<R1<2>>, [2, 4];
        tensor!(y[i] = v[(i + 1) / 2] + v[i % {n}] where i < n) => Tensor<(Any,)>, [2, 4];
        tensor!(y[d, h < 2] = v[(h, d)]) => Tensor<R2<2, 2>>, [1, 3, 2, 4];
        tensor!(y[(j, i) < 6] = x[i, j]) => Tensor<R1<6>>, [1, 4, 2, 5, 3, 6];
        tensor!(y[i] = v[i] - pad(v[i - 1], 9.0)) => Tensor<R1<4>>, [-8, 1, 1, 1];
        tensor!(y[i] = if i > 0 && !(i == 2) || v[i] < 0.0 { {v.square()}[i] as i64 } else { -index(i) })
            => Tensor<R1<4>, i64>, [0, 4, -2, 16];
    }
    assert_eq!(try_tensor!(y[i] = ids[ids[i] + 1]).unwrap_err().kind(), ErrorKind::OutOfRange);
}

#[test]
fn statements() {
    let x = wide();
    let mut v = Tensor::from([1.0f32, 2.0]);
    let (twice, total) = tensor! {
        mut v[i] = x[i, 2];
        mut v[i] += x[i, 0];
        mut v[i] -= 2;
        mut v[i] *= 3;
        mut v[i] /= 2;
        twice[i] = v[i] * 2 % 100;
        total[] = sum[i](twice[i]);
        (twice, total)
    };
    assert_eq!((v.to_vec(), twice.to_vec(), total.item()), (vec![3.0, 12.0], vec![6.0, 24.0], 30.0));
}

#[test]
fn reducers() {
    let v = Tensor::from([1.0f32, 3.0]);
    table! {
        tensor!(y[] = sum[k](v[k]) + mean[k](v[k]) + prod[k](v[k])) => Tensor<R0>, [9];
        tensor!(y[] = max[k](v[k]) - min[k](v[k]) + logsumexp[k](v[k])) => Tensor<R0>, [5.1269];
        tensor!(y[] = argmax[k](v[k]) - argmin[k](v[k])) => Tensor<R0, i64>, [1];
        tensor!(y[] = any[k](v[k] >= 2.0) != all[k](v[k] <= 2.0)) => Tensor<R0, bool>, [1];
        tensor!(y[k] = softmax[k](v[k]) + log_softmax[k](v[k]) + cumsum[k](v[k])) => Tensor<R1<2>>, [-1.0077, 4.7539];
    }
}

#[test]
fn functions() {
    let x = Tensor::from(0.5f32);
    table! {
        tensor!(y[] = abs(x[]) + sign(x[]) + square(x[]) + floor(x[]) + ceil(x[]) + round(x[])) => Tensor<R0>, [2.75];
        tensor!(y[] = relu(x[]) + detach(x[]) + pow(x[], 2) + leaky_relu(-x[], 0.1)) => Tensor<R0>, [1.2];
        tensor!(y[] = minimum(x[], 0) + maximum(x[], 1) + clamp(x[], 2, 3)) => Tensor<R0>, [3];
        tensor!(y[] = sqrt(x[]) + rsqrt(x[]) + recip(x[]) + exp(x[]) + exp2(x[]) + expm1(x[])) => Tensor<R0>, [7.833];
        tensor!(y[] = ln(x[]) + log2(x[]) + ln_1p(x[]) + sin(x[]) + cos(x[]) + tan(x[])) => Tensor<R0>, [0.6156];
        tensor!(y[] = tanh(x[]) + erf(x[]) + sigmoid(x[]) + swish(x[])) => Tensor<R0>, [1.9163];
        tensor!(y[] = softplus(x[]) + gelu(x[]) + gelu_tanh(x[])) => Tensor<R0>, [1.6655];
        tensor!(y[] = is_nan(x[])) => Tensor<R0, bool>, [0];
    }
}
