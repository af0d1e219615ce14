//! Half-precision products on tensor cores: convolutions, epilogues, computed factors and gradients.

use crate::{child::*, support::*};
use indicial::{Kernel, KernelKind, prelude::*};
use std::ffi::OsStr;

/// How each product used the tensor cores.
fn means(kernels: &[Kernel]) -> Vec<&'static str> {
    let products = kernels
        .iter()
        .filter(|it| it.kind == KernelKind::Contraction);
    products
        .map(|it| it.tensor_cores.unwrap_or("none"))
        .collect()
}

fn are_generated(kernels: &[Kernel]) -> Vec<bool> {
    means(kernels)
        .into_iter()
        .map(|it| it.contains("mma"))
        .collect()
}

fn convolution<E: Float>(
    on: &Device,
    [inputs, outputs, groups, stride, side]: [usize; 5],
) -> Vec<AnyTensor> {
    let window = nn::Window::new([3, 3]).padding([1, 1]).stride([stride; 2]);
    let mut layer = nn::Conv2d::<Any, Any, E>::grouped(
        Dyn(inputs),
        Dyn(outputs),
        window,
        groups,
        &mut Rng::new(1),
    );
    nn::to(&mut layer, on);
    let x = batch(on, [3, inputs, side, side], 2)
        .cast::<E>()
        .requires_grad();
    let y: Tensor<(Any, Any, Any, Any), E> = layer.forward_as(&x);
    with_gradients(y, &[&x, &layer.weight.try_into_shape().unwrap()])
}

fn gated(on: &Device) -> Tensor<(Any, Any), bf16> {
    let [x, w, gate] =
        [[70, 264], [264, 136], [70, 136]].map(|it| matrix(on, it, it[0] as u64).cast::<bf16>());
    tensor!(y[n, o] = swish(gate[n, o]) * x[n, i] * w[i, o])
}

gpu_tests! {
    fn convolutions_and_both_gradients_use_tensor_cores(gpu) {
        assert_eq!(are_generated(&agree_all(gpu, 2e-2, |on| convolution::<bf16>(on, [24, 72, 1, 1, 19]))), [true; 3]);
        assert_eq!(are_generated(&agree_all(gpu, 3e-3, |on| convolution::<f16>(on, [32, 32, 2, 1, 8]))), [true; 3]);
        // The first has a product for each of four phases of its input.
        for (sizes, count) in [([16, 32, 1, 2, 13], 6), ([3, 32, 1, 2, 12], 3)] {
            let kernels = agree_all(gpu, 2e-2, |on| convolution::<bf16>(on, sizes));
            assert_eq!(means(&kernels).iter().filter(|&&it| it != "none").count(), count, "{sizes:?}");
        }
    }

    fn any_epilogue_shares_the_kernel_in_every_layout(gpu) {
        assert_eq!(are_generated(&agree_all(gpu, 1e-2, |on| vec![gated(on).into()])), [true]);
        for (turns_left, turns_right) in [(false, true), (true, false), (true, true)] {
            let kernels = agree_all(gpu, 1e-2, |on| {
                let laid = |[rows, columns]: [usize; 2], is_turned| match is_turned {
                    true => cube(on, [2, columns, rows], 1).cast::<bf16>().transpose::<1, 2>(),
                    false => cube(on, [2, rows, columns], 2).cast::<bf16>(),
                };
                let (a, b) = (laid([72, 80], turns_left), laid([80, 40], turns_right));
                let mut y = cube(on, [2, 72, 40], 3).cast::<bf16>();
                tensor!(mut y[n, i, j] *= relu(a[n, i, k] * b[n, k, j]));
                vec![y.into()]
            });
            assert_eq!(are_generated(&kernels), [true]);
        }
    }

    fn computed_and_gathered_factors_are_rounded_for_tensor_cores(gpu) {
        let kernels = agree_all(gpu, 2e-2, |on| {
            let [table, w] = [[50, 48], [48, 40]].map(|it| matrix(on, it, it[0] as u64).cast::<bf16>().requires_grad());
            let ids = tensor!(ids[n < { 64usize }] = index(n) * 7 % 50).try_into_shape::<(Any,)>().unwrap().to(on);
            with_gradients(tensor!(y[n, o] = tanh(table[ids[n], c]) * w[c, o]), &[&table, &w])
        });
        assert_eq!(means(&kernels).iter().filter(|&&it| it != "none").count(), 3);
    }

    fn a_factor_of_f32_is_never_rounded(gpu) {
        let kernels = agree_all(gpu, 1e-5, |on| {
            let (x, w) = (matrix(on, [64, 48], 1).requires_grad(), matrix(on, [48, 40], 2).cast::<bf16>());
            with_gradients(tensor!(y[n, o] = x[n, c] * w[c, o] as f32), &[&x])
        });
        assert_eq!(means(&kernels), ["none"; 2]);
    }
}

#[test]
#[ignore = "needs the emulator"]
fn wgmma_runs_only_if_it_proves_itself_and_the_verdict_is_kept() {
    let parent = |folder: &std::path::Path| {
        let cases = [
            ("wgmma", "90", "0"),
            ("mma.sync", "90", "1"),
            ("cuBLASLt", "75", "0"),
        ];
        for (role, architecture, is_faulty) in cases {
            let cache = folder.join(role);
            let variables = [
                ("INDICIAL_CACHE_DIR", cache.as_os_str()),
                ("EMULATOR_ARCHITECTURE", OsStr::new(architecture)),
                ("EMULATOR_FAULTY_WGMMA", OsStr::new(is_faulty)),
            ];
            spawn(folder, role, &variables);
            spawn(folder, &format!("{role} again"), &variables);
        }
    };
    split(parent, |role| {
        let (gpu, mut kernels) = (Device::cuda(0).unwrap(), Vec::new());
        let events = events(|| kernels = agree_all(&gpu, 1e-2, |on| vec![gated(on).into()]));
        assert_eq!(events.contains(&"compile".into()), !role.ends_with("again"));
        assert_eq!(means(&kernels), [role.trim_end_matches(" again")]);
    });
}
