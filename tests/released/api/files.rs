//! Files, and exchange with other libraries.

use super::support::*;
use indicial::{Result, prelude::*};

#[test]
fn single_tensors() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [npy, text] = ["x.npy", "x.mtx"].map(|name| folder.path().join(name));
    wide().save_npy(&npy)?;
    AnyTensor::load_npy(&npy)?.save_npy(&npy)?;
    assert_eq!(Tensor::load_npy(&npy)?, wide());
    wide().save_matrix_market(&text)?;
    assert_eq!(Tensor::<Wide>::load_matrix_market(&text)?, wide());
    Ok(())
}

#[test]
fn archives() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let tensors = [("x", AnyTensor::from(wide()))];
    Npz::save(path("stored.npz"), &tensors)?;
    Npz::save_compressed(path("deflated.npz"), &tensors)?;
    for name in ["stored.npz", "deflated.npz"] {
        let file = Npz::open(path(name))?.with_limit(1u64 << 20);
        assert!(file.contains("x") && file.names() == vec![String::from("x")]);
        assert_eq!((file.get::<Wide, f32>("x")?, file.get_any("x")?.dtype()), (wide(), DType::F32));
    }
    Safetensors::save(path("whole.safetensors"), &tensors, &[("note", "kept")])?;
    Safetensors::save_sharded(path("model.safetensors.index.json"), &tensors, &[("note", "kept")], 1usize << 20)?;
    for name in ["whole.safetensors", "model.safetensors.index.json"] {
        let file = Safetensors::open(path(name))?;
        assert!(file.contains("x") && file.names() == vec![String::from("x")]);
        assert_eq!((file.get::<Wide, f32>("x")?, file.get_any("x")?.dtype()), (wide(), DType::F32));
        assert_eq!(file.metadata("note"), Some("kept"));
    }
    Ok(())
}

#[test]
#[cfg(feature = "image")]
fn images() {
    let folder = tempfile::tempdir().unwrap();
    let error = Tensor::<(Any, Any, Const<3>), u8>::load_image(folder.path().join("absent.png")).unwrap_err();
    assert_eq!(error.kind(), indicial::ErrorKind::Io);
}

#[test]
#[cfg(feature = "dlpack")]
fn dlpack() -> Result<()> {
    use indicial::DlPack;
    let pointer: std::ptr::NonNull<std::ffi::c_void> = wide().into_dlpack()?.into_raw();
    // SAFETY: each pointer is to a structure of that version, which nothing else owns.
    let (current, legacy) =
        unsafe { (DlPack::from_raw(pointer), DlPack::from_raw_legacy(wide().into_dlpack_legacy()?.into_raw())) };
    assert_eq!(Tensor::from_dlpack(legacy)?, wide());
    assert_eq!(Tensor::from_dlpack(AnyTensor::from_dlpack(current)?.into_dlpack()?)?, wide());
    Ok(())
}

#[test]
#[cfg(feature = "ndarray")]
fn ndarray() -> Result<()> {
    let mut x = wide();
    x.as_ndarray_mut()?[[0, 0]] = 9.0;
    assert_eq!(x.as_ndarray()?[[0, 0]], 9.0);
    let array: ndarray::Array2<f32> = x.clone().into_ndarray();
    // SAFETY: the tensor is dropped before the array.
    assert_eq!(unsafe { Tensor::borrow_ndarray(array.view())? }, x);
    assert_eq!(Tensor::try_from(array.view())?, x);
    assert_eq!(Tensor::try_from(array.to_shared())?, x);
    assert_eq!(Tensor::try_from(array)?, x);
    Ok(())
}

#[test]
#[cfg(feature = "serde")]
fn serde() -> serde_json::Result<()> {
    let text = r#"{"shape":[2],"data":{"f32":[1.0,2.0]}}"#;
    assert_eq!(serde_json::to_string(&serde_json::from_str::<Tensor<R1<2>>>(text)?)?, text);
    assert_eq!(serde_json::to_string(&serde_json::from_str::<AnyTensor>(text)?)?, text);
    Ok(())
}
