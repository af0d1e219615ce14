//! No damage to a file makes its reader panic or ask for much memory. `MUTATIONS` sets how many are tried.

use crate::{allocations::largest, support::*};
use indicial::{Gguf, Npz, Result, prelude::*};
use std::{fs, panic, path::Path};

const NUMBERS: [&str; 8] = [
    "0",
    "-1",
    "1",
    "7",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "99999999999999999999999",
];

fn mutate(bytes: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    if bytes.is_empty() {
        return;
    }
    let at = rng.usize(..bytes.len());
    let end = bytes.len().min(at + rng.usize(1..9));
    match rng.u8(..12) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        3 | 4 => bytes[at..end].fill(rng.choice([0, 0x7F, 0xFF]).unwrap()),
        5..=7 => {
            if let Some(digit) = (at..bytes.len()).find(|&at| bytes[at].is_ascii_digit()) {
                let number = rng.choice(NUMBERS).unwrap();
                bytes.splice(digit..=digit, number.bytes());
            }
        }
        8 | 9 => bytes[at] ^= 1 << rng.u8(..8),
        _ => bytes[at] = rng.u8(..),
    }
}

fn rounds() -> u64 {
    std::env::var("MUTATIONS").map_or(300, |count| count.parse().unwrap())
}

/// Runs a reader, which may succeed. It returns whether it did.
fn survives(what: &str, path: &Path, read: fn(&Path) -> Result<()>) -> bool {
    let (outcome, bytes) = largest(|| panic::catch_unwind(|| read(path)));
    assert!(bytes < 64 << 20, "{what} asked for {bytes} bytes");
    let outcome = outcome.unwrap_or_else(|_| panic!("{what} panicked"));
    outcome
        .map_err(|error| assert_says(&error, path.parent().unwrap(), &[]))
        .is_ok()
}

fn damage(names: &[&str], read: fn(&Path) -> Result<()>) {
    for name in names {
        let original = fs::read(fixture(name)).unwrap();
        let file = Scratch::new(name, &original);
        for shard in [
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
        ] {
            fs::copy(fixture(shard), file.path.with_file_name(shard)).unwrap();
        }
        read(&file.path).unwrap();
        let is_refused = |&seed: &u64| {
            let (mut bytes, rng) = (original.clone(), &mut fastrand::Rng::with_seed(seed));
            (0..rng.u8(1..4)).for_each(|_| mutate(&mut bytes, rng));
            // Some file systems flush a file that is overwritten, which is slow.
            fs::remove_file(&file.path)
                .and_then(|()| fs::write(&file.path, bytes))
                .unwrap();
            !survives(&format!("{name} with seed {seed}"), &file.path, read)
        };
        assert!((0..rounds()).filter(is_refused).count() > 0);
    }
}

/// Reads every element, so that a tensor which reaches past its memory would show.
fn touch(tensor: AnyTensor) {
    if !tensor.layout().is_empty() {
        assert_eq!(
            tensor.cast(DType::F64).cast(DType::Bool).sizes(),
            tensor.sizes()
        );
    }
}

fn load_sparse(path: &Path) -> Result<()> {
    Csr::<Matrix, f64>::load_npz(path)
        .map(|matrix| assert_eq!(matrix.transpose().nnz(), matrix.nnz()))
}

#[test]
fn npy() {
    damage(
        &["version_1.npy", "version_3.npy", "fortran_big_endian.npy"],
        |path| AnyTensor::load_npy(path).map(touch),
    );
}

#[test]
fn npz() {
    damage(&["compressed.npz"], |path| {
        let file = Npz::open(path)?;
        file.names()
            .iter()
            .try_for_each(|name| file.get_any(name).map(touch))
    });
    damage(&["csr.npz", "coo.npz"], load_sparse);
}

/// A checksum stops most damage to an archive, so this changes the arrays and writes them properly.
#[test]
fn the_arrays_of_a_sparse_matrix() {
    for name in ["csr.npz", "csc.npz", "coo.npz", "bsr.npz", "dia.npz"] {
        let (original, file) = (Npz::open(fixture(name)).unwrap(), Scratch::new(name, ""));
        let format = Tensor::<R1<3>, u8>::from_fn(|[at]| name.as_bytes()[at]);
        let arrays = original
            .names()
            .into_iter()
            .filter_map(|name| Some((original.get_any(&name).ok()?, name)));
        let arrays: Vec<_> = arrays.map(|(array, name)| (name, array)).collect();
        for seed in 0..=rounds() / 3 {
            let (mut arrays, rng) = (arrays.clone(), &mut fastrand::Rng::with_seed(seed));
            let (_, array) = rng.choice(&mut arrays).unwrap();
            if seed > 0 {
                *array = changed(array, rng);
            }
            arrays.push(("format".into(), format.clone().into()));
            Npz::save(&file.path, &arrays).unwrap();
            fs::write(&file.path, with_text_format(fs::read(&file.path).unwrap())).unwrap();
            assert!(
                survives(&format!("{name} with seed {seed}"), &file.path, load_sparse) || seed > 0
            );
        }
    }
}

fn changed(array: &AnyTensor, rng: &mut fastrand::Rng) -> AnyTensor {
    let flat = array
        .reshape(&[array.layout().len()])
        .unwrap()
        .cast(DType::I64);
    let (mut all, mut sizes) = (
        flat.try_into_tensor::<(Dyn<'n'>,), i64>().unwrap().to_vec(),
        array.sizes().to_vec(),
    );
    let at = rng.usize(..all.len());
    match rng.u8(..4) {
        0 => {
            sizes = Vec::from_iter((0..rng.usize(..4)).map(|_| rng.usize(..4)));
            all.resize(sizes.iter().product(), 1);
        }
        _ => {
            all[at] = rng
                .choice([i64::MIN, -1, 0, 1, 2, 5, 1 << 31, 1 << 40, i64::MAX])
                .unwrap()
        }
    }
    let changed = AnyTensor::from_vec(all, &sizes).unwrap();
    if array.dtype().is_float() {
        changed.cast(array.dtype())
    } else {
        changed
    }
}

/// Turns the last member, three bytes, into the string that SciPy has there, and mends its checksums.
fn with_text_format(mut bytes: Vec<u8>) -> Vec<u8> {
    let crc = |bytes: &[u8]| {
        let step = |crc: u32, _| crc >> 1 ^ ((crc & 1) * 0xEDB8_8320);
        (!bytes
            .iter()
            .fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step)))
        .to_le_bytes()
    };
    let start = bytes
        .windows(6)
        .rposition(|magic| magic == b"\x93NUMPY")
        .unwrap();
    let member = start..start + 10 + usize::from(bytes[start + 8]) + 3;
    let (old, code) = (
        crc(&bytes[member.clone()]),
        bytes.windows(3).rposition(|code| code == b"|u1").unwrap(),
    );
    bytes[code..][..3].copy_from_slice(b"|S1");
    let new = crc(&bytes[member.clone()]);
    while let Some(at) = bytes[member.end..].windows(4).position(|sum| sum == old) {
        bytes[member.end + at..][..4].copy_from_slice(&new);
    }
    bytes
}

#[test]
fn safetensors() {
    damage(
        &[
            "model-00001-of-00002.safetensors",
            "model.safetensors.index.json",
        ],
        |path| {
            let file = Safetensors::open(path)?;
            file.names()
                .iter()
                .try_for_each(|name| file.get_any(name).map(touch))
        },
    );
}

#[test]
fn gguf() {
    damage(&["kinds.gguf"], |path| {
        let file = Gguf::open(path)?;
        assert!(
            file.keys()
                .iter()
                .all(|key| !format!("{:?}", file.metadata(key).unwrap()).is_empty())
        );
        file.names()
            .iter()
            .filter(|name| *name != "Q4_1")
            .try_for_each(|name| {
                if file.quantization(name).is_some() {
                    touch(
                        file.get_quantized::<Dyn<'r'>, Dyn<'c'>>(name)?
                            .dequantize()
                            .into(),
                    );
                }
                file.get_any(name).map(touch)
            })
    });
}

#[test]
fn matrix_market() {
    let names = [
        "coordinate_general.mtx",
        "coordinate_skew.mtx",
        "array_general.mtx",
        "array_symmetric.mtx",
        "pattern.mtx",
    ];
    damage(&names, |path| {
        Coo::<Matrix>::load_matrix_market(path).map(drop)
    });
    damage(&["coordinate_symmetric.mtx"], |path| {
        Tensor::<R2<4, 4>, i8>::load_matrix_market(path).map(drop)
    });
}

#[cfg(feature = "image")]
#[test]
fn images() {
    damage(
        &["rgb.png", "turned.png", "rgb.jpg", "progressive.jpg"],
        |path| Tensor::<(Dyn<'h'>, Dyn<'w'>, Const<3>), u8>::load_image(path).map(drop),
    );
}
