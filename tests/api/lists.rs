//! One call site on changing layouts and numbers, and what a trace says of it.

use crate::support::*;
use indicial::{ErrorKind, prelude::*, trace};

#[test]
fn a_moving_subscript_stops_at_the_ends_of_its_axis() {
    let x = counting::<R2<6, 4>>();
    let rows = |t: i64| try_tensor!(y[i < 2, c] = x[{t} + i, c] + pad(x[{t} - 1, c], -1.0));
    for t in [2, 3, 4, 5, 1, 0, -1, 4, 0, i64::MAX, 2] {
        match rows(t) {
            Ok(y) => assert_matches(&y, 0.0, |[i, c]| {
                let (t, i, c) = (t as f64, i as f64, c as f64);
                assert!((0.0..=4.0).contains(&t));
                4.0 * (t + i) + c + if t == 0.0 { -1.0 } else { 4.0 * (t - 1.0) + c }
            }),
            Err(error) => {
                assert!(!(0..=4).contains(&t), "{error}");
                assert!(matches!(
                    error.kind(),
                    ErrorKind::OutOfRange | ErrorKind::Shape
                ));
            }
        }
    }
}

#[test]
fn a_site_takes_more_layouts_than_it_keeps() {
    let x = counting::<R1<400>>();
    for len in (0..100).chain((0..100).rev()) {
        for step in [1, 3] {
            let part = x.slice(s![len..len + len * step;step as isize]);
            let total = tensor!(y[] = sum[i](part[i]));
            assert_eq!(
                f64::from(total.item()),
                sum(len, |i| (len + i * step) as f64)
            );
        }
    }
}

#[test]
fn a_trace_names_each_call_and_its_sizes() {
    let a = random::<R2<3, 5>>(1).requires_grad();
    let b = random::<R2<5, 7>>(2);
    let first = line!() + 2;
    let work = || {
        let y = tensor!(y[i, j] = a[i, k] * b[k, j]);
        y.sum::<1>()
    };
    let places = |kernels: &indicial::Trace| {
        assert!(
            kernels
                .kernels()
                .iter()
                .all(|kernel| kernel.site.file() == file!())
        );
        Vec::from_iter(
            kernels
                .kernels()
                .iter()
                .map(|kernel| (kernel.site.line(), kernel.sizes.clone())),
        )
    };
    let (total, forward) = trace(work);
    assert_eq!(
        places(&forward),
        [(first, vec![3, 7, 5]), (first + 1, vec![3, 7])]
    );
    let seed = total.detach();
    let (_, backward) = trace(|| total.backward_with(&seed));
    assert!(places(&backward).contains(&(first, vec![3, 5, 7])));
    assert!(
        forward
            .to_string()
            .contains(&format!("[3, 7, 5]  {}:{first}", file!()))
    );
}
