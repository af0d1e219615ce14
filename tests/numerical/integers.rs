use crate::support::*;
use indicial::prelude::*;

/// Each operation on all pairs of edge values, against Rust's own.
macro_rules! check {
    ($($E:ty)*) => {$({
        const EDGES: [$E; 7] = [<$E>::MIN, <$E>::MIN + 1, 1, 3, <$E>::MAX / 2 + 1, <$E>::MAX - 1, <$E>::MAX];
        let x = Tensor::from(EDGES);
        fn pairs<T>(operation: impl Fn($E, $E) -> T) -> Vec<T> {
            Vec::from_iter((0..49).map(|n| operation(EDGES[n / 7], EDGES[n % 7])))
        }
        assert_eq!(tensor!(y[i, j] = x[i] + x[j]).to_vec(), pairs(<$E>::wrapping_add));
        assert_eq!(tensor!(y[i, j] = x[i] * x[j] - x[j]).to_vec(), pairs(|a, b| a.wrapping_mul(b).wrapping_sub(b)));
        assert_eq!(tensor!(y[i, j] = x[i] / (x[j] | 1)).to_vec(), pairs(|a, b| a.wrapping_div(b | 1)));
        assert_eq!(tensor!(y[i, j] = x[i] % (x[j] | 1)).to_vec(), pairs(|a, b| a.wrapping_rem(b | 1)));
        assert_eq!(tensor!(y[i, j] = x[i] < x[j]).to_vec(), pairs(|a, b| a < b));
        assert_eq!(tensor!(y[i, j] = maximum(x[i], x[j])).to_vec(), pairs(Ord::max));
        assert_eq!(tensor!(y[i, j] = x[i] & x[j] ^ 5 | x[j] >> 2).to_vec(), pairs(|a, b| a & b ^ 5 | b >> 2));
        assert_eq!(tensor!(y[i, j] = (x[i] << (x[j] & 7)) >> 1).to_vec(), pairs(|a, b| (a << (b & 7)) >> 1));
        assert_eq!((!&x ^ (&x >> 1)).to_vec(), EDGES.map(|a| !a ^ (a >> 1)));
        assert_eq!(x.cast::<f64>().to_vec(), EDGES.map(|a| a as f64));
        assert_eq!(x.flip::<0>().argsort::<0>().to_vec().last(), Some(&0));
        assert_eq!((x.min_all().item(), x.max_all().item()), (<$E>::MIN, <$E>::MAX));
        assert_eq!(Tensor::from([-1e30f32, 2.9, 1e30]).cast::<$E>().to_vec(), [<$E>::MIN, 2, <$E>::MAX]);
        assert_eq!(x.eq(<$E>::MAX).to_vec(), EDGES.map(|a| a == <$E>::MAX));
        assert!(x.to_string().contains(&<$E>::MAX.to_string()));
    })*};
}

#[test]
fn integers_of_every_width_act_as_rust_s() {
    on_every_path(|| {
        check!(i16 u16 u32 u64 i32);
    });
}

#[test]
fn a_shift_beyond_the_width_leaves_only_the_sign() {
    let (x, by) = (Tensor::from([-5i32, 5]), Tensor::from([32i32, 64, 1000]));
    assert_eq!(tensor!(y[i, j] = x[i] << by[j]).to_vec(), [0; 6]);
    assert_eq!(
        tensor!(y[i, j] = x[i] >> by[j]).to_vec(),
        [-1, -1, -1, 0, 0, 0]
    );
}

#[test]
fn unsigned_tensors_are_positions() {
    let x = Tensor::from([10.0f32, 20.0, 30.0]);
    let ids = Tensor::from([2u32, 0]);
    assert_eq!(tensor!(y[n] = x[ids[n]]).to_vec(), [30.0, 10.0]);
    let ids = Tensor::from_positions(&[1, 1], R1::<2>::default()).unwrap();
    assert_eq!(x.index_select::<0, _>(&ids).to_vec(), [20.0, 20.0]);
    let ids = Tensor::from([u64::MAX]);
    let message = panic_message(|| tensor!(y[n] = x[ids[n]]).to_vec());
    assert!(
        message.contains("out of range for axis 0 of `x`"),
        "{message}"
    );
}
