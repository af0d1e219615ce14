//! Programs like attention, with thresholds at which they run block by block.

use crate::{
    gradients::{check_case, flat, require_most},
    lowered, operand, require_all, seeds, site_of,
};
use fastrand::Rng;
use indicial_ir::DType;
use indicial_random_tests::{CLASSES, Case};
use tensors::{
    __private::{Argument, from_any, no_bodies},
    KernelKind,
    prelude::*,
};

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::BF16, DType::F16];

/// Heads, queries, keys and widths.
fn sizes(rng: &mut Rng) -> [usize; CLASSES] {
    [
        rng.usize(1..4),
        rng.usize(3..24),
        rng.usize(2..14),
        rng.usize(1..4),
    ]
}

fn in_small_blocks<T>(seed: u64, work: impl FnOnce() -> T) -> T {
    let rng = &mut Rng::with_seed(seed);
    lowered(rng).lowered(rng.u8(11..=15)).apply(work)
}

#[test]
fn attention_matches_the_evaluator() {
    let make = |seed| {
        (
            Case::attention(seed, FLOATS[seed as usize % FLOATS.len()]),
            no_bodies as _,
        )
    };
    let seen = require_all(seeds(0..200), make, |_, _, rng| vec![sizes(rng)]);
    assert!(seen.iter().any(|&(kind, _)| kind == KernelKind::Chain));
}

/// A GPU's kernels take tiles of 64, whatever the thresholds are.
#[test]
fn long_attention_matches_the_evaluator() {
    let make = |seed| {
        (
            Case::attention(seed, FLOATS[seed as usize % FLOATS.len()]),
            no_bodies as _,
        )
    };
    let long = |rng: &mut Rng| {
        [
            rng.usize(1..3),
            rng.usize(30..90),
            rng.usize(60..150),
            rng.usize(12..26),
        ]
    };
    require_all(seeds(0..12), make, |_, _, rng| vec![long(rng)]);
}

fn check_gradients(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    in_small_blocks(seed, || {
        check_case(&Case::attention(seed, DType::F64), sizes(&mut rng), rng)
    })
}

#[test]
fn gradients_of_attention_match_finite_differences() {
    require_most(seeds(0..300), check_gradients);
}

/// This one reads a local by a pattern, along an axis whose last block is short.
#[test]
fn a_short_last_block_keeps_the_pitch_of_its_locals() {
    assert!(check_gradients(30291));
}

/// The gradient of each of a random subset of the operands. Their values are exact in every float type.
fn gradients<E: Float>(seed: u64) -> Vec<Tensor<(Dyn<'_'>,), f64>> {
    let (case, mut rng) = (Case::attention(seed, E::DTYPE), Rng::with_seed(seed));
    let classes = sizes(&mut rng);
    let (mut inputs, mut leaves) = (Vec::new(), Vec::new());
    for tensor in case.program.operands() {
        let mut input = operand(&case, tensor, &classes, rng.fork());
        if input.dtype().is_float() && rng.bool() {
            let leaf = flat(input.clone()).requires_grad();
            input = from_any(
                AnyTensor::from(leaf.clone())
                    .cast(input.dtype())
                    .reshape(input.sizes())
                    .unwrap(),
            );
            leaves.push(leaf);
        }
        inputs.push(input);
    }
    let arguments: Vec<_> = classes
        .into_iter()
        .map(Argument::new)
        .chain([Argument::new(1.25f64)])
        .collect();
    let result = flat(
        site_of(&case)
            .call(&Vec::from_iter(&inputs), &mut [], &arguments, no_bodies)
            .unwrap()
            .remove(0),
    );
    let weights = Tensor::from_fn_of(result.shape(), |_| f64::from(rng.i8(-2..=2)));
    let found = if leaves.is_empty() {
        Gradients::new()
    } else {
        result.backward_with(&weights)
    };
    leaves.iter().map(|leaf| found.of(leaf)).collect()
}

#[test]
fn gradients_of_attention_in_narrow_types_match_those_in_f64() {
    require_most(seeds(0..100), |seed| {
        let (narrow, tolerance) = if seed % 2 == 0 {
            (in_small_blocks(seed, || gradients::<f32>(seed)), 1e-4)
        } else {
            (in_small_blocks(seed, || gradients::<bf16>(seed)), 3e-2)
        };
        for (found, expected) in narrow.iter().zip(gradients::<f64>(seed)) {
            assert!(
                (found - &expected).norm_all().item()
                    <= tolerance * (1.0 + expected.norm_all().item())
            );
        }
        !narrow.is_empty()
    });
}
