//! The expansion must be at home in any crate.
#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic)]

use indicial::{R1, R2, Tensor, tensor};

fn sums(x: &Tensor<R1<2>, i32>) -> Vec<i32> {
    x.to_vec()
}

#[test]
#[allow(non_upper_case_globals, non_camel_case_types, dead_code)]
fn the_callers_names_do_not_matter() {
    const len: i32 = 2;
    const acc: i32 = 100;
    const N: usize = 2;
    struct Vec;
    struct Result;
    struct Ok;
    struct F;
    struct PhantomData;
    mod core {}
    mod indicial {}
    let (x, weights) = (Tensor::from([1, 2, 3, 4]), Tensor::from([1.0f32, 2.0]));
    assert_eq!(
        sums(&tensor!(
            y[i < N] = sum[k](x[(i, k)]) * len + acc + x[i + 1]
        )),
        [108, 117]
    );
    let scaled = ::indicial::try_tensor!(y[i] = exp2(weights[i]) * len).unwrap();
    assert_eq!(sums(&scaled.cast()), [4, 8]);
}

#[test]
fn operands_are_paths_references_and_expressions() {
    struct Layer {
        w: Box<Tensor<R1<2>, i32>>,
        pair: ((i32, Tensor<R1<2>, i32>),),
    }
    let layers = [Layer {
        w: Tensor::from([1, 2]).into(),
        pair: ((3, Tensor::from([10, 20])),),
    }];
    let (twice, mut calls) = (&&layers[0].pair.0.1, 0);
    let mut make = || {
        calls += 1;
        Tensor::from([100, 200])
    };
    let y = tensor!(
        y[i] = layers[0].w[i] * layers[0].pair.0.0 + twice[i] + { make() }[i] + { i32::from(true) }
    );
    assert_eq!((sums(&y), calls), (vec![114, 227], 1));
    assert_eq!(
        sums(&tensor!(
            z[i] = { tensor!(t[i] = y[i] - 100) }[i] + {
                let one = 1;
                one + 1
            }
        )),
        [16, 129]
    );
}

#[test]
fn a_tensor_and_an_index_may_share_a_name() {
    let (k, d) = (Tensor::from([[1, 2], [3, 4]]), 10);
    assert_eq!(sums(&tensor!(d[d] = sum[k](k[d, k]) * {d})), [30, 70]);
}

#[test]
fn fragments_of_other_macros() {
    macro_rules! affine {
        ($x:expr, $scale:expr, $index:ident, $size:expr, $Type:ty) => {{
            let x = Tensor::from([100, 200]);
            tensor!(y[$index < $size] = $x[$index] as $Type * $scale + x[$index])
        }};
    }
    let x = Tensor::from([1u8, 2]);
    assert_eq!(sums(&affine!(x, 1 + 2, j, 2, i32)), [103, 206]);
    assert_eq!(sums(&affine!(x.cast::<i64>(), -1, j, 2, i32)), [99, 198]);
}

#[test]
fn places_may_be_references() {
    fn bump(x: &mut Tensor<R2<1, 2>, i32>, others: &mut [Tensor<R1<2>, i32>]) {
        tensor! {
            mut x[0, i] += {x.get([0, 1])};
            mut {others.first_mut().unwrap()}[i] = x[0, i];
        }
    }
    let mut others = [Tensor::zeros()];
    bump(&mut Tensor::from([[1, 2]]), &mut others);
    assert_eq!(sums(&others[0]), [3, 4]);
}
