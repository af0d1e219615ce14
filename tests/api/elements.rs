use crate::support::*;
use indicial::prelude::*;

#[test]
fn numbers_take_the_type_that_they_meet() {
    let (x, wide, bytes) = (
        Tensor::from([1.0f32, 2.0]),
        Tensor::from([1.0f64]),
        Tensor::from([200u8, 7]),
    );
    let (count, tenth) = (3usize, 0.1f64);
    assert_eq!(
        tensor!(y[i] = x[i] * count / 2 + tenth).to_vec(),
        [1.6, 3.1]
    );
    assert_eq!(tensor!(y[i] = wide[i] * tenth + 0.2).to_vec(), [0.1 + 0.2]);
    assert_eq!(tensor!(y[i] = x[i] / sqrt(count + 1)).to_vec(), [0.5, 1.0]);
    assert_eq!(tensor!(y[i] = bytes[i] + 100).to_vec(), [44, 107]);
    assert_eq!(tensor!(y[i] = bytes[i] < 300).to_vec(), [true, true]);
}

#[test]
fn a_value_that_meets_nothing_has_its_own_type() {
    let (tenth, count, flag) = (0.1f64, 3usize, true);
    let literal: Tensor<R1<1>, f32> = tensor!(y[i < 1] = 1 + 0.5);
    let integer: Tensor<R1<1>, i64> = tensor!(y[i < 1] = 7 % 4);
    let number: Tensor<R1<1>, f64> = tensor!(y[i < 1] = 2 * tenth * count);
    let suffixed: Tensor<R1<1>, u8> = tensor!(y[i < 1] = 250u8 + count);
    assert_eq!(
        (
            literal.item(),
            integer.item(),
            number.item(),
            suffixed.item()
        ),
        (1.5, 3, 2.0 * 0.1 * 3.0, 253)
    );
    assert_eq!(
        tensor!(y[i < 2, j < 2] = if i == j { 1.0 } else { 0.0 }).to_vec(),
        [1.0f32, 0.0, 0.0, 1.0]
    );
    assert_eq!(
        tensor!(y[i < 2] = flag && !(i == 1 || false)).to_vec(),
        [true, false]
    );
}

#[test]
fn casts_behave_as_rust_does() {
    let x = Tensor::from([-1.7f32, 300.9, f32::NAN]);
    assert_eq!(tensor!(y[i] = x[i] as u8).to_vec(), [0, 255, 0]);
    assert_eq!(tensor!(y[i] = x[i] as i32 as i8).to_vec(), [-1, 44, 0]);
    assert_eq!(
        tensor!(y[i] = (x[i] > 0) as f32 + index(i) as f32).to_vec(),
        [0.0, 2.0, 2.0]
    );
    assert_eq!(tensor!(y[] = x[1] as bf16 as f32).item(), 300.0);
    assert_eq!(x.cast::<bool>().to_vec(), [true, true, true]);
}

#[test]
fn integers_wrap_and_divide_as_rust_does() {
    let (x, y) = (
        Tensor::from([i32::MIN, -7, 7]),
        Tensor::from([-1i32, 2, -2]),
    );
    assert_eq!(tensor!(z[i] = x[i] / y[i]).to_vec(), [i32::MIN, -3, -3]);
    assert_eq!(tensor!(z[i] = x[i] % y[i]).to_vec(), [0, -1, 1]);
    assert_eq!(tensor!(z[i] = abs(x[i]) - 1).to_vec(), [i32::MAX, 6, 6]);
}

#[test]
fn half_types_compute_in_f32() {
    let x = Tensor::<R1<2>, f16>::full(f16::from_f32(60_000.0));
    let y: Tensor<R1<2>, f16> = tensor! {
        large[i] = x[i] * x[i];
        y[i] = large[i] / x[i]
    };
    assert_eq!(y.to_vec(), x.to_vec());
}

#[test]
fn types_may_mix_in_a_comparison() {
    let (x, limits) = (Tensor::from([0.5f32, 2.5, 1.0]), Tensor::from([1i64, 2, 1]));
    assert_eq!(
        tensor!(y[i] = x[i] < limits[i] || x[i] * 2 == i).to_vec(),
        [true, false, true]
    );
}

#[test]
fn every_function_has_its_name() {
    let x = Tensor::from([0.3f32, 0.8, 2.5]);
    let at = reader(&x);
    macro_rules! check {
        ($($name:ident $(($($more:literal),*))? = $expected:expr;)*) => {$({
            let expected: fn(f64) -> f64 = $expected;
            assert_matches(&tensor!(y[i] = $name(x[i] $($(, $more)*)?)), 1e-6, |i| expected(at(i)));
        })*};
    }
    check! {
        abs = f64::abs; sign = f64::signum; square = |x| x * x; sqrt = f64::sqrt; rsqrt = |x| 1.0 / x.sqrt();
        recip = f64::recip; exp = f64::exp; exp2 = f64::exp2; expm1 = f64::exp_m1; ln = f64::ln; log2 = f64::log2;
        ln_1p = f64::ln_1p; sin = f64::sin; cos = f64::cos; tan = f64::tan; tanh = f64::tanh; floor = f64::floor;
        ceil = f64::ceil; round = f64::round_ties_even; pow(1.5) = |x| x.powf(1.5); minimum(0.5) = |x| x.min(0.5);
        maximum(0.5) = |x| x.max(0.5); clamp(0.5, 1) = |x| x.clamp(0.5, 1.0); is_nan = |_| 0.0; relu = |x| x;
        leaky_relu(0.1) = |x| x; sigmoid = |x| 1.0 / (1.0 + (-x).exp()); swish = |x| x / (1.0 + (-x).exp());
        softplus = |x| x.exp().ln_1p(); detach = |x| x;
        gelu_tanh = |x| 0.5 * x * (1.0 + (0.797_884_560_802_865_4 * (x + 0.044_715 * x * x * x)).tanh());
    }
    // From Python's `math.erf`.
    assert_matches(&tensor!(y[i] = erf(x[i])), 1e-6, |[i]| {
        [0.328_626_759, 0.742_100_965, 0.999_593_048][i]
    });
    assert_matches(&tensor!(y[i] = gelu(x[i])), 1e-6, |[i]| {
        [0.185_373_427, 0.630_515_681, 2.484_475_837][i]
    });
    assert_eq!(
        tensor!(y[] = leaky_relu(-x[2], 0.5) + relu(-x[2])).item(),
        -1.25
    );
}
