//! Recording a step as a graph.

use crate::support::*;
use indicial::{ErrorKind, prelude::*};
use std::cell::RefCell;

type Weights = (Tensor<(Any, Any)>, Tensor<(Any,)>);
type Batch = (Tensor<(Any, Any)>, Tensor<(Any,), i64>);

/// One step of gradient descent, which changes one tensor in place and replaces the other.
fn descend((w, b): &mut Weights, (x, labels): &Batch) -> Tensor<R0> {
    let (loss, dw, db) = {
        let (w, b) = (w.clone().requires_grad(), b.clone().requires_grad());
        let loss = nn::cross_entropy(&tensor!(y[n, o] = x[n, i] * w[o, i] + b[o]), labels);
        let gradients = loss.backward();
        (loss.detach(), gradients.of(&w), gradients.of(&b))
    };
    *w -= dw * 0.5;
    *b = &*b - db * 0.5;
    loss
}

fn examples(device: &Device, seed: u64) -> Batch {
    (
        matrix(device, [32, 24], seed),
        (vector(device, 32, seed) * 10.0).abs().cast(),
    )
}

/// Tensors that outlive a refused capture of `x`: its input, and a copy that it computed.
fn escaped(gpu: &Device, x: &Tensor<(Any,)>) -> [Tensor<(Any,)>; 2] {
    let kept = RefCell::new(None);
    gpu.capture(&(), x, |(), x| _ = kept.replace(Some([x.clone(), x * 1.0])))
        .unwrap_err();
    kept.into_inner().unwrap()
}

gpu_tests! {
    fn replays_train_as_plain_steps_do(gpu) {
        let host = &Device::cpu();
        let mut weights = (matrix(host, [10, 24], 1), vector(host, 10, 2));
        let mut step = gpu.capture(&weights, &examples(gpu, 0), descend).unwrap();
        assert_eq!(step.state().unwrap().0.to_vec(), weights.0.to_vec());
        let mut losses = Vec::new();
        for seed in 0..4 {
            losses.push((step.replay(&examples([gpu, host][seed as usize % 2], seed)).unwrap(), descend(&mut weights, &examples(host, seed))));
            // Work in between must neither disturb the graph's memory nor be disturbed.
            agree(gpu, 1e-6, |on| matrix(on, [32, 10], seed).softmax::<1>());
            gpu.release_cached_memory().unwrap();
        }
        losses.iter().for_each(|(found, expected)| assert!((found.item() - expected.item()).abs() < 1e-5));
        let state = step.state().unwrap();
        agree(gpu, 1e-5, |on| if on == gpu { state.0.clone() } else { weights.0.clone() });
        agree(gpu, 1e-5, |on| if on == gpu { state.1.clone() } else { weights.1.clone() });
    }

    fn tensors_stay_values(gpu) {
        let (mut scale, pair) = (Tensor::from([2.0f32, 3.0]).to(gpu), [1.0, 10.0].map(|x| Tensor::<R1<2>>::full(x).to(gpu)));
        let mut step = gpu.capture(&pair, &(), |pair, ()| {
            let mut sum = Tensor::from([0.5f32, 0.5]).to(gpu);
            sum += &pair[0] * &scale;
            pair.swap(0, 1);
            sum
        }).unwrap();
        scale *= 0.0;
        drop(scale);
        let sums = [(); 3].map(|()| step.replay(&()).unwrap());
        assert_eq!(sums.map(|sum| sum.to_vec()), [[2.5, 3.5], [20.5, 30.5], [2.5, 3.5]]);
        assert_eq!(pair.map(|tensor| tensor.get([0])), [1.0, 10.0]);
    }

    fn a_replay_checks_shapes_and_positions(gpu) {
        let weights = (matrix(gpu, [10, 24], 1), vector(gpu, 10, 2));
        let ((x, labels), mut step) = (examples(gpu, 0), gpu.capture(&weights, &examples(gpu, 0), descend).unwrap());
        let error = step.replay(&(matrix(gpu, [31, 24], 0), labels.clone())).unwrap_err();
        assert_eq!(error.to_string(), "a step that was captured for a tensor of shape [32, 24] got one of [31, 24]");
        let error = step.replay(&(x.clone(), labels.maximum(12))).unwrap_err();
        assert!(error.to_string().starts_with("position 12 (read from `labels`) is out of range"), "{error}");
        assert!(step.replay(&(x, labels)).unwrap().item().is_finite());
    }

    fn tensors_from_a_refused_capture_cannot_be_written_by_the_next(gpu) {
        for outside in escaped(gpu, &vector(gpu, 4, 1)).map(RefCell::new) {
            let message = panic_message(|| gpu.capture(&(), &(), |(), ()| *outside.borrow_mut() *= 2.0));
            assert!(message.contains("inside `capture`; pass it as the state"), "{message}");
        }
    }

    fn tensors_from_a_refused_capture_are_kept_by_the_next(gpu) {
        let x = vector(gpu, 4, 1);
        for (which, is_state) in [(0, false), (1, false), (0, true), (1, true)] {
            let outside = escaped(gpu, &x)[which].clone();
            let mut step = gpu.capture(&vector(gpu, 4, 2), &(), |state, ()| {
                *state = if is_state { outside.clone() } else { &outside * 1.0 };
            }).unwrap();
            drop(outside);
            gpu.release_cached_memory().unwrap();
            let _reusing_its_memory = [3, 4, 5].map(|seed| vector(gpu, 4, seed));
            step.replay(&()).unwrap();
            assert_eq!(step.state().unwrap().to_vec(), x.to_vec());
        }
    }

    fn what_cannot_be_recorded_is_refused(gpu) {
        let (x, outside) = (vector(gpu, 4, 1), RefCell::new(vector(gpu, 4, 2)));
        let message = panic_message(|| gpu.capture(&(), &x, |(), x| _ = x.sum_all().item()));
        assert!(message.contains("cannot read a tensor's values inside `capture`"), "{message}");
        let message = panic_message(|| gpu.capture(&(), &x, |(), x| *outside.borrow_mut() += x));
        assert!(message.contains("inside `capture`; pass it as the state"), "{message}");
        let error = gpu.capture(&(), &x, |(), x| _ = outside.replace(x * 2.0)).unwrap_err();
        assert!(error.to_string().contains("outlives it"), "{error}");
        assert_eq!(outside.borrow().to_vec(), (&x * 2.0).to_vec());
        assert_eq!(gpu.capture(&x, &(), |x, ()| *x = x.slice(s![1..])).unwrap_err().kind(), ErrorKind::Shape);
        let nested = |_: &mut (), _: &()| assert!(gpu.capture(&(), &(), |(), ()| ()).is_err());
        gpu.capture(&(), &(), nested).unwrap().replay(&()).unwrap();
    }
}
