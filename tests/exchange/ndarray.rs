use indicial::{ErrorKind, prelude::*};
use ndarray::{Array, Array3, Axis, Slice};

type Cube = Tensor<(Dyn<'a'>, Dyn<'b'>, Dyn<'c'>), i32>;

/// Permuted, reversed and strided at random, and sometimes empty.
fn arrays() -> impl Iterator<Item = Array3<i32>> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..300).map(move |_| {
        let mut axes = [0, 1, 2];
        rng.shuffle(&mut axes);
        let mut array = Array::from_iter(0..24)
            .into_shape_with_order((2, 3, 4))
            .unwrap()
            .permuted_axes(axes);
        for axis in 0..3 {
            let (start, step) = (
                rng.choice([0, 0, 0, 0, 1, 2]).unwrap(),
                rng.choice([1, 1, -1, -1, 2, -2]).unwrap(),
            );
            array.slice_axis_inplace(Axis(axis), Slice::new(start, None, step));
        }
        array
    })
}

#[test]
fn arrays_and_views_go_both_ways_at_one_address() {
    for array in arrays() {
        let (expected, address) = (array.clone(), array.first().map(std::ptr::from_ref));
        let mut tensor = Cube::try_from(array).unwrap();
        assert_eq!(tensor.to_vec(), Vec::from_iter(expected.iter().copied()));
        let view = tensor.as_ndarray().unwrap();
        assert_eq!(
            (view.first().map(std::ptr::from_ref), view),
            (address, expected.view())
        );

        tensor
            .as_ndarray_mut()
            .unwrap()
            .indexed_iter_mut()
            .for_each(|((i, _, _), it)| *it += 100 * i as i32);
        let changed = Array3::from_shape_fn(expected.dim(), |at| expected[at] + 100 * at.0 as i32);
        assert_eq!(tensor.to_vec(), Vec::from_iter(changed.iter().copied()));

        let owned = tensor.into_ndarray();
        assert_eq!(owned, changed);
        assert!(owned.len() < 24 || owned.first().map(std::ptr::from_ref) == address);
    }
}

#[test]
fn shared_arrays_and_borrowed_views_are_read_in_place_and_never_written() {
    for array in arrays().map(Array::into_shared) {
        let (expected, address) = (
            Vec::from_iter(array.iter().copied()),
            array.first().map(std::ptr::from_ref),
        );
        // SAFETY: the tensor is dropped before `array`.
        let borrowed = unsafe { Cube::borrow_ndarray(array.view()) }.unwrap();
        for mut tensor in [Cube::try_from(array.clone()).unwrap(), borrowed] {
            assert_eq!(
                tensor.as_ndarray().unwrap().first().map(std::ptr::from_ref),
                address
            );
            assert_eq!(tensor.to_vec(), expected);
            tensor.as_ndarray_mut().unwrap().fill(-1);
        }
        assert_eq!(Cube::try_from(array.view()).unwrap().to_vec(), expected);
    }
}

#[test]
fn a_write_is_seen_in_no_other_tensor_and_at_one_position() {
    let row = Tensor::from([1.0f32, 2.0]);
    let mut repeated: Tensor<R2<2, 2>> = tensor!(y[i < 2, j] = row[j]);
    assert_eq!(
        repeated.as_ndarray().unwrap(),
        ndarray::array![[1.0, 2.0], [1.0, 2.0]]
    );
    repeated.as_ndarray_mut().unwrap()[[0, 1]] = 9.0;
    assert_eq!(
        (repeated.to_vec(), row.to_vec()),
        (vec![1.0, 9.0, 1.0, 2.0], vec![1.0, 2.0])
    );
    assert_eq!(Tensor::from(3u8).into_ndarray()[()], 3);
}

#[test]
fn another_shape_is_an_error() {
    let error = Tensor::<R2<2, 3>>::try_from(Array::<f32, _>::zeros(vec![3, 2])).unwrap_err();
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::Shape, "expected shape [2, 3], found [3, 2]")
    );
}
