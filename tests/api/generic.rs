//! Generic code needs no where-clauses.

use crate::support::*;
use indicial::prelude::*;

struct Linear<const I: usize, const O: usize> {
    w: Tensor<R2<I, O>>,
}

impl<const I: usize, const O: usize> Linear<I, O> {
    fn batch<B: Dim>(&self, x: &Tensor<(B, Const<I>)>) -> Tensor<(B, Const<O>)> {
        tensor!(y[b, o] = x[b, i] * self.w[i, o])
    }

    fn any<S: Last<End = Const<I>>>(&self, x: &Tensor<S>) -> Tensor<WithLast<S, Const<O>>> {
        tensor!(y[.., o] = x[.., i] * self.w[i, o])
    }
}

#[test]
fn generic_dims_and_ranks() {
    fn residual<S: Last<End = Const<2>>>(
        up: &Linear<2, 3>,
        down: &Linear<3, 2>,
        x: &Tensor<S>,
    ) -> Tensor<S> {
        let back = down.any(&up.any(x));
        tensor!(y[..] = back[..] + x[..])
    }
    fn gram<S: Last2>(x: &Tensor<S>) -> Tensor<<S::Batch as Lead2>::Push2<S::Rows, S::Rows>> {
        tensor!(y[.., a, b] = x[.., a, c] * x[.., b, c])
    }
    let (up, down) = (Linear { w: Tensor::ones() }, Linear { w: Tensor::ones() });
    let x = counting::<R2<2, 2>>();
    assert_eq!(up.batch(&x).to_vec(), [1.0, 1.0, 1.0, 5.0, 5.0, 5.0]);
    assert_eq!(residual(&up, &down, &x).to_vec(), [3.0, 4.0, 17.0, 18.0]);
    assert_eq!(
        residual(&up, &down, &Tensor::from([1.0, 2.0])).to_vec(),
        [10.0, 11.0]
    );
    assert_eq!(gram(&x).to_vec(), [1.0, 3.0, 3.0, 13.0]);
}

#[test]
fn generic_groups_and_offsets() {
    fn swap_heads<T: Dim, const H: usize, const D: usize, const C: usize>(
        x: &Tensor<(T, Const<C>)>,
    ) -> Tensor<(T, Const<C>)> {
        tensor!(y[t, (d, h) < C] = x[t, (h, d)] where h < H, d < D)
    }
    fn differences<N: Dim, M: Dim>(x: &Tensor<(N,)>, count: M) -> Tensor<(M,)> {
        tensor!(y[i < count] = x[i + 1] - x[i + 0])
    }
    assert_eq!(
        swap_heads::<_, 2, 3, 6>(&counting::<R2<1, 6>>()).to_vec(),
        [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]
    );
    assert_eq!(
        differences(&Tensor::from([1.0, 4.0, 9.0]), Const::<2>).to_vec(),
        [3.0, 5.0]
    );
    assert_eq!(
        differences(&Tensor::from([1.0, 4.0, 9.0]), Dyn::<'m'>(1)).to_vec(),
        [3.0]
    );
}

#[test]
fn generic_element_types_share_one_call_site() {
    fn ramp<S: Last, E: Float>(x: &Tensor<S, E>, slope: E) -> Tensor<S, E> {
        tensor!(y[.., c] = x[.., c] * 0.5 + index(c) as E * slope)
    }
    assert_eq!(ramp(&Tensor::from([2.0f32, 4.0]), 3.0).to_vec(), [1.0, 5.0]);
    assert_eq!(
        ramp(&Tensor::from([[0.2f64, 0.4]]), 0.1).to_vec(),
        [0.1, 0.2 + 0.1]
    );
    assert_eq!(
        ramp(&Tensor::from([bf16::ONE; 2]), bf16::ONE).to_vec(),
        [0.5, 1.5].map(bf16::from_f32)
    );
}

#[test]
fn shapes_are_inferred_through_the_macro() {
    let (x, w) = (counting::<R2<2, 3>>(), Tensor::ones());
    let y: Tensor<R2<2, 1>> = tensor!(y[b, o] = x[b, i] * w[i, o]);
    assert_eq!((w.sizes(), y.to_vec()), ([3, 1], vec![3.0, 12.0]));
    let literals = Tensor::from([1.0, 2.0]);
    assert_eq!(tensor!(y[i] = exp2(literals[i]) * 0.5).to_vec(), [1.0, 2.0]);
}
