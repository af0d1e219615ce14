//! Circuits on three qubits. A state has one axis for each qubit, so applying a gate is a contraction.

use indicial::{Complex, prelude::*};
use std::f64::consts::{FRAC_1_SQRT_2, PI};

type State = Tensor<R3<2, 2, 2>, Complex<f64>>;

/// The state that is surely this number, whose highest bit is the first qubit.
fn basis(number: usize) -> State {
    Tensor::<R3<2, 2, 2>, bool>::from_fn(|[a, b, c]| 4 * a + 2 * b + c == number).cast()
}

fn hadamard() -> Tensor<R2<2, 2>, Complex<f64>> {
    (Tensor::from([[1.0, 1.0], [1.0, -1.0]]) * FRAC_1_SQRT_2).cast()
}

/// A Hadamard gate and two controlled NOTs entangle the qubits.
fn entangle(state: &State) -> State {
    let h = hadamard();
    tensor! {
        mixed[a, b, c] = h[a, x] * state[x, b, c];
        flip[control < 2, target < 2] = index(control) ^ index(target);
        s[a, b, c] = mixed[a, flip[a, b], flip[b, c]]
    }
}

/// The quantum Fourier transform: Hadamard gates and controlled phases, and then the qubits in reverse.
fn fourier(state: &State) -> State {
    let h = hadamard();
    let turn = Tensor::from([[0.0, 0.0], [0.0, PI / 2.0]]);
    let s = tensor!(s[a, b, c] = sum[x](h[a, x] * state[x, b, c]) * exp(1i * turn[a, b] + 0.5i * turn[a, c]));
    let s = tensor!(s[a, b, c] = sum[x](h[b, x] * s[a, x, c]) * exp(1i * turn[b, c]));
    tensor!(s[c, b, a] = h[c, x] * s[a, b, x])
}

fn probabilities(state: &State) -> Vec<f64> {
    state.abs().square().to_vec()
}

fn main() {
    println!("entangled, the outcomes 000 to 111 have the probabilities");
    println!("{:.2?}", probabilities(&entangle(&basis(0))));
    println!("the Fourier transform of 001 has the amplitudes");
    println!("{:.3}", fourier(&basis(1)).reshape::<R1<8>>());
}

#[test]
fn entangled_qubits_always_agree() {
    for (outcome, found) in probabilities(&entangle(&basis(0))).into_iter().enumerate() {
        let expected = if outcome == 0b000 || outcome == 0b111 {
            0.5
        } else {
            0.0
        };
        assert!((found - expected).abs() < 1e-12);
    }
}

#[test]
fn the_circuit_is_the_discrete_fourier_transform() {
    for number in 0..8 {
        for (outcome, &found) in fourier(&basis(number)).iter().enumerate() {
            let expected =
                Complex::from_polar(8f64.sqrt().recip(), PI / 4.0 * (number * outcome) as f64);
            assert!((found - expected).abs() < 1e-12);
        }
    }
}
