use crate::{allocations::largest, support::*};
use indicial::{ErrorKind, Npz, prelude::*};
use std::fs;

fn with_header(header: &str, data: &[u8]) -> Scratch {
    Scratch::new(
        "t.npy",
        [
            b"\x93NUMPY\x01\x00",
            &(header.len() as u16).to_le_bytes()[..],
            header.as_bytes(),
            data,
        ]
        .concat(),
    )
}

#[test]
fn every_version_order_and_byte_order_has_the_same_values() {
    for name in [
        "version_1.npy",
        "version_2.npy",
        "version_3.npy",
        "fortran_big_endian.npy",
    ] {
        assert_eq!(
            Tensor::<R3<2, 3, 4>>::load_npy(fixture(name))
                .unwrap()
                .to_vec(),
            counting().to_vec(),
            "{name}"
        );
    }
    let file = Npz::open(fixture("compressed.npz")).unwrap();
    assert_eq!(file.names().len(), 16);
    for name in file.names() {
        let found = file.get_any(&name).unwrap();
        let expected = AnyTensor::from(counting()).cast(found.dtype());
        assert_eq!(found.to_string(), expected.to_string(), "{name}");
        assert_eq!(found.dtype().size().to_string(), name[1..2]);
    }
}

#[test]
fn headers_of_python_2_and_of_other_writers_are_read() {
    for header in [
        "{'descr': '<i4', 'fortran_order': False, 'shape': (1L, 2L), }     \n",
        "{u'shape': (1L, 2L), u'fortran_order': False, u'descr': u'<i4'}\n",
        "{\"descr\":\"<i4\",\"fortran_order\":True,\"shape\":[1,2,]}",
    ] {
        let file = with_header(header, &[7, 0, 0, 0, 1, 1, 0, 0]);
        assert_eq!(
            Tensor::<R2<1, 2>, i32>::load_npy(&file.path)
                .unwrap()
                .to_vec(),
            [7, 257]
        );
    }
    let flags = with_header(
        "{'descr': '|b1', 'fortran_order': False, 'shape': (2,)}",
        &[0, 9],
    );
    assert_eq!(
        Tensor::<R1<2>, bool>::load_npy(&flags.path)
            .unwrap()
            .cast::<u8>()
            .to_vec(),
        [0, 1]
    );
}

#[test]
fn a_stored_archive_has_scalars_empty_arrays_and_any_names() {
    let file = Npz::open(fixture("stored.npz")).unwrap();
    assert_eq!(file.get::<R0, f64>("scalar").unwrap().item(), 2.5);
    assert!(file.get::<R2<0, 3>, f32>("empty").unwrap().is_empty());
    assert_eq!(
        file.get::<R3<2, 3, 4>, i64>("größe/x")
            .unwrap()
            .get([1, 2, 3]),
        23
    );
}

#[test]
fn a_wrong_request_names_the_file_the_tensor_and_both_sides() {
    let path = fixture("version_1.npy");
    let error = Tensor::<(Dyn<'n'>, Const<5>)>::load_npy(&path).unwrap_err();
    assert_says(&error, &path, &["has shape [2, 3, 4], expected [_, 5]"]);
    assert_says(
        &Tensor::<R3<2, 3, 4>, f64>::load_npy(&path).unwrap_err(),
        &path,
        &["holds f32, expected f64"],
    );

    let path = fixture("stored.npz");
    let file = Npz::open(&path).unwrap();
    for (error, kind, text) in [
        (
            file.get::<R1<1>, f64>("scalar").unwrap_err(),
            ErrorKind::Shape,
            "`scalar` has shape [], expected [1]",
        ),
        (
            file.get::<R0, f32>("scalar").unwrap_err(),
            ErrorKind::DType,
            "`scalar` holds f64, expected f32",
        ),
        (
            file.get_any("x").unwrap_err(),
            ErrorKind::NotFound,
            "`x` is missing",
        ),
        (
            file.get::<R1<1>, f32>("complex").unwrap_err(),
            ErrorKind::DType,
            "`complex` holds Complex<f32>, expected f32",
        ),
        (
            file.get::<R1<1>, i16>("short").unwrap_err(),
            ErrorKind::DType,
            "`short` holds u16, expected i16",
        ),
        (
            file.get_any("text").unwrap_err(),
            ErrorKind::DType,
            "`text` holds strings",
        ),
        (
            file.get_any("record").unwrap_err(),
            ErrorKind::DType,
            "`record` holds a structured type",
        ),
    ] {
        assert_eq!(error.kind(), kind);
        assert_says(&error, &path, &[text]);
    }
    let path = fixture("csr.npz");
    assert_says(
        &Csr::<R2<4, 6>>::load_npz(&path).unwrap_err(),
        &path,
        &["`data` holds f64, expected f32"],
    );
    assert_says(
        &Csr::<R2<6, 4>, f64>::load_npz(&path).unwrap_err(),
        &path,
        &["shape [4, 6], expected [6, 4]"],
    );
}

#[test]
fn foreign_files_and_false_claims_are_refused_before_any_large_allocation() {
    let claim = |shape| {
        with_header(
            &format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"),
            &[0; 4],
        )
    };
    let copy = |name| Scratch::new("t.npy", fs::read(fixture(name)).unwrap());
    for (file, text) in [
        (
            claim("(1000000000,)"),
            "needs 4000000000 bytes, but 4 follow",
        ),
        (claim("(4294967296, 4294967296, 4294967296)"), "cut short"),
        (claim("(0, 4294967296, 4294967296)"), "too large to address"),
        (claim("(-1,)"), "damaged header"),
        (claim("(1, 1, 1, 1, 1, 1, 1, 1, 1)"), "has 9 axes"),
        (with_header(&"(".repeat(60_000), &[]), "damaged header"),
        (
            Scratch::new("t.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\x7f{"),
            "the limit is 65535",
        ),
        (
            Scratch::new("t.npy", "version https://git-lfs.github.com/spec/v1\n"),
            "git-lfs pointer",
        ),
        (copy("objects.npy"), "pickled Python objects"),
        (copy("stored.npz"), "use `Npz::open`"),
        (copy("pattern.mtx"), "is not a .npy file"),
    ] {
        let (outcome, bytes) = largest(|| AnyTensor::load_npy(&file.path));
        assert_says(&outcome.unwrap_err(), &file.path, &[text]);
        assert!(bytes < 1 << 20, "{text}: {bytes}");
    }
    let path = fixture("version_1.npy");
    assert_says(&Npz::open(&path).unwrap_err(), &path, &["use `load_npy`"]);
    let path = fixture("stored.npz");
    assert_says(
        &Csr::<Matrix>::load_npz(&path).unwrap_err(),
        &path,
        &["not a sparse matrix"],
    );
}

#[test]
fn a_file_cut_anywhere_says_so() {
    let (array, archive) = (
        fs::read(fixture("version_2.npy")).unwrap(),
        fs::read(fixture("coo.npz")).unwrap(),
    );
    for len in 0..array.len() {
        let file = Scratch::new("t.npy", &array[..len]);
        assert_says(
            &AnyTensor::load_npy(&file.path).unwrap_err(),
            &file.path,
            &["cut short"],
        );
    }
    for len in (0..archive.len()).step_by(7) {
        let file = Scratch::new("t.npz", &archive[..len]);
        assert_says(
            &Npz::open(&file.path).unwrap_err(),
            &file.path,
            &["cut short"],
        );
    }
}

#[test]
fn an_archive_is_held_to_its_checksums_its_claims_and_the_limit() {
    let (file, zeros) = (
        Scratch::new("t.npz", ""),
        [("z", Tensor::<R1<100_000>>::zeros().into())],
    );
    Npz::save(&file.path, &zeros).unwrap();
    let mut bytes = fs::read(&file.path).unwrap();
    bytes[5000] = 1;
    fs::write(&file.path, bytes).unwrap();
    assert_says(
        &Npz::open(&file.path).unwrap().get_any("z").unwrap_err(),
        &file.path,
        &["`z` is damaged"],
    );

    Npz::save_compressed(&file.path, &zeros).unwrap();
    assert_eq!(
        Npz::open(&file.path).unwrap().get_any("z").unwrap().sizes(),
        [100_000]
    );
    let error = Npz::open(&file.path)
        .unwrap()
        .with_limit(1000)
        .get_any("z")
        .unwrap_err();
    assert_says(
        &error,
        &file.path,
        &["grows to 400128 bytes; the limit is 1000"],
    );

    // The directory's record has the decompressed size at byte 24.
    let mut bytes = fs::read(&file.path).unwrap();
    let record = bytes
        .windows(4)
        .rposition(|word| word == b"PK\x01\x02")
        .unwrap();
    bytes[record + 24..][..4].copy_from_slice(&4_000_000_000u32.to_le_bytes());
    fs::write(&file.path, bytes).unwrap();
    assert_says(
        &Npz::open(&file.path).unwrap().get_any("z").unwrap_err(),
        &file.path,
        &["claims 4000000000 bytes"],
    );
}

#[test]
fn each_of_scipy_s_formats_is_the_same_matrix() {
    for name in ["csr", "csc", "coo", "bsr", "dia"] {
        let matrix = Csr::<R2<4, 6>, f64>::load_npz(fixture(&format!("{name}.npz"))).unwrap();
        assert_eq!(matrix.to_dense().to_vec(), MATRIX.as_flattened(), "{name}");
        assert_eq!(matrix.nnz(), if name == "bsr" { 18 } else { 6 });
    }
}

#[test]
fn views_and_large_tensors_come_back() {
    let file = Scratch::new("t", "");
    let large = Tensor::<R2<700, 500>>::from_fn(|[row, column]| (row * 500 + column) as f32)
        .requires_grad();
    for view in [
        large.transpose::<0, 1>().into(),
        large.slice(s![..;-3, 1..]).into(),
        AnyTensor::from(large),
    ] {
        let elements = |any: &AnyTensor| any.try_into_tensor::<Matrix, f32>().unwrap().to_vec();
        view.save_npy(&file.path).unwrap();
        assert!(elements(&AnyTensor::load_npy(&file.path).unwrap()) == elements(&view));
        Npz::save(&file.path, &[("v", view.clone())]).unwrap();
        assert!(elements(&Npz::open(&file.path).unwrap().get_any("v").unwrap()) == elements(&view));
    }
}

#[test]
fn a_refused_write_leaves_the_old_file() {
    let file = Scratch::new("t", "old");
    assert_says(
        &counting().cast::<bf16>().save_npy(&file.path).unwrap_err(),
        &file.path,
        &["NumPy has no bf16"],
    );
    let twice = [("a", counting().into()), ("a", counting().into())];
    assert_says(
        &Npz::save(&file.path, &twice).unwrap_err(),
        &file.path,
        &["`a` is taken twice"],
    );
    let halves = Csr::from_dense(&Tensor::<R2<2, 2>, f16>::eye());
    assert_says(
        &halves.save_npz(&file.path).unwrap_err(),
        &file.path,
        &["SciPy has no sparse f16"],
    );
    assert_eq!(fs::read(&file.path).unwrap(), b"old");
    assert_eq!(
        fs::read_dir(file.path.parent().unwrap()).unwrap().count(),
        1
    );
}

#[test]
fn a_sparse_matrix_of_bool_loads_as_ones() {
    let expected = Tensor::from(MATRIX).ne(0);
    // The last has each position 256 times.
    for name in ["csr_bool.npz", "dia_bool.npz", "coo_bool.npz"] {
        let (floats, bytes) = (
            Csr::<R2<4, 6>>::load_npz(fixture(name)),
            Coo::<R2<4, 6>, u8>::load_npz(fixture(name)),
        );
        assert_eq!(
            floats.unwrap().to_dense().to_vec(),
            expected.cast::<f32>().to_vec(),
            "{name}"
        );
        assert_eq!(
            bytes.unwrap().to_dense().to_vec(),
            expected.cast::<u8>().to_vec(),
            "{name}"
        );
    }
}

#[test]
fn an_archive_keeps_names_that_look_like_paths() {
    let file = Scratch::new("t.npz", "");
    let tensors = Vec::from_iter(
        ODD_NAMES
            .into_iter()
            .zip(0..)
            .map(|(name, n)| (name, Tensor::from(n).into())),
    );
    Npz::save(&file.path, &tensors).unwrap();
    let archive = Npz::open(&file.path).unwrap();
    assert_eq!(
        ODD_NAMES.map(|name| archive.get::<R0, i32>(name).unwrap().item()),
        [0, 1, 2, 3, 4, 5, 6, 7, 8]
    );
    let error = Npz::save(&file.path, &[("a\0b", Tensor::from(1).into())]).unwrap_err();
    assert_says(&error, &file.path, &["NUL"]);
}
