//! Layers that carry a state along a sequence.

#![expect(
    clippy::type_complexity,
    reason = "the signatures spell out their shapes"
)]

use crate::{Visitor, VisitorMut, field_name, prelude::*};

type Sequence<T, B, C, E> = Tensor<(T, B, C), E>;
/// One row for each layer and direction.
type State<B, H, E> = Tensor<(Any, B, H), E>;
type Steps<E> = Tensor<(Any, Any, Any), E>;
type Start<E> = Tensor<(Any, Any), E>;

/// The weights of one layer in one direction, with its gates one below the other.
#[derive(Clone, Debug)]
struct Gates<E: Float> {
    /// For the input, and for the state.
    weights: [Tensor<(Any, Any), E>; 2],
    biases: [Tensor<(Any,), E>; 2],
}

impl<E: Float> Gates<E> {
    /// The weights and the bias for the input or the state, with an axis for the gates.
    fn split<const GATES: usize>(
        &self,
        side: usize,
    ) -> (
        Tensor<(Const<GATES>, Any, Any), E>,
        Tensor<(Const<GATES>, Any), E>,
    ) {
        let (Dyn(rows), columns) = self.weights[side].shape();
        let hidden = Dyn(rows / GATES);
        let weights = self.weights[side].reshape_to((Const, hidden, columns));
        (weights, self.biases[side].reshape_to((Const, hidden)))
    }

    fn lstm(&self, x: &Steps<E>, [h0, c0]: [Start<E>; 2]) -> [Steps<E>; 2] {
        let (w, w_bias) = self.split::<4>(0);
        let (u, u_bias) = self.split::<4>(1);
        let bias = w_bias + u_bias;
        let (h, c) = tensor! {
            for t {
                last[t, b, k] = pad(h[t - 1, b, k], h0[b, k]);
                z[t, b, g, j] = x[t, b, i] * w[g, j, i] + last[t, b, k] * u[g, j, k] + bias[g, j];
                c[t, b, j] = sigmoid(z[t, b, 1, j]) * pad(c[t - 1, b, j], c0[b, j])
                    + sigmoid(z[t, b, 0, j]) * tanh(z[t, b, 2, j]);
                h[t, b, j] = sigmoid(z[t, b, 3, j]) * tanh(c[t, b, j]);
            }
            (h, c)
        };
        [h, c]
    }

    fn gru(&self, x: &Steps<E>, [h0]: [Start<E>; 1]) -> [Steps<E>; 1] {
        let (w, w_bias) = self.split::<3>(0);
        let (u, u_bias) = self.split::<3>(1);
        [tensor! {
            for t {
                last[t, b, k] = pad(h[t - 1, b, k], h0[b, k]);
                p[t, b, g, j] = x[t, b, i] * w[g, j, i] + w_bias[g, j];
                q[t, b, g, j] = last[t, b, k] * u[g, j, k] + u_bias[g, j];
                new[t, b, j] = tanh(p[t, b, 2, j] + sigmoid(p[t, b, 0, j] + q[t, b, 0, j]) * q[t, b, 2, j]);
                h[t, b, j] = new[t, b, j] + sigmoid(p[t, b, 1, j] + q[t, b, 1, j]) * (last[t, b, j] - new[t, b, j]);
            }
        }]
    }
}

#[derive(Clone, Debug)]
struct Layers<I: Dim, H: Dim, E: Float, O: Dim> {
    /// By layer, and then by direction.
    gates: Vec<Gates<E>>,
    directions: usize,
    inputs: I,
    hidden: H,
    outputs: O,
}

impl<I: Dim, H: Dim, E: Float, O: Dim> Layers<I, H, E, O> {
    #[track_caller]
    fn new(
        (inputs, hidden, outputs): (I, H, O),
        count: usize,
        directions: usize,
        gates: usize,
        rng: &mut Rng,
    ) -> Self {
        assert!(
            count > 0,
            "a recurrent network needs at least 1 layer, not 0"
        );
        let rows = Dyn(gates * hidden.size());
        let one = |number: usize| {
            let width = if number < directions {
                inputs.size()
            } else {
                outputs.size()
            };
            Gates {
                weights: [width, hidden.size()]
                    .map(|width| by_fan_in((rows, Dyn(width)), hidden.size(), rng)),
                biases: [(); 2].map(|()| by_fan_in((rows,), hidden.size(), rng)),
            }
        };
        let gates = (0..count * directions).map(one).collect();
        Self {
            gates,
            directions,
            inputs,
            hidden,
            outputs,
        }
    }

    /// PyTorch's names for the tensors of the input and of the state, such as `weight_ih_l0_reverse`.
    fn names(module: &str, kind: &str, number: usize, directions: usize) -> [String; 2] {
        let layer = number / directions;
        let direction = ["", "_reverse"][number % directions];
        ["ih", "hh"].map(|side| field_name(module, &format!("{kind}_{side}_l{layer}{direction}")))
    }

    /// `run` takes one layer in one direction from its first states through all steps.
    #[track_caller]
    fn forward<T: Dim, B: Dim, const N: usize>(
        &self,
        x: &Sequence<T, B, I, E>,
        states: Option<[&State<B, H, E>; N]>,
        run: impl Fn(&Gates<E>, &Steps<E>, [Start<E>; N]) -> [Steps<E>; N],
    ) -> (Sequence<T, B, O, E>, [State<B, H, E>; N]) {
        let (time, batch, width) = x.shape();
        assert!(
            time.size() > 0 && width.size() == self.inputs.size(),
            "the layer takes one step or more of width {}, but its input has shape {:?}",
            self.inputs.size(),
            x.sizes()
        );
        let shape = (Dyn(self.gates.len()), batch, self.hidden);
        let zeros = || Tensor::<R0, E>::zeros().to(&x.device());
        for state in states.iter().flatten() {
            assert!(
                state.sizes() == shape.sizes(),
                "the layer takes states of shape {:?}, but one has shape {:?}",
                shape.sizes(),
                state.sizes()
            );
        }
        let row: (Any, Any) = (Dyn(batch.size()), Dyn(self.hidden.size()));
        let start = |number: usize| match states {
            Some(states) => states.map(|state| state.at::<0>(number).reshape_to(row)),
            None => [(); N].map(|()| zeros().broadcast_to(row)),
        };

        let mut steps: Steps<E> = x.reshape_to(x.sizes().map(Dyn).into());
        let mut ends = [const { Vec::new() }; N];
        for (layer, both) in self.gates.chunks(self.directions).enumerate() {
            let mut outputs = Vec::new();
            for (direction, gates) in both.iter().enumerate() {
                let oriented = |x: &Steps<E>| {
                    if direction == 0 {
                        x.clone()
                    } else {
                        x.flip::<0>()
                    }
                };
                let all = run(
                    gates,
                    &oriented(&steps),
                    start(layer * self.directions + direction),
                );
                for (ends, state) in ends.iter_mut().zip(&all) {
                    ends.push(state.narrow::<0>(time.size() - 1, 1));
                }
                outputs.push(oriented(&all[0]));
            }
            steps = match &outputs[..] {
                [only] => only.clone(),
                both => both.concat_as::<2, Any>(),
            };
        }
        let ends = ends.map(|ends| ends.concat_as::<0, Any>().reshape_to(shape));
        (steps.reshape_to((time, batch, self.outputs)), ends)
    }
}

impl<I: Dim, H: Dim, E: Float, O: Dim> Module for Layers<I, H, E, O> {
    fn visit(&self, name: &str, visitor: &mut impl Visitor) {
        for (number, gates) in self.gates.iter().enumerate() {
            let names = |kind| Self::names(name, kind, number, self.directions);
            for (name, weight) in names("weight").iter().zip(&gates.weights) {
                visitor.parameter(name, weight);
            }
            for (name, bias) in names("bias").iter().zip(&gates.biases) {
                visitor.parameter(name, bias);
            }
        }
    }

    fn visit_mut(&mut self, name: &str, visitor: &mut impl VisitorMut) {
        for (number, gates) in self.gates.iter_mut().enumerate() {
            let names = |kind| Self::names(name, kind, number, self.directions);
            for (name, weight) in names("weight").iter().zip(&mut gates.weights) {
                visitor.parameter(name, weight);
            }
            for (name, bias) in names("bias").iter().zip(&mut gates.biases) {
                visitor.parameter(name, bias);
            }
        }
    }
}

macro_rules! networks {
    ($($(#[$doc:meta])* $Name:ident $gates:literal;)*) => {$(
        $(#[$doc])*
        ///
        /// It takes `I` features and has states of width `H`. Its output has the width `O`, which is `H` unless it runs in both
        /// directions. As in PyTorch, time is the first axis; `x.transpose::<0, 1>()` gets a batch there without a copy.
        #[derive(Clone, Debug, Module)]
        #[module(nn = crate)]
        pub struct $Name<I: Dim, H: Dim, E: Float = f32, O: Dim = H> {
            #[module(rename = "")]
            layers: Layers<I, H, E, O>,
        }

        impl<I: Dim, H: Dim, E: Float> $Name<I, H, E> {
            /// One layer, with weights and biases drawn evenly from `±1 / sqrt(hidden)`.
            pub fn new(inputs: I, hidden: H, rng: &mut Rng) -> Self {
                Self::stacked(inputs, hidden, 1, rng)
            }

            /// Several layers, each of which reads the output of the one before.
            ///
            /// # Panics
            /// If there are none.
            #[track_caller]
            pub fn stacked(inputs: I, hidden: H, layers: usize, rng: &mut Rng) -> Self {
                Self { layers: Layers::new((inputs, hidden, hidden), layers, 1, $gates, rng) }
            }
        }

        impl<I: Dim, H: Dim, E: Float, O: Dim> $Name<I, H, E, O> {
            /// Layers that run in both directions, and join the two outputs.
            ///
            /// # Panics
            /// If there are none, or `O` is a `Const` other than twice `hidden`.
            #[track_caller]
            pub fn bidirectional(inputs: I, hidden: H, layers: usize, rng: &mut Rng) -> Self {
                let width = 2 * hidden.size();
                let Some(outputs) = O::from_size(width) else {
                    panic!("the output of both directions has width {width}, not {}", O::SIZE.unwrap_or(0));
                };
                Self { layers: Layers::new((inputs, hidden, outputs), layers, 2, $gates, rng) }
            }
        }
    )*};
}

networks! {
    /// A long short-term memory.
    Lstm 4;
    /// A gated recurrent unit.
    Gru 3;
}

/// The hidden states and the cell states.
type LstmState<B, H, E> = (State<B, H, E>, State<B, H, E>);

impl<I: Dim, H: Dim, E: Float, O: Dim> Lstm<I, H, E, O> {
    /// The output of each step, and the hidden and cell states after the last. Those have a row for each layer and
    /// direction, and start as `state` or else as zeros.
    ///
    /// # Panics
    /// If there is no step, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<T: Dim, B: Dim>(
        &self,
        x: &Sequence<T, B, I, E>,
        state: Option<&LstmState<B, H, E>>,
    ) -> (Sequence<T, B, O, E>, LstmState<B, H, E>) {
        let (output, states) = self
            .layers
            .forward(x, state.map(|(h, c)| [h, c]), Gates::lstm);
        (output, states.into())
    }
}

impl<I: Dim, H: Dim, E: Float, O: Dim> Gru<I, H, E, O> {
    /// The output of each step, and the state after the last. That has a row for each layer and direction, and starts as
    /// `state` or else as zeros.
    ///
    /// # Panics
    /// If there is no step, or `Dyn` sizes differ.
    #[track_caller]
    pub fn forward<T: Dim, B: Dim>(
        &self,
        x: &Sequence<T, B, I, E>,
        state: Option<&State<B, H, E>>,
    ) -> (Sequence<T, B, O, E>, State<B, H, E>) {
        let (output, [state]) = self.layers.forward(x, state.map(|h| [h]), Gates::gru);
        (output, state)
    }
}
