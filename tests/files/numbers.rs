//! Complex, unsigned and 8-bit float elements in files.

use crate::{python, support::*};
use indicial::{Complex, prelude::*};
use tempfile::TempDir;

const PREAMBLE: &str = "
import numpy as np, scipy.io, scipy.sparse as sp
z = np.array([[0.1, 2 - 3j], [2 + 3j, 0]])
";

#[test]
fn complex_and_unsigned_files_cross_both_ways() -> indicial::Result<()> {
    let folder = TempDir::new().unwrap();
    let run = |script: &str| {
        let mut python = python::interpreter("complex files")?;
        Some(python::output(
            python
                .arg("-c")
                .arg([PREAMBLE, script].concat())
                .current_dir(&folder),
        ))
    };
    let written = run("
np.save('z.npy', np.asfortranarray(z.astype('>c16')))
np.save('u.npy', np.array([1, 2**64 - 1], '>u8'))
scipy.io.mmwrite('dense.mtx', z, symmetry='hermitian')
scipy.io.mmwrite('sparse.mtx', sp.coo_array(z), symmetry='hermitian')
sp.save_npz('csr.npz', sp.csr_array(z))
");
    if written.is_none() {
        return Ok(());
    }
    let path = |name: &str| folder.path().join(name);
    let expected =
        [(0.1, 0.0), (2.0, -3.0), (2.0, 3.0), (0.0, 0.0)].map(|(re, im)| Complex::new(re, im));
    let z = Tensor::<R2<2, 2>, Complex<f64>>::load_npy(path("z.npy"))?;
    let sparse = Csr::<R2<2, 2>, Complex<f64>>::load_matrix_market(path("sparse.mtx"))?;
    for found in [
        z.clone(),
        sparse.to_dense(),
        Tensor::load_matrix_market(path("dense.mtx"))?,
        Csr::load_npz(path("csr.npz"))?.to_dense(),
    ] {
        assert_eq!(found.to_vec(), expected);
    }
    let u = Tensor::<R1<2>, u64>::load_npy(path("u.npy"))?;
    assert_eq!(u.to_vec(), [1, u64::MAX]);

    z.t().save_npy(path("z.npy"))?;
    z.save_matrix_market(path("dense.mtx"))?;
    sparse.save_matrix_market(path("sparse.mtx"))?;
    sparse.save_npz(path("csr.npz"))?;
    let tensors = [("u", u.into()), ("z", z.cast::<Complex<f32>>().into())];
    Safetensors::save(path("both.safetensors"), &tensors, &[])?;
    let printed = run("
from safetensors.numpy import load_file
both = load_file('both.safetensors')
found = [np.load('z.npy').T, scipy.io.mmread('dense.mtx'), scipy.io.mmread('sparse.mtx').toarray()]
print([bool((it == z).all()) for it in found + [sp.load_npz('csr.npz').toarray()]], both['u'].tolist())
assert (both['z'] == z.astype('c8')).all()
");
    assert_eq!(
        printed.unwrap().trim(),
        "[True, True, True, True] [1, 18446744073709551615]"
    );
    Ok(())
}

#[test]
fn eight_bit_floats_load_widened() {
    // The greatest value, the least one, 1, -1.5 and NaN of each format.
    for (format, bytes, expected) in [
        (
            "F8_E4M3",
            [0x7E, 0x01, 0x38, 0xBC, 0x7F],
            [448.0, 2f32.powi(-9), 1.0, -1.5],
        ),
        (
            "F8_E5M2",
            [0x7B, 0x01, 0x3C, 0xBE, 0x7F],
            [57344.0, 2f32.powi(-16), 1.0, -1.5],
        ),
    ] {
        let header = format!(r#"{{"x":{{"dtype":"{format}","shape":[5],"data_offsets":[0,5]}}}}"#);
        let length = (header.len() as u64).to_le_bytes();
        let file = Scratch::new(
            "x.safetensors",
            [&length, header.as_bytes(), &bytes].concat(),
        );
        let x = Safetensors::open(&file.path).unwrap().get_any("x").unwrap();
        let values = x
            .cast(DType::F32)
            .try_into_tensor::<R1<5>, f32>()
            .unwrap()
            .to_vec();
        assert_eq!(values[..4], expected);
        assert!(values[4].is_nan());
    }
}
