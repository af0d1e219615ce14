use crate::support::*;
use indicial::{ErrorKind, KernelKind, prelude::*, trace};

fn leaf<const N: usize>(values: [f32; N]) -> Tensor<R1<N>> {
    Tensor::from(values).requires_grad()
}

#[test]
fn gradients_that_are_easy_to_get_wrong() {
    on_every_path(|| {
        let x = leaf([0.0, 120.0]);
        assert_eq!(
            tensor!(y[] = sum[i](softplus(x[i])))
                .backward()
                .of(&x)
                .to_vec(),
            [0.5, 1.0]
        );
        assert_eq!(
            x.softplus().sum_all().backward().of(&x).to_vec(),
            [0.5, 1.0]
        );
        let (x, zeros) = (leaf([5.0, 0.0, 7.0]), leaf([0.0, 3.0, 0.0]));
        assert_eq!(
            tensor!(y[] = prod[i](x[i])).backward().of(&x).to_vec(),
            [0.0, 35.0, 0.0]
        );
        assert_eq!(zeros.prod_all().backward().of(&zeros).to_vec(), [0.0; 3]);
        let x = leaf([0.0, 4.0]);
        assert_eq!(
            tensor!(y[] = sum[i](if x[i] > 0 { sqrt(x[i]) } else { 0.0 }))
                .backward()
                .of(&x)
                .to_vec(),
            [0.0, 0.25]
        );

        let (a, b) = (leaf([2.0, 5.0]), leaf([2.0, 1.0]));
        for gradients in [
            tensor!(y[] = sum[i](maximum(a[i], b[i]))).backward(),
            a.maximum(&b).sum_all().backward(),
        ] {
            assert_eq!(
                (gradients.of(&a).to_vec(), gradients.of(&b).to_vec()),
                (vec![0.5, 1.0], vec![0.5, 0.0])
            );
        }
        let (x, ids, weights) = (
            leaf([1.0, 2.0, 3.0]),
            Tensor::from([2i64, 2, 0]),
            Tensor::from([1.0, 10.0, 100.0]),
        );
        for picked in [tensor!(y[n] = x[ids[n]]), x.index_select::<0, _>(&ids)] {
            assert_eq!(
                picked.backward_with(&weights).of(&x).to_vec(),
                [100.0, 0.0, 11.0]
            );
        }
        let (a, b) = (
            Tensor::<R2<2, 0>>::zeros().requires_grad(),
            Tensor::<R2<0, 3>>::zeros().requires_grad(),
        );
        let gradients = a.matmul(&b).sum_all().backward();
        assert!(gradients.get(&a).is_some() && gradients.get(&b).is_some());

        let x = Tensor::<R1<100_000>>::from_fn(|[i]| i as f32).requires_grad();
        let gradient = tensor!(y[] = sum[i < 99_999](square(x[i + 1] - x[i + 0])))
            .backward()
            .of(&x);
        assert_matches(&gradient, 0.0, |[i]| {
            f64::from(i == 99_999) * 2.0 - f64::from(i == 0) * 2.0
        });
    });
}

#[test]
fn a_clamp_with_equal_bounds_passes_the_gradient_to_one_of_them() {
    let (x, bound) = (Tensor::from([-1.0f32, 5.0]), leaf([2.0]));
    assert_eq!(
        x.clamp(&bound, &bound)
            .sum_all()
            .backward()
            .of(&bound)
            .item(),
        2.0
    );
}

#[test]
fn missing_data_in_an_untaken_product_stays_out_of_the_gradient() {
    let (x, is_valid) = (
        Tensor::from([[1.0f32, 2.0], [f32::NAN, f32::INFINITY]]),
        Tensor::from([true, false]),
    );
    let w = Tensor::<R2<2, 3>>::ones().requires_grad();
    let y = tensor!(y[n, o] = if is_valid[n] { tanh(x[n, k] * w[k, o] - 3.0) } else { 0.0 });
    assert_eq!(
        y.sum_all().backward().of(&w).to_vec(),
        [1.0, 1.0, 1.0, 2.0, 2.0, 2.0]
    );
}

#[test]
fn casts_fills_detach_and_half_types() {
    let (x, fill) = (leaf([1.0, 2.0]), leaf([3.0]));
    let y = tensor!(y[] = sum[i < 4]((pad(x[i - 1], fill[0]) * detach(fill[0])) as bf16 as f64 * index(i) as f64));
    let gradients = y.backward();
    assert_eq!(
        (gradients.of(&x).to_vec(), gradients.of(&fill).item()),
        (vec![3.0, 6.0], 9.0)
    );
    assert!(!tensor!(y[i] = detach(x[i]) + (x[i] > 1) as f32).is_tracked());

    let half = Tensor::<R1<1>, f16>::ones().requires_grad();
    let total = tensor!(y[] = sum[i, n < 6000](square(half[i])));
    assert_eq!(total.backward().of(&half).item(), f16::from_f32(12_000.0));
}

#[test]
fn gradients_are_skipped_fresh_or_accumulated() {
    let (x, w) = (
        random::<R2<30, 40>>(1),
        random::<R2<40, 50>>(2).requires_grad(),
    );
    let (loss, unused) = (
        || tensor!(y[] = sum[b, o](relu(x[b, i] * w[i, o]))),
        leaf([1.0]),
    );
    let (value, mut total) = (loss(), Gradients::new());
    let (fresh, kernels) = trace(|| value.backward());
    let products = kernels
        .kernels()
        .iter()
        .filter(|kernel| kernel.kind == KernelKind::Contraction)
        .count();
    assert_eq!(
        products, 1,
        "neither the forward product nor the untracked input's gradient is computed\n{kernels}"
    );
    assert_eq!((fresh.get(&unused), fresh.of(&unused).item()), (None, 0.0));
    (0..2).for_each(|_| loss().backward_into(&mut total));
    assert_eq!(total.of(&w), fresh.of(&w) * 2.0);
}

#[test]
fn a_leaf_keeps_its_identity_and_saved_values_are_safe_from_writes() {
    let mut w = leaf([3.0]);
    let (twin, loss) = (w.clone(), w.square().sum_all());
    no_grad(|| w *= 10.0);
    assert_eq!(
        (loss.backward().of(&w).item(), w.item(), twin.item()),
        (6.0, 30.0, 3.0)
    );
    let mut y = w.exp2().ln();
    assert!(y.is_tracked() && !no_grad(|| w.exp()).is_tracked() && !w.detach().is_tracked());
    no_grad(|| y += 1.0);
    assert!(!y.is_tracked());
}

#[test]
fn misuse_is_explained() {
    let mut w = leaf([3.0]);
    let loss = w.square().sum_all();
    loss.backward();
    assert!(panic_message(|| loss.backward()).contains("has been through this graph already"));
    assert!(panic_message(|| Tensor::from(1.0f32).backward()).contains("needs a tracked value"));
    assert!(panic_message(|| Gradients::new().of(&loss)).contains("only a leaf has a gradient"));
    let error = try_tensor!(mut w[i] += 1.0).unwrap_err();
    assert_eq!(
        (error.kind(), error.to_string()),
        (
            ErrorKind::Gradient,
            "`w` is a tracked leaf, so it can be written only inside `no_grad`".into()
        )
    );
    assert!(
        panic_message(|| w.set([0], 1.0)).contains("tracked leaf")
            && panic_message(|| w.assign(s![..], 1.0)).contains("tracked leaf")
    );
    assert_eq!(w.item(), 3.0);
}

#[test]
fn a_deep_graph_does_not_overflow_the_stack() {
    let x = Tensor::from(1.0f32).requires_grad();
    let deep = || (0..1_000_000).fold(x.clone(), |total, _| total + 1.0);
    drop(deep());
    assert_eq!(deep().backward().of(&x).item(), 1.0);
}

/// A thread that waits for a kernel inside `backward` takes up another sample meanwhile.
#[test]
fn samples_can_be_differentiated_in_parallel() {
    use rayon::prelude::*;
    let w = Tensor::<R1<400_000>>::ones().requires_grad();
    let gradient = |n: u16| (&w * n).sum_all().backward().of(&w).get([7]);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(6)
        .build()
        .unwrap();
    let found: Vec<_> = pool.install(|| {
        (0..300)
            .into_par_iter()
            .with_max_len(1)
            .map(gradient)
            .collect()
    });
    assert!(found.into_iter().eq((0..300u16).map(f32::from)));
}
