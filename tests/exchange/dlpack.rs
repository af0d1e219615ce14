//! DLPack without another library: round trips, and structures that must be refused.

use indicial::{DlPack, ErrorKind, prelude::*};
use std::{cell::Cell, sync::Arc};

fn round_trip(tensor: Tensor<R2<2, 2>, i64>) -> Tensor<R2<2, 2>, i64> {
    let managed = tensor.into_dlpack().unwrap().into_raw();
    // SAFETY: the structure is ours, and nothing else uses its memory.
    Tensor::from_dlpack(unsafe { DlPack::from_raw(managed) }).unwrap()
}

fn address(tensor: &Tensor<R2<2, 2>, i64>) -> *const i64 {
    tensor.slice(s![0, 0]).as_slice().unwrap().as_ptr()
}

#[test]
fn a_round_trip_of_memory_with_one_user_keeps_the_address() {
    let part = Tensor::from([[0i64, 1, 2], [3, 4, 5]])
        .slice(s![.., 1..])
        .t();
    let before = address(&part);
    let mut back = round_trip(part);
    back += 1;
    assert_eq!((address(&back), back.to_vec()), (before, vec![2, 5, 3, 6]));
}

#[test]
fn what_is_shared_read_only_reversed_or_overlapping_is_exported_as_a_copy() {
    let kept = Tensor::from([[1i64, 2], [3, 4]]);
    let shared: Arc<[i64]> = (0..4).collect();
    let read_only = Tensor::from_shared(shared.clone(), (Const, Const)).unwrap();
    let reversed = Tensor::from([[1i64, 2], [3, 4]]).flip::<0>();
    let overlapping = Tensor::from([1i64, 2]).broadcast_to((Const, Const));
    for tensor in [kept.clone(), read_only, reversed, overlapping] {
        let (before, values) = (address(&tensor), tensor.to_vec());
        let back = round_trip(tensor);
        assert_ne!(address(&back), before);
        assert_eq!(
            (back.layout().strides(), back.to_vec()),
            (&[2, 1][..], values)
        );
    }
    assert_eq!(Arc::strong_count(&shared), 1);
}

#[test]
fn every_element_type_and_empty_tensors_travel() {
    for (dtype, sizes) in DType::ALL
        .into_iter()
        .flat_map(|dtype| [&[][..], &[0, 3], &[2, 1]].map(|it| (dtype, it)))
    {
        let tensor = AnyTensor::from_vec(vec![3u8; sizes.iter().product()], sizes)
            .unwrap()
            .cast(dtype);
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
        let managed = Tensor::from([1.0f32, 2.0])
            .slice(s![..1])
            .into_dlpack()
            .unwrap()
            .into_raw();
        let deletions = DELETIONS.get();
        // SAFETY: the structure is ours, and both fields are within it. It then describes memory that exists.
        let error = AnyTensor::from_dlpack(unsafe {
            DELETER.set(Some(
                managed
                    .byte_add(DELETER_AT)
                    .cast::<Deleter>()
                    .replace(counting_deleter),
            ));
            managed.cast::<u8>().add(offset).write(byte);
            DlPack::from_raw(managed)
        })
        .unwrap_err();
        assert!(
            error.kind() == kind && error.to_string().contains(text),
            "{error:?}"
        );
        assert_eq!(DELETIONS.get(), deletions + 1);
    }

    type Deleter = unsafe extern "C" fn(*mut std::ffi::c_void);
    const DELETER_AT: usize = 16;

    thread_local! {
        static DELETER: Cell<Option<Deleter>> = const { Cell::new(None) };
        static DELETIONS: Cell<usize> = const { Cell::new(0) };
    }

    unsafe extern "C" fn counting_deleter(managed: *mut std::ffi::c_void) {
        DELETIONS.set(DELETIONS.get() + 1);
        // SAFETY: this is the structure's own deleter.
        unsafe { DELETER.get().unwrap()(managed) }
    }
}
