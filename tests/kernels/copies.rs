use crate::support::*;
use indicial::prelude::*;

fn turns<E: Element>(rows: usize, columns: usize) {
    let value =
        |row: usize, column: usize| ((row * 31 + column * 17 + row * column / 7) % 127) as f32;
    let x = Tensor::from_fn_of((Dyn::<'r'>(rows), Dyn::<'c'>(columns)), |[row, column]| {
        value(row, column)
    });
    let x = x.cast::<E>();
    let turned = (0..columns).flat_map(|column| (0..rows).map(move |row| value(row, column)));
    let expected: Vec<_> = turned.collect();
    on_every_path(|| {
        assert!(
            x.t().contiguous().cast::<f32>().to_vec() == expected,
            "{rows} by {columns}"
        );
        assert!(
            x.flip::<0>()
                .t()
                .contiguous()
                .flip::<1>()
                .cast::<f32>()
                .to_vec()
                == expected,
            "{rows} by {columns}"
        );
    });
}

#[test]
fn transposed_copies_hold_every_element() {
    for (rows, columns) in [(16, 16), (17, 45), (130, 531), (600, 19)] {
        turns::<f32>(rows, columns);
        turns::<f64>(rows, columns);
        turns::<u8>(rows, columns);
    }
}

#[test]
fn so_do_those_that_are_too_large_for_the_cache() {
    turns::<f32>(2051, 2063);
    turns::<i64>(141, 15_001);
}
