//! Random chains of views, against a model that only rearranges a list of values.

use crate::table::{Any, Cube, Results, any_rank, are_close, rank_three, values};
use fastrand::Rng;
use indicial::{prelude::*, trace};

/// A view, and the same values in a fresh row-major tensor.
struct Pair {
    view: Cube,
    model: Cube,
}

fn built([a, b, c]: [usize; 3], element: impl FnMut([usize; 3]) -> f32) -> Cube {
    Tensor::from_fn_of((Dyn(a), Dyn(b), Dyn(c)), element)
}

/// Any strides: negative, zero or overlapping.
fn strided(sizes: [usize; 3], rng: &mut Rng) -> Pair {
    let strides = sizes.map(|_| rng.isize(-6..=9));
    let storage: Vec<f32> = (0..600).map(|_| rng.i32(-7..8) as f32 / 4.0).collect();
    let model = built(sizes, |at| {
        storage[(250 + (0..3).map(|n| at[n] as isize * strides[n]).sum::<isize>()) as usize]
    });
    Pair {
        view: Tensor::from_layout(storage, Layout::new(&sizes, &strides, 250).unwrap()).unwrap(),
        model,
    }
}

fn step(Pair { view, model }: Pair, rng: &mut Rng) -> Pair {
    let ([a, b, c], old) = (model.sizes(), |at| model.get(at));
    let (start, pace) = (rng.usize(..=b / 2), rng.usize(1..3));
    let ((view, model), kernels) = trace(|| match rng.u32(..8) {
        0 => (
            view.transpose::<0, 1>(),
            built([b, a, c], |[j, i, k]| old([i, j, k])),
        ),
        1 => (
            view.permute::<2, 0, 1>(),
            built([c, a, b], |[k, i, j]| old([i, j, k])),
        ),
        2 => (
            view.flip::<2>(),
            built([a, b, c], |[i, j, k]| old([i, j, c - 1 - k])),
        ),
        3 => (
            view.slice(s![.., start..;pace]),
            built([a, (b - start).div_ceil(pace), c], |[i, j, k]| {
                old([i, start + pace * j, k])
            }),
        ),
        4 => (
            view.slice(s![..., ..;-2]),
            built([a, b, c.div_ceil(2)], |[i, j, k]| {
                old([i, j, c - 1 - 2 * k])
            }),
        ),
        5 => {
            let diagonal = view.diagonal_as::<0, 2, Any>(0).unsqueeze::<1>();
            (
                diagonal.broadcast_to((Dyn(b), Dyn(3), Dyn(a.min(c)))),
                built([b, 3, a.min(c)], |[j, _, i]| old([i, j, i])),
            )
        }
        6 => {
            let (sizes, flat) = (
                [[a * b, 1, c], [a, b * c, 1], [c, a, b]][rng.usize(..3)],
                model.to_vec(),
            );
            let model = built(sizes, |[i, j, k]| flat[(i * sizes[1] + j) * sizes[2] + k]);
            (
                view.reshape_view(model.shape())
                    .unwrap_or_else(|_| model.clone()),
                model,
            )
        }
        _ => (
            view.narrow::<1>(start, b - start),
            built([a, b - start, c], |[i, j, k]| old([i, start + j, k])),
        ),
    });
    assert!(kernels.kernels().is_empty(), "a view ran a kernel");
    assert!(
        view.sizes() == model.sizes()
            && view
                .layout()
                .indices()
                .all(|at| view.get([at[0], at[1], at[2]]) == model.get([at[0], at[1], at[2]]))
    );
    Pair { view, model }
}

fn assert_same(seed: u64, found: Results, expected: Results) {
    for ((name, found), (_, expected)) in found.into_iter().zip(expected) {
        let agree = match (&found, &expected) {
            (Some(a), Some(b)) => a.sizes() == b.sizes() && are_close(&values(a), &values(b)),
            (a, b) => a.is_none() && b.is_none(),
        };
        assert!(
            agree,
            "seed {seed}, {name}: {found:?}, expected {expected:?}"
        );
    }
}

#[test]
fn no_operation_can_tell_a_view_from_a_copy() {
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        let mut sizes = [(); 3].map(|()| {
            if rng.u32(..20) == 0 {
                0
            } else {
                rng.usize(1..6)
            }
        });
        sizes[rng.usize(..3)] *= if seed % 4 == 0 { 5 } else { 1 };
        let x = (0..rng.u32(..5)).fold(strided(sizes, &mut rng), |pair, _| step(pair, &mut rng));
        let y = built(x.model.sizes(), |_| rng.i32(-7..8) as f32 / 4.0);
        let turned = y.flip::<1>().to_order(Order::Axes(&[1, 2, 0])).flip::<1>();
        assert_same(seed, any_rank(&x.view, &turned), any_rank(&x.model, &y));
        assert_same(seed, rank_three(&x.view, &turned), rank_three(&x.model, &y));
        if !y.is_empty() {
            let [view, other] = [&x.view, &turned].map(|cube| cube.slice(s![-1, 0, -1]));
            assert_same(
                seed,
                any_rank(&view, &other),
                any_rank(&Tensor::from(view.item()), &Tensor::from(other.item())),
            );
        }
        assert_eq!(
            x.view.to_vec(),
            x.model.to_vec(),
            "an operation wrote into its operand"
        );
    }
}

#[test]
fn ranges_mean_what_they_mean_in_python() {
    let x = Tensor::arange(0i64, 5, 1);
    let from_start = |at: i64| if at < 0 { at + 5 } else { at };
    for (start, end, step) in
        (-5..5).flat_map(|a| (-5..5).flat_map(move |b| [-2, -1, 1, 3].map(|step| (a, b, step))))
    {
        let (first, stop) = (from_start(start), from_start(end));
        if (stop - first) * step >= 0 {
            let walk = || std::iter::successors(Some(first), |at| Some(at + step));
            assert_eq!(
                x.slice(s![start..end;step]).to_vec(),
                walk()
                    .take_while(|at| (stop - at) * step > 0)
                    .collect::<Vec<_>>()
            );
            assert_eq!(
                x.slice(s![start..=end;step]).to_vec(),
                walk()
                    .take_while(|at| (stop - at) * step >= 0)
                    .collect::<Vec<_>>()
            );
        }
    }
}

#[test]
fn large_transposed_copies_of_every_width() {
    fn check<E: Element>() {
        let x = Tensor::<R3<2, 531, 277>, u8>::uniform(0, 100, &mut indicial::Rng::new(1))
            .cast::<E>()
            .flip::<1>();
        let copy = x.permute::<2, 0, 1>().contiguous();
        assert!(copy.layout().is_row_major() && copy.permute::<1, 2, 0>() == x);
    }
    check::<u8>();
    check::<bf16>();
    check::<f32>();
    check::<i64>();
}

#[test]
fn a_reshape_copies_only_when_it_must() {
    let x = Tensor::<R3<4, 3, 6>>::from_fn(|[i, j, k]| (100 * i + 10 * j + k) as f32);
    let (rows, turned) = (x.slice(s![..;2]), x.permute::<2, 0, 1>());
    let (_, free) = trace(|| {
        rows.reshape::<R3<2, 2, 9>>();
        turned.reshape::<R3<2, 3, 12>>();
        x.slice(s![..., ..;2]).flatten();
    });
    assert!(free.kernels().is_empty());
    assert_eq!(trace(|| rows.flatten()).1.kernels().len(), 1);
    assert!(
        turned
            .reshape_view((Const::<72>,))
            .unwrap_err()
            .to_string()
            .contains("without a copy")
    );
}

#[test]
fn operators_reuse_a_buffer_that_they_own_alone() {
    let (x, y) = (Tensor::<R2<8, 8>>::ones(), Tensor::<R1<8>>::ones());
    let (mut z, chain) = trace(|| 2.0 - -((&x + &y) * &x + 1.0) / &y);
    assert_eq!((chain.allocated_bytes(), z.get([3, 3])), (256, 5.0));
    assert_eq!(trace(|| z *= &y).1.allocated_bytes(), 0);
    assert_eq!(
        (trace(|| x.clone() + 1.0).1.allocated_bytes(), x.get([0, 0])),
        (256, 1.0)
    );
}
