use crate::support::panic_message;
use indicial::prelude::*;

type Any = Dyn<'_'>;

fn matrix(rows: usize, columns: usize) -> Tensor<(Any, Any)> {
    Tensor::ones_of((Dyn(rows), Dyn(columns)))
}

macro_rules! assert_panics {
    ($($work:expr => $message:literal;)*) => {
        $(assert_eq!(panic_message(|| $work), $message);)*
    };
}

#[test]
fn a_panic_names_the_operation_and_the_sizes() {
    let (x, ids) = (matrix(2, 3), Tensor::from([0i64, 3]));
    assert_panics! {
        &x + matrix(2, 4) => "`+`: cannot broadcast [2, 3] with [2, 4]: 3 is not 4";
        &x * matrix(1, 3) => "`*`: cannot broadcast [2, 3] with [1, 3]: 2 is not 1; a `Dyn` axis does not stretch";
        x.matmul(&x) => "cannot matmul [2, 3] by [2, 3]: 3 is not 2";
        (&x, &matrix(3, 3)).concat_as::<1, Any>() => "`concat` along axis 1: tensor 0 is [2, 3], but tensor 1 is [3, 3]";
        (&x, &x).concat_as::<0, Const<5>>() => "`concat_as` gives [4, 3], not [5, _]";
        [x.clone()][..0].stack::<0>() => "`stack` needs at least one tensor";
        x.reshape_to((Const::<5>,)) => "cannot reshape [2, 3] to [5]: 6 elements are not 5";
        x.reshape_infer::<(Any, Const<4>)>() => "cannot reshape [2, 3] to [_, 4]";
        x.slice(s![.., 1..4]) => "`slice`: range 1..4;1 does not fit axis 1 of [2, 3]";
        x.slice(s![..;x.len() - 6]) => "`slice`: range ..;0 does not fit axis 0 of [2, 3]";
        x.at::<0>(-3) => "`at`: position -3 is out of range for axis 0 of [2, 3]";
        x.narrow::<1>(2, usize::MAX) => "`narrow`: 18446744073709551615 positions from 2 do not fit axis 1 of [2, 3]";
        x.split::<1>(&[1, 1]) => "`split`: the lengths [1, 1] do not add up to axis 1 of [2, 3]";
        x.chunk_as::<1, 2, Any>() => "`chunk`: axis 1 of [2, 3] is not 2 equal parts";
        x.diagonal::<0, 1>() => "`diagonal`: axes 0 and 1 of [2, 3] differ in size";
        x.topk::<0, 3>() => "`topk`: cannot take 3 elements from axis 0 of [2, 3]";
        matrix(2, 0).max::<1>() => "`max`: `max` over an empty range: `axis 1` < 0";
        x.index_select::<1, _>(&ids) => "`index_select`: position 3 (read from `positions`) is out of range for axis 1 of `input`, whose size is 3";
        ids.one_hot(Const::<3>) => "`one_hot`: position 3 (read from `input`) is out of range for axis 0 of `one_hot`, whose size is 3";
        ids.flip::<0>().searchsorted(&ids, Side::Left) => "`searchsorted`: the edges are out of order at positions 0 and 1";
        Tensor::arange(0, 5, 0) => "`arange`: cannot count from 0 to 5 in steps of 0";
        Tensor::<R1<1>>::uniform(1.0, 1.0, &mut Rng::new(0)) => "`uniform`: cannot draw from 1..1";
        x.to(&Device::cpu()).set([2, 0], 0.0) => "position [2, 0] is outside a tensor of shape [2, 3]";
    }
}

#[test]
fn a_failed_update_changes_nothing() {
    let mut x = Tensor::from([6i32, 6, 6]);
    assert!(panic_message(|| x /= Tensor::from([2, 3, 0])).contains("division by zero"));
    assert!(
        panic_message(|| x.scatter_add::<0, _>(&Tensor::from([0, 3]), &Tensor::from([1, 1])))
            .contains("out of range")
    );
    assert_eq!(x.to_vec(), [6; 3]);
}
