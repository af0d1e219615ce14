//! DLPack without another library: round trips, and structures that must be refused.

use indicial::{DlPack, ErrorKind, prelude::*};
use std::sync::Arc;

#[test]
fn a_round_trip_keeps_the_address_and_frees_once() {
    let shared: Arc<[i64]> = (0..6).collect();
    let whole = Tensor::<R2<2, 3>, i64>::from_shared(shared.clone(), (Const, Const)).unwrap();
    let managed = whole.slice(s![..;-1, 1..]).into_dlpack().unwrap().into_raw();
    drop(whole);
    // SAFETY: the structure is ours, and nothing writes its memory.
    let mut back = Tensor::<R2<2, 2>, i64>::from_dlpack(unsafe { DlPack::from_raw(managed) }).unwrap();
    assert_eq!(back.slice(s![1]).as_slice().unwrap().as_ptr(), &shared[1]);
    assert_eq!((back.to_vec(), Arc::strong_count(&shared)), (vec![4, 5, 1, 2], 2));
    back += 1;
    assert_eq!((shared[1], Arc::strong_count(&shared)), (1, 1));
}

#[test]
fn every_element_type_and_empty_tensors_travel() {
    for (dtype, sizes) in
        DType::ALL.into_iter().flat_map(|dtype| [&[][..], &[0, 3], &[2, 1]].map(|it| (dtype, it)))
    {
        let tensor = AnyTensor::from_vec(vec![3u8; sizes.iter().product()], sizes).unwrap().cast(dtype);
        let back = AnyTensor::from_dlpack(tensor.clone().into_dlpack().unwrap()).unwrap();
        assert_eq!(format!("{back:?}"), format!("{tensor:?}"));
    }
}

#[cfg(all(target_pointer_width = "64", target_endian = "little"))]
#[test]
fn what_cannot_be_used_is_refused_and_freed() {
    // Each case overwrites the byte at an offset of `DLManagedTensorVersioned`.
    for (offset, byte, kind, text) in [
        (0, 2, ErrorKind::Unsupported, "version 2.0"),
        (40, 2, ErrorKind::Device, "device of type 2"),
        (51, 255, ErrorKind::Shape, "axes"),
        (52, 5, ErrorKind::DType, "type code 5"),
        (54, 4, ErrorKind::DType, "4 lanes"),
        (72, 1, ErrorKind::Unsupported, "not aligned for f32"),
    ] {
        let shared: Arc<[f32]> = [1.0, 2.0].into();
        let managed = Tensor::<R1<1>>::from_shared(First(shared.clone()), (Const,)).unwrap().into_dlpack();
        let managed = managed.unwrap().into_raw();
        // SAFETY: the structure is ours, and the byte is within it. It then describes memory that exists.
        let error = AnyTensor::from_dlpack(unsafe {
            managed.cast::<u8>().add(offset).write(byte);
            DlPack::from_raw(managed)
        })
        .unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
        assert_eq!(Arc::strong_count(&shared), 1);
    }

    struct First(Arc<[f32]>);

    impl AsRef<[f32]> for First {
        fn as_ref(&self) -> &[f32] {
            &self.0[..1]
        }
    }
}
