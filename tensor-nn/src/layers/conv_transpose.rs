//! Transposed convolutions, with the channels on axis 1.

use super::{conv::require_groups, window::named_dim};
use crate::{Window, prelude::*};

/// Spreads each pixel over a window, from `I` to `O` channels. It is the gradient of a [`Conv2d`](crate::Conv2d)
/// with the same window, so a stride enlarges the image.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct ConvTranspose2d<I: Dim, O: Dim, E: Float = f32> {
    /// Inputs, by the outputs of one group, by the window.
    pub weight: Tensor<(I, Any, Any, Any), E>,
    /// Added to each output channel.
    pub bias: Option<Tensor<(O,), E>>,
    #[module(skip)]
    spread: Spread<O, 2>,
}

/// [`ConvTranspose2d`] for sequences.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct ConvTranspose1d<I: Dim, O: Dim, E: Float = f32> {
    /// Inputs, by the outputs of one group, by the window.
    pub weight: Tensor<(I, Any, Any), E>,
    /// Added to each output channel.
    pub bias: Option<Tensor<(O,), E>>,
    #[module(skip)]
    spread: Spread<O, 1>,
}

#[derive(Clone, Copy, Debug)]
struct Spread<O, const N: usize> {
    window: Window<N>,
    output_padding: [usize; N],
    groups: usize,
    outputs: O,
}

impl<O, const N: usize> Spread<O, N> {
    /// What an axis of this size becomes, once the padding is cut off both ends.
    #[track_caller]
    fn enlarged<D: Dim>(&self, axis: usize, size: usize) -> D {
        let window = &self.window;
        let reach = (window.size[axis] - 1) * window.dilation[axis] + 1;
        let whole =
            size.saturating_sub(1) * window.stride[axis] + reach + self.output_padding[axis];
        let padding = window.padding[axis];
        assert!(
            size > 0 && whole > 2 * padding,
            "a transposed convolution with padding {padding} leaves nothing of an axis of {size}"
        );
        named_dim("this transposed convolution", size, whole - 2 * padding)
    }
}

/// What the two layers share.
macro_rules! constructors {
    ($N:literal) => {
        /// Weights and biases drawn evenly from `±1 / sqrt(n)`, where each input reaches `n` outputs.
        pub fn new(inputs: I, outputs: O, window: Window<$N>, rng: &mut Rng) -> Self {
            Self::grouped(inputs, outputs, window, 1, rng)
        }

        /// The layer with channels in groups, each of which reaches only its own outputs.
        ///
        /// # Panics
        /// If the groups do not divide both numbers of channels.
        #[track_caller]
        pub fn grouped(
            inputs: I,
            outputs: O,
            window: Window<$N>,
            groups: usize,
            rng: &mut Rng,
        ) -> Self {
            require_groups(groups, [inputs.size(), outputs.size()]);
            let sizes = [&[inputs.size(), outputs.size() / groups], &window.size[..]].concat();
            let shape = Shape::from_sizes(&sizes).expect("the weight has these axes");
            let reached = sizes[1..].iter().product();
            Self {
                weight: by_fan_in(shape, reached, rng),
                bias: Some(by_fan_in((outputs,), reached, rng)),
                spread: Spread {
                    window,
                    output_padding: [0; $N],
                    groups,
                    outputs,
                },
            }
        }

        /// Adds positions at the end of each axis, to choose among the sizes that a strided convolution turns into
        /// the same one.
        ///
        /// # Panics
        /// If that is as large as both the stride and the dilation.
        #[track_caller]
        #[must_use]
        pub fn output_padding(mut self, added: [usize; $N]) -> Self {
            let Window {
                stride, dilation, ..
            } = self.spread.window;
            assert!(
                (0..$N).all(|axis| added[axis] < stride[axis].max(dilation[axis])),
                "the output padding {added:?} must be less than the stride {stride:?} or the dilation {dilation:?}"
            );
            self.spread.output_padding = added;
            self
        }

        /// The layer without its bias.
        #[must_use]
        pub fn without_bias(self) -> Self {
            Self { bias: None, ..self }
        }
    };
}

impl<I: Dim, O: Dim, E: Float> ConvTranspose2d<I, O, E> {
    constructors!(2);

    /// The caller names the new height and width through the type of the result. An axis of `n` becomes
    /// `(n - 1) * stride + (size - 1) * dilation + 1 - 2 * padding + output_padding`.
    ///
    /// # Panics
    /// If those are `Const`s of other sizes, the padding leaves nothing, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward_as<B: Dim, H: Dim, W: Dim>(
        &self,
        x: &Tensor<(B, I, impl Dim, impl Dim), E>,
    ) -> Tensor<(B, O, H, W), E> {
        let Spread {
            window,
            groups,
            outputs,
            ..
        } = self.spread;
        let height: H = self.spread.enlarged(0, x.sizes()[2]);
        let width: W = self.spread.enlarged(1, x.sizes()[3]);
        let Window {
            stride: [si, sj],
            padding: [pi, pj],
            dilation: [di, dj],
            ..
        } = window;
        let each = self.weight.sizes()[0] / groups;
        // One matrix product gives what each pixel adds to each position of its window. Then each output gathers
        // its shares, which unlike a scatter adds them in a fixed order.
        let shares = tensor! {
            shares[b, (g, o) < outputs, p, q, i, j] = x[b, (g, c), i, j] * self.weight[(g, c), o, p, q]
                where g < groups, c < each
        };
        let y = tensor! {
            y[b, o, i < height, j < width] = sum[p, q](
                if (index(i) + pi - di * index(p)) % si == 0 && (index(j) + pj - dj * index(q)) % sj == 0 {
                    pad(shares[b, o, p, q, (i + {pi} - {di} * p) / {si}, (j + {pj} - {dj} * q) / {sj}], 0.0)
                } else {
                    0.0
                }
            )
        };
        match &self.bias {
            Some(bias) => tensor!(shifted[b, o, i, j] = y[b, o, i, j] + bias[o]),
            None => y,
        }
    }
}

impl<I: Dim, O: Dim, E: Float> ConvTranspose1d<I, O, E> {
    constructors!(1);

    /// The caller names the new length through the type of the result.
    ///
    /// # Panics
    /// As [`ConvTranspose2d::forward_as`] does.
    #[track_caller]
    pub fn forward_as<B: Dim, L: Dim>(
        &self,
        x: &Tensor<(B, I, impl Dim), E>,
    ) -> Tensor<(B, O, L), E> {
        let (inputs, each, size) = self.weight.shape();
        let lifted = ConvTranspose2d {
            weight: self.weight.reshape_to((inputs, each, Dyn(1), size)),
            bias: self.bias.clone(),
            spread: Spread {
                window: self.spread.window.lifted(),
                output_padding: [0, self.spread.output_padding[0]],
                groups: self.spread.groups,
                outputs: self.spread.outputs,
            },
        };
        let y = lifted.forward_as::<B, One, L>(&x.unsqueeze::<2>());
        y.squeeze::<2>()
    }
}
