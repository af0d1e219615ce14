//! Attention.

use crate::{Linear, prelude::*};

/// Multi-head attention of width `C`, on tensors of batch, position and width.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct MultiheadAttention<C: Dim, E: Float = f32> {
    /// The projections of queries, keys and values, one below the other.
    pub in_proj_weight: Tensor<(Any, C), E>,
    /// Their biases.
    pub in_proj_bias: Tensor<(Any,), E>,
    /// Mixes the heads.
    pub out_proj: Linear<C, C, E>,
    #[module(skip)]
    heads: usize,
}

type Sequence<B, T, C, E> = Tensor<(B, T, C), E>;

impl<C: Dim, E: Float> MultiheadAttention<C, E> {
    /// The layer with Xavier's initialisation of the projections, and biases of zero.
    ///
    /// # Panics
    /// If the heads do not divide the width.
    #[track_caller]
    pub fn new(width: C, heads: usize, rng: &mut Rng) -> Self {
        assert!(
            width.size().checked_rem(heads) == Some(0),
            "{heads} heads do not divide a width of {}",
            width.size()
        );
        let rows = Dyn(3 * width.size());
        let in_proj_weight = uniform(
            (rows, width),
            (6.0 / (4 * width.size().max(1)) as f64).sqrt(),
            rng,
        );
        let out_proj = Linear {
            bias: Some(Tensor::zeros_of((width,)).requires_grad()),
            ..Linear::new(width, width, rng)
        };
        Self {
            in_proj_weight,
            in_proj_bias: Tensor::zeros_of((rows,)).requires_grad(),
            out_proj,
            heads,
        }
    }

    /// Each position attends to all positions of its own sequence.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<B: Dim, T: Dim>(&self, x: &Sequence<B, T, C, E>) -> Sequence<B, T, C, E> {
        self.attend(x, x, x, None)
    }

    /// Each position attends to itself and those before it.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn forward_causal<B: Dim, T: Dim>(&self, x: &Sequence<B, T, C, E>) -> Sequence<B, T, C, E> {
        let ([q, k, v], width) = (
            [self.project(x, 0), self.project(x, 1), self.project(x, 2)],
            x.shape().2,
        );
        let scale = scale(&q);
        self.out_proj.forward(&tensor! {
            s[b, h, t, u] = if u <= t { q[b, t, h, d] * k[b, u, h, d] * scale } else { f32::NEG_INFINITY };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            mixed[b, t, (h, d) < width] = p[b, h, t, u] * v[b, u, h, d]
        })
    }

    /// Each query attends to the keys that `allowed` is true for, or to all. One with no key gives zeros.
    ///
    /// # Panics
    /// If `Dyn` sizes differ.
    #[track_caller]
    pub fn attend<B: Dim, T: Dim, U: Dim>(
        &self,
        queries: &Sequence<B, T, C, E>,
        keys: &Sequence<B, U, C, E>,
        values: &Sequence<B, U, C, E>,
        allowed: Option<&Tensor<(B, T, U), bool>>,
    ) -> Sequence<B, T, C, E> {
        let (q, k, v) = (
            self.project(queries, 0),
            self.project(keys, 1),
            self.project(values, 2),
        );
        let (width, scale) = (queries.shape().2, scale(&q));
        // All three statements are in one call, so that the scores are never stored whole.
        let Some(allowed) = allowed else {
            let y = self.out_proj.forward(&tensor! {
                s[b, h, t, u] = q[b, t, h, d] * k[b, u, h, d] * scale;
                p[b, h, t, u] = softmax[u](s[b, h, t, u]);
                mixed[b, t, (h, d) < width] = p[b, h, t, u] * v[b, u, h, d]
            });
            return if keys.sizes()[1] == 0 { y * 0.0 } else { y };
        };
        // A softmax of nothing but minus infinity is NaN, which would reach the gradient of every weight.
        let (has_key, hidden) = tensor! {
            has_key[b, t] = any[u](allowed[b, t, u]);
            hidden[b, t] = (if has_key[b, t] { f32::NEG_INFINITY } else { 0.0 }) as E;
            (has_key, hidden)
        };
        let y = self.out_proj.forward(&tensor! {
            s[b, h, t, u] = if allowed[b, t, u] { q[b, t, h, d] * k[b, u, h, d] * scale } else { hidden[b, t] };
            p[b, h, t, u] = softmax[u](s[b, h, t, u]);
            mixed[b, t, (h, d) < width] = p[b, h, t, u] * v[b, u, h, d]
        });
        tensor!(kept[b, t, c] = if has_key[b, t] { y[b, t, c] } else { 0.0 })
    }

    #[track_caller]
    fn project<B: Dim, T: Dim>(
        &self,
        x: &Sequence<B, T, C, E>,
        part: usize,
    ) -> Tensor<(B, T, Any, Any), E> {
        let ((batch, len, width), heads) = (x.shape(), self.heads);
        let first = part * width.size();
        let y = tensor!(y[b, t, o < width] = x[b, t, c] * self.in_proj_weight[{first} + o, c] + self.in_proj_bias[{first} + o]);
        y.reshape_to((batch, len, Dyn(heads), Dyn(width.size() / heads)))
    }
}

fn scale<B: Dim, T: Dim, E: Float>(queries: &Tensor<(B, T, Any, Any), E>) -> f64 {
    (queries.sizes()[3] as f64).sqrt().recip()
}
