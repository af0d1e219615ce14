//! Convolutions, with the channels on axis 1.

use crate::{Window, prelude::*};
use std::marker::PhantomData;

/// A convolution over images, from `I` to `O` channels.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct Conv2d<I: Dim, O: Dim, E: Float = f32> {
    /// Outputs, by the inputs of one group, by the window.
    pub weight: Tensor<(O, Any, Any, Any), E>,
    /// Added to each output channel.
    pub bias: Option<Tensor<(O,), E>>,
    #[module(skip)]
    geometry: Geometry<I, 2>,
}

/// A convolution over sequences, from `I` to `O` channels.
#[derive(Clone, Debug, Module)]
#[module(nn = crate)]
pub struct Conv1d<I: Dim, O: Dim, E: Float = f32> {
    /// Outputs, by the inputs of one group, by the window.
    pub weight: Tensor<(O, Any, Any), E>,
    /// Added to each output channel.
    pub bias: Option<Tensor<(O,), E>>,
    #[module(skip)]
    geometry: Geometry<I, 1>,
}

#[derive(Clone, Copy, Debug)]
struct Geometry<I, const N: usize> {
    window: Window<N>,
    groups: usize,
    inputs: PhantomData<I>,
}

#[track_caller]
pub(super) fn require_groups(groups: usize, channels: [usize; 2]) {
    let divides = channels
        .iter()
        .all(|count| count.checked_rem(groups) == Some(0));
    assert!(
        divides,
        "{groups} groups do not divide the channels {channels:?}"
    );
}

/// What the two layers share. `$kernel` is the shape of the weight.
macro_rules! constructors {
    ($N:literal, |$outputs:ident, $each:ident, $size:ident| $kernel:expr) => {
        /// Weights and biases drawn evenly from `±1 / sqrt(n)`, where each output sums over `n` inputs.
        pub fn new(inputs: I, outputs: O, window: Window<$N>, rng: &mut Rng) -> Self {
            Self::grouped(inputs, outputs, window, 1, rng)
        }

        /// A convolution whose channels form groups, each of which sees only its own inputs.
        ///
        /// # Panics
        /// If the groups do not divide both numbers of channels.
        #[track_caller]
        pub fn grouped(
            inputs: I,
            $outputs: O,
            window: Window<$N>,
            groups: usize,
            rng: &mut Rng,
        ) -> Self {
            require_groups(groups, [inputs.size(), $outputs.size()]);
            let ($each, $size) = (Dyn(inputs.size() / groups), window.size.map(Dyn));
            let fan_in = $each.0 * window.size.iter().product::<usize>();
            let (weight, bias) = (
                by_fan_in($kernel, fan_in, rng),
                Some(by_fan_in(($outputs,), fan_in, rng)),
            );
            Self {
                weight,
                bias,
                geometry: Geometry {
                    window,
                    groups,
                    inputs: PhantomData,
                },
            }
        }

        /// The layer without its bias.
        #[must_use]
        pub fn without_bias(self) -> Self {
            Self { bias: None, ..self }
        }
    };
}

impl<I: Dim, O: Dim, E: Float> Conv2d<I, O, E> {
    constructors!(2, |outputs, each, size| (outputs, each, size[0], size[1]));

    /// For a window whose padding keeps the height and width.
    ///
    /// # Panics
    /// If it does not, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<B: Dim, H: Dim, W: Dim>(
        &self,
        x: &Tensor<(B, I, H, W), E>,
    ) -> Tensor<(B, O, H, W), E> {
        self.geometry
            .window
            .require_same_size([x.sizes()[2], x.sizes()[3]]);
        self.forward_as(x)
    }

    /// For any window. The caller names the new height and width through the type of the result.
    ///
    /// # Panics
    /// If those are `Const`s of other sizes, the window does not fit, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward_as<B: Dim, H: Dim, W: Dim>(
        &self,
        x: &Tensor<(B, I, impl Dim, impl Dim), E>,
    ) -> Tensor<(B, O, H, W), E> {
        let Geometry { window, groups, .. } = self.geometry;
        let (height, width): (H, W) =
            (window.count(0, x.sizes()[2]), window.count(1, x.sizes()[3]));
        let (
            Window {
                stride: [si, sj],
                padding: [pi, pj],
                dilation: [di, dj],
                ..
            },
            w,
        ) = (window, &self.weight);
        let (outputs, inputs, ..) = w.shape();
        let each = outputs.size() / groups;
        // With nothing to add, the product goes straight to the result.
        match &self.bias {
            Some(bias) => tensor! {
                y[b, (g, o) < outputs, i < height, j < width] =
                    pad(x[b, (g, c), {si} * i + {di} * p - {pi}, {sj} * j + {dj} * q - {pj}], 0.0) * w[(g, o), c, p, q]
                        + bias[(g, o)]
                    where g < groups, o < each, c < inputs
            },
            None => tensor! {
                y[b, (g, o) < outputs, i < height, j < width] =
                    pad(x[b, (g, c), {si} * i + {di} * p - {pi}, {sj} * j + {dj} * q - {pj}], 0.0) * w[(g, o), c, p, q]
                    where g < groups, o < each, c < inputs
            },
        }
    }
}

impl<I: Dim, O: Dim, E: Float> Conv1d<I, O, E> {
    constructors!(1, |outputs, each, size| (outputs, each, size[0]));

    /// For a window whose padding keeps the length.
    ///
    /// # Panics
    /// If it does not, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<B: Dim, L: Dim>(&self, x: &Tensor<(B, I, L), E>) -> Tensor<(B, O, L), E> {
        self.geometry.window.require_same_size([x.sizes()[2]]);
        self.forward_as(x)
    }

    /// For any window. The caller names the new length through the type of the result.
    ///
    /// # Panics
    /// If that is a `Const` of another size, the window does not fit, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward_as<B: Dim, L: Dim>(
        &self,
        x: &Tensor<(B, I, impl Dim), E>,
    ) -> Tensor<(B, O, L), E> {
        let (
            Geometry {
                window,
                groups,
                inputs,
            },
            (outputs, each, size),
        ) = (self.geometry, self.weight.shape());
        let (weight, bias) = (
            self.weight.reshape_to((outputs, each, Dyn(1), size)),
            self.bias.clone(),
        );
        let lifted = Conv2d {
            weight,
            bias,
            geometry: Geometry {
                window: window.lifted(),
                groups,
                inputs,
            },
        };
        lifted
            .forward_as::<B, One, L>(&x.unsqueeze::<2>())
            .squeeze::<2>()
    }
}
