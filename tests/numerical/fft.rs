use crate::{fixtures::*, support::*};
use indicial::{Complex, prelude::*};
use std::f64::consts::TAU;

type Signal = R3<3, 7, 6>;

#[test]
fn transforms_match_numpy() {
    macro_rules! check {
        ($($kind:literal: $E:ty),*) => {$(
            let name = |what: &str| format!("{} signal {what}", $kind);
            let plain = fixture::<Signal, $E>(&name("x"));
            for x in [strided(&plain), plain] {
                assert_fixture(&x.fft::<0>(), &name("fft0"));
                assert_fixture(&x.fft::<1>(), &name("fft1"));
                assert_fixture(&x.ifft::<-1>(), &name("ifft"));
                assert_fixture(&x.fft2(), &name("fft2"));
                assert_fixture(&x.ifft2(), &name("ifft2"));
                assert_fixture(&x.fft_axes::<(Ax<0>, Ax<2>)>(), &name("outer"));
                assert_fixture(&x.ifft_axes::<AllAxes>(), &name("ifftn"));
            }
        )*};
    }
    check!("real": f32, "real": f64, "complex": C32, "complex": C64);
}

#[test]
fn real_transforms_match_numpy() {
    macro_rules! check {
        ($($E:ty),*) => {$(
            let x = strided(&fixture::<Signal, $E>("real signal x"));
            let z = fixture::<Signal, Complex<$E>>("complex signal x");
            assert_fixture(&x.rfft::<2>(), "half even");
            assert_fixture(&x.rfft::<1>(), "half odd");
            assert_fixture(&x.rfft2(), "half both");
            assert_fixture(&z.irfft::<1, _>(Const::<7>), "half cut");
            assert_fixture(&z.irfft::<2, _>(Dyn::<'n'>(14)), "half padded");
            assert_fixture(&z.irfft2(Const::<10>), "half back");
            assert_fixture(&Tensor::<_, $E>::fftfreq(Const::<6>, 0.25), "half frequencies");
        )*};
    }
    check!(f32, f64);
}

#[test]
fn any_length_matches_the_definition() {
    // The larger ones are shared among threads, and have a last group of columns that is not full.
    for (len, width) in [(1, 1), (2, 0), (97, 3), (1009, 37), (1024, 50)] {
        let x = random_of((Dyn::<'n'>(len), Dyn::<'w'>(width)), 5).cast::<f64>();
        let spectrum = x.fft::<0>();
        for (k, column) in (0..width).map(|column| (column * 31 % len, column)) {
            let term = |n: usize| {
                C64::from_polar(x[[n, column]], -TAU * (n * k % len) as f64 / len as f64)
            };
            let expected = (0..len).fold(C64::default(), |sum, n| sum + term(n));
            assert!((spectrum[[k, column]] - expected).abs() < 1e-10);
        }
        assert_close(&x.t().fft::<1>(), &spectrum.t());
        assert_close(&spectrum.ifft::<0>().re(), &x);
        assert_close(&x.rfft::<0>().irfft::<0, _>(Dyn::<'n'>(len)), &x);
    }
    assert!(panic_message(|| Tensor::<R1<0>>::zeros().fft::<0>()).contains("at least one point"));
}

#[test]
fn gradients_match_finite_differences() {
    let x = random::<R3<2, 3, 4>>(6).cast::<f64>();
    let joined = |x: &Tensor<R3<2, 3, 4>, f64>| x.at::<0>(0).complex(&x.at::<0>(1));
    indicial::gradcheck(|x| joined(x).fft2().abs(), &x).unwrap();
    indicial::gradcheck(|x| joined(x).ifft::<0>().im(), &x).unwrap();
    indicial::gradcheck(|x| x.fft::<1>().abs(), &x).unwrap();
    indicial::gradcheck(|x| x.rfft::<1>().abs(), &x).unwrap();
    indicial::gradcheck(|x| x.rfft2().abs(), &x).unwrap();
    for len in [1, 4, 5, 6, 9] {
        indicial::gradcheck(|x| joined(x).irfft2(Dyn::<'n'>(len)), &x).unwrap();
    }
    let slope =
        |x: &Tensor<R3<2, 3, 4>, f64>| x.rfft::<2>().abs().sum_all().backward_tracked().of(x);
    indicial::gradcheck(slope, &x).unwrap();
}
