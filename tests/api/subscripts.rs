use crate::support::*;
use indicial::prelude::*;

#[test]
fn offsets_steps_and_constants() {
    let x = counting::<R1<10>>();
    let (start, step) = (7usize, -3i32);
    assert_eq!(tensor!(g[i < 9] = x[i + 1] - x[i + 0]).to_vec(), [1.0; 9]);
    assert_eq!(
        tensor!(y[i < 3] = x[{ start } + { step } * i]).to_vec(),
        [7.0, 4.0, 1.0]
    );
    assert_eq!(tensor!(y[i < 2] = x[2 * (i + 1) - -1]).to_vec(), [3.0, 5.0]);
    assert_eq!(tensor!(y[] = x[4] + x[{start + 1}]).item(), 12.0);
    assert_eq!(
        tensor!(y[i < 5] = x[i / 2] + 10.0 * x[(i - 1) % 3]).to_vec(),
        [20.0, 0.0, 11.0, 21.0, 2.0]
    );
}

#[test]
fn an_undeclared_index_gets_the_largest_range_that_fits() {
    let x = counting::<R1<10>>();
    let tail: Tensor<R1<3>> = tensor!(y[i] = x[i + 7]);
    assert_eq!(tail.to_vec(), [7.0, 8.0, 9.0]);
    let thirds: Tensor<R1<3>> = tensor!(y[i] = x[3 * i + 1]);
    assert_eq!(thirds.to_vec(), [1.0, 4.0, 7.0]);
    let reversed: Tensor<R1<5>> = tensor!(y[i] = x[9 - 2 * i]);
    assert_eq!(reversed.to_vec(), [9.0, 7.0, 5.0, 3.0, 1.0]);
    let doubled: Tensor<R1<6>> = tensor!(y[i] = tail[i / 2]);
    assert_eq!(doubled.to_vec(), [7.0, 7.0, 8.0, 8.0, 9.0, 9.0]);
    let pairs: Tensor<R1<5>> = tensor!(y[i] = x[2 * i] + x[2 * i + 1] + pad(x[i + 8], 0.0));
    assert_eq!(pairs.to_vec(), [9.0, 14.0, 9.0, 13.0, 17.0]);
    let flipped: Tensor<R1<8>> = tensor!(y[i] = x[i + 2 - p] * tail[p]);
    assert_eq!(flipped.get([0]), 22.0);
}

#[test]
fn ranges_are_literals_constants_dims_or_counts() {
    const WIDTH: usize = 3;
    let x = counting::<R1<10>>();
    let (count, batch) = (2usize, Dyn::<'b'>(2));
    let y: Tensor<(Const<3>, Dyn<'_'>, Dyn<'b'>, Dyn<'_'>)> =
        tensor!(y[i < WIDTH, j < count, k < batch, l] = x[i + j + k + l] where l < {count - 1});
    assert_eq!(y.sizes(), [3, 2, 2, 1]);
    assert_eq!(
        y.to_vec(),
        [0.0, 1.0, 1.0, 2.0, 1.0, 2.0, 2.0, 3.0, 2.0, 3.0, 3.0, 4.0]
    );
    let untyped = 2;
    assert_eq!(
        tensor!(y[i < untyped] = x[{ untyped } + i]).to_vec(),
        [2.0, 3.0]
    );
}

#[test]
fn groups_split_and_merge() {
    let x = counting::<R2<2, 6>>();
    let split: Tensor<R3<3, 2, 2>> = tensor!(q[h < 3, t, d] = x[t, (h, d)]);
    assert_eq!(
        split.to_vec(),
        [0.0, 1.0, 6.0, 7.0, 2.0, 3.0, 8.0, 9.0, 4.0, 5.0, 10.0, 11.0]
    );
    let merged: Tensor<R2<2, 6>> = tensor!(y[t, (h, d)] = split[h, t, d]);
    assert_eq!(merged.to_vec(), x.to_vec());
    let interleaved: Tensor<R1<12>> = tensor!(y[(c, t)] = x[t, c]);
    assert_eq!(interleaved.to_vec()[..4], [0.0, 6.0, 1.0, 7.0]);

    let rows = x.try_into_shape::<(Dyn<'r'>, Const<6>)>().unwrap();
    let (all, two) = (Dyn::<'n'>(12), Dyn::<'r'>(2));
    let flat: Tensor<(Dyn<'n'>,)> = tensor!(y[(r, c) < all] = rows[r, c]);
    assert_eq!(
        tensor!(y[r < two] = sum[c < 6](flat[(r, c)])).to_vec(),
        [15.0, 51.0]
    );
}

#[test]
fn gathers() {
    let (table, ids) = (counting::<R2<4, 2>>(), Tensor::from([[3u8, 0], [1, 1]]));
    let rows: Tensor<R3<2, 2, 2>> = tensor!(e[b, t, c] = table[ids[b, t], c]);
    assert_eq!(rows.to_vec(), [6.0, 7.0, 0.0, 1.0, 2.0, 3.0, 2.0, 3.0]);
    assert_eq!(
        tensor!(e[.., c] = table[ids[..], c]).to_vec(),
        rows.to_vec()
    );
    let order = Tensor::from([1i64, 0]);
    assert_eq!(
        tensor!(y[n] = table[3 - ids[order[n], 0], order[n]]).to_vec(),
        [5.0, 0.0]
    );
    let best = tensor! {
        at[c] = argmax[r](table[r, c]);
        best[c] = table[at[c], 1 - c]
    };
    assert_eq!(best.to_vec(), [7.0, 6.0]);
}

#[test]
fn padding_and_untaken_branches_raise_no_error() {
    let (x, labels) = (
        Tensor::from([1.0f32, 2.0, 3.0]),
        Tensor::from([2i64, -100, 0]),
    );
    assert_eq!(
        tensor!(y[i < 5] = pad(x[i - 1], -1.0)).to_vec(),
        [-1.0, 1.0, 2.0, 3.0, -1.0]
    );
    assert_eq!(
        tensor!(y[n] = pad(x[labels[n]], x[n] * 10.0)).to_vec(),
        [3.0, 20.0, 1.0]
    );
    assert_eq!(
        tensor!(y[n] = if labels[n] >= 0 { x[labels[n]] } else { 0.0 }).to_vec(),
        [3.0, 0.0, 1.0]
    );
    assert_eq!(
        tensor!(
            y[i] = if i == 0 {
                0.0
            } else if i < 2 {
                x[i - 1]
            } else {
                -x[i]
            }
        )
        .to_vec(),
        [0.0, 1.0, -3.0]
    );
    assert_eq!(
        tensor!(y[n] = labels[n] != 0 && 6 / labels[n] > 2).to_vec(),
        [true, false, false]
    );
}

#[test]
fn leading_axes_may_be_any_number() {
    let (w, x) = (Tensor::from([[1.0f32], [10.0]]), counting::<R3<2, 1, 2>>());
    let y: Tensor<R3<2, 1, 1>> = tensor!(y[.., o] = x[.., i] * w[i, o]);
    assert_eq!(y.to_vec(), [10.0, 32.0]);
    let vector = Tensor::from([4.0f32, 5.0]);
    let y: Tensor<R1<1>> = tensor!(y[.., o] = vector[.., i] * w[i, o]);
    assert_eq!(y.item(), 54.0);
    let deep = counting::<R4<1, 2, 3, 4>>();
    let turned: Tensor<R4<1, 4, 3, 2>> = tensor!(y[.., c, b, a] = deep[.., a, b, c]);
    assert_eq!(turned.get([0, 3, 2, 1]), 23.0);
}
