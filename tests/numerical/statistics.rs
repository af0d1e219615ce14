use crate::{fixtures::*, support::*};
use indicial::prelude::*;

#[test]
fn statistics_match_numpy() {
    let plain = fixture::<R2<4, 9>, f64>("sample x");
    for x in [strided(&plain), plain] {
        assert_fixture(&x.median::<0>(), "sample median");
        assert_fixture(&x.median_all(), "sample median_all");
        assert_fixture(&x.quantile::<1>(0.3), "sample quantile");
        assert_fixture(
            &x.cast::<f32>().quantiles::<-1>(&[1.0, 0.3])[1],
            "sample quantile",
        );
        let (counts, edges) = x.histogram(5, None);
        assert_fixture(&counts, "sample counts");
        assert_fixture(&edges, "sample edges");
        assert_fixture(&x.histogram(4, Some((-1.0, 2.0))).0, "sample ranged");
        assert_fixture(
            &x.histogram_with_edges(&Tensor::from([-2.0, 0.0, 0.5, 3.0])),
            "sample uneven",
        );
        assert_fixture(&x.unique(), "sample values");
        assert_fixture(&x.unique_counts().1, "sample repeats");
        assert_fixture(&x.unique_inverse().1, "sample inverse");
        assert_fixture(
            &(&x * 2.0).abs().cast::<u16>().bincount(9),
            "sample bincount",
        );
        assert_fixture(&x.nonzero(), "sample nonzero");
        assert_fixture(&x.roll::<1>(-11), "sample roll");
        assert_fixture(&x.repeat::<0>(3), "sample repeat");
        assert_fixture(&x.diff::<1>(), "sample diff");
    }
}

#[test]
fn empty_tensors_give_what_numpy_gives() {
    let x = Tensor::<R2<2, 0>>::zeros();
    assert!(x.median::<1>().to_vec().iter().all(|it| it.is_nan()));
    assert_eq!(x.median::<0>().sizes(), [0]);
    assert_eq!(x.histogram(2, None).0.to_vec(), [0, 0]);
    assert_eq!(x.cast::<i32>().bincount(2).to_vec(), [0, 0]);
    assert_eq!(x.unique_counts().1.sizes(), [0]);
    assert_eq!(x.unique_inverse().1.sizes(), [2, 0]);
    assert_eq!(x.nonzero().sizes(), [0, 2]);
    assert_eq!(x.roll::<1>(3).sizes(), [2, 0]);
    assert_eq!(x.diff::<1>().sizes(), [2, 0]);
    assert_eq!(x.repeat::<0>(0).sizes(), [0, 0]);
}

#[test]
fn nan_spoils_a_quantile_and_counts_once() {
    let x = Tensor::from([f32::NAN, 1.0, f32::NAN, 1.0, f32::INFINITY]);
    assert!(x.median_all().item().is_nan());
    assert_eq!(x.unique_counts().1.to_vec(), [2, 1, 2]);
    assert_eq!(x.histogram(2, Some((0.0, 1.0))).0.to_vec(), [0, 2]);
    assert!(panic_message(|| x.histogram(2, None)).contains("cannot lay 2 bins"));
    assert!(panic_message(|| x.quantile_all(1.5)).contains("not at 1.5"));
    assert!(panic_message(|| Tensor::from([1, -2]).bincount(0)).contains("-2 is negative"));
}

#[test]
fn gradients_flow_through_quantiles_and_shifts() {
    let x = random::<R2<3, 4>>(1).cast::<f64>();
    indicial::gradcheck(|x| x.quantile::<1>(0.4), &x).unwrap();
    indicial::gradcheck(|x| x.roll::<1>(1).repeat::<0>(2).diff::<1>(), &x).unwrap();
}
