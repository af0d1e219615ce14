//! What the library writes, opened by the programs whose formats these are.

use crate::{python, support::*};
use indicial::{Npz, prelude::*};
use tempfile::TempDir;

#[test]
fn numpy_scipy_and_safetensors_read_the_same_values() -> indicial::Result<()> {
    let Some(mut python) = python::interpreter("reading our files in Python") else {
        return Ok(());
    };
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);

    let types = [
        DType::F16,
        DType::F32,
        DType::F64,
        DType::I8,
        DType::U8,
        DType::I32,
        DType::I64,
        DType::Bool,
    ];
    let mut tensors = types
        .map(|dtype| (dtype.name(), AnyTensor::from(counting()).cast(dtype)))
        .to_vec();
    tensors.extend([
        ("transposed", counting().transpose::<0, 2>().into()),
        ("strided", counting().slice(s![.., ..;-2, 1]).into()),
        ("vector", counting().slice(s![1, 2]).into()),
        ("scalar", Tensor::from(2.5f32).into()),
        ("größe", Tensor::<R2<0, 3>>::zeros().into()),
    ]);
    tensors
        .iter()
        .try_for_each(|(name, tensor)| tensor.save_npy(path(&format!("{name}.npy"))))?;
    Npz::save(path("stored.npz"), &tensors)?;
    Npz::save_compressed(path("compressed.npz"), &tensors)?;
    let numbered = ODD_NAMES
        .into_iter()
        .zip(0..)
        .map(|(name, n)| (name, Tensor::from(n).into()));
    Npz::save_compressed(path("names.npz"), &Vec::from_iter(numbered))?;
    Safetensors::save(path("single.safetensors"), &tensors, &[("key", "text")])?;
    Safetensors::save_sharded(path("model.safetensors.index.json"), &tensors, &[], 200)?;

    let dense = (Tensor::from(MATRIX) * 0.1).cast::<f32>();
    Csr::from_dense(&dense).save_npz(path("csr.npz"))?;
    Coo::from_dense(&dense).save_npz(path("coo.npz"))?;
    Csr::from_dense(&dense).save_matrix_market(path("sparse.mtx"))?;
    dense.save_matrix_market(path("dense.mtx"))?;
    Coo::from_dense(&Tensor::from(MATRIX).cast::<i32>())
        .save_matrix_market(path("integers.mtx"))?;

    let printed = python::output(
        python
            .arg("-c")
            .arg(include_str!("peers.py"))
            .current_dir(&folder),
    );
    assert_eq!(printed.trim(), "all equal");
    Ok(())
}
