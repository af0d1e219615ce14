use crate::support::*;
use indicial::prelude::*;

fn table() -> Tensor<R2<2, 3>> {
    counting().to(&Device::cpu())
}

#[test]
fn iteration_is_row_major_for_any_strides() {
    let x = table().t();
    assert_eq!(
        Vec::from_iter(x.iter().copied()),
        [0.0, 3.0, 1.0, 4.0, 2.0, 5.0]
    );
    assert_eq!(x.iter().next_back(), Some(&5.0));
    assert_eq!((x.iter().len(), x.iter().sum::<f32>()), (6, 15.0));
    assert_eq!(x.narrow::<0>(1, 0).iter().next(), None);
    let squares: Tensor<(Dyn<'n'>,), i32> = (1..4).map(|n| n * n).collect();
    assert_eq!(squares.to_vec(), [1, 4, 9]);
}

#[test]
fn writing_an_element_leaves_other_tensors_alone() {
    let original = table();
    let mut x = original.t();
    x[[2, 1]] += 10.0;
    x.iter_mut().for_each(|element| *element *= 2.0);
    assert_eq!((x[[2, 1]], x[[0, 1]], original[[1, 2]]), (30.0, 6.0, 5.0));

    let mut repeated = original.at::<0>(1).broadcast_to(R2::<2, 3>::default());
    repeated[[0, 0]] = -1.0;
    assert_eq!(repeated.to_vec(), [-1.0, 4.0, 5.0, 3.0, 4.0, 5.0]);

    let message = panic_message(|| original[[2, 0]]);
    assert!(
        message.contains("[2, 0]") && message.contains("[2, 3]"),
        "{message}"
    );
}

#[test]
fn closures_see_each_element_but_no_tracked_tensor() {
    let x = table();
    assert_eq!(x.t().map(|v| v as u16 * 2).to_vec(), [0, 6, 2, 8, 4, 10]);
    assert_eq!(
        x.zip_map(&x.flip::<1>(), |a, b| a > b).to_vec(),
        [false, false, true, false, false, true]
    );
    assert!(
        panic_message(|| x.clone().requires_grad().map(f32::cbrt))
            .contains("a closure has no gradient")
    );
}
