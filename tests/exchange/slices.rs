use indicial::{ErrorKind, prelude::*};
use std::sync::Arc;

#[test]
fn a_vector_goes_in_and_out_at_one_address() {
    let elements = vec![1, 2, 3, 4, 5, 6];
    let address = elements.as_ptr();
    let mut tensor = Tensor::<R2<2, 3>, i32>::from_vec(elements, (Const, Const)).unwrap();
    tensor.as_mut_slice().unwrap()[4] = 50;
    assert_eq!(tensor.get([1, 1]), 50);
    let elements = tensor.into_vec();
    assert_eq!(
        (elements.as_ptr(), elements),
        (address, vec![1, 2, 3, 4, 50, 6])
    );
}

#[test]
fn shared_partial_and_reordered_tensors_are_copied() {
    let make = || Tensor::<R2<2, 2>, i32>::from_vec(vec![1, 2, 3, 4], (Const, Const)).unwrap();
    let (first, mut second) = (make(), make().transpose::<0, 1>());
    assert_eq!(second.as_mut_slice().unwrap(), [1, 3, 2, 4]);
    let mut clone = first.clone();
    clone.as_mut_slice().unwrap().fill(0);
    assert_eq!(first.clone().into_vec(), first.to_vec());
    assert_eq!(first.into_vec(), [1, 2, 3, 4]);
    let (row, transposed) = (make().slice(s![1]), make().transpose::<0, 1>());
    assert_eq!(
        (row.into_vec(), transposed.into_vec()),
        (vec![3, 4], vec![1, 3, 2, 4])
    );
}

#[test]
fn shared_and_borrowed_elements_are_read_in_place_and_never_written() {
    let shared: Arc<[f32]> = [1.0, 2.0].into();
    let mut tensor = Tensor::<R1<2>>::from_shared(shared.clone(), (Const,)).unwrap();
    assert_eq!(
        (
            tensor.as_slice().unwrap().as_ptr(),
            Arc::strong_count(&shared)
        ),
        (shared.as_ptr(), 2)
    );
    tensor += 1.0;
    assert_eq!(
        (tensor.to_vec(), &*shared, Arc::strong_count(&shared)),
        (vec![2.0, 3.0], &[1.0, 2.0][..], 1)
    );
    assert_eq!(
        Tensor::<R1<2>, u8>::from_shared([7, 8], (Const,))
            .unwrap()
            .to_vec(),
        [7, 8]
    );
    assert_eq!(
        Tensor::<R1<3>>::from_shared(shared.clone(), (Const,))
            .unwrap_err()
            .kind(),
        ErrorKind::Shape
    );

    // SAFETY: the tensor is dropped before `shared`.
    let borrowed = unsafe { Tensor::<R1<2>>::borrow_slice(&shared, (Const,)) }.unwrap();
    assert_eq!(borrowed.as_slice().unwrap().as_ptr(), shared.as_ptr());
    assert_eq!(
        ((borrowed * 2.0).to_vec(), &*shared),
        (vec![2.0, 4.0], &[1.0, 2.0][..])
    );
}

#[test]
fn a_write_through_a_slice_cannot_corrupt_a_gradient() {
    let mut weights = Tensor::from([3.0f32]).requires_grad();
    let loss = weights.square().sum_all();
    assert_eq!(
        weights.as_mut_slice().unwrap_err().kind(),
        ErrorKind::Gradient
    );
    no_grad(|| weights.as_mut_slice().unwrap()[0] = 100.0);
    assert_eq!(loss.backward().of(&weights).to_vec(), [6.0]);
}
