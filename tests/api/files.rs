use indicial::{ErrorKind, prelude::*};
use std::{fs, path::PathBuf};
use tempfile::TempDir;

/// A file whose `w` starts at byte 1 of the data, so that it is misaligned, and whose `v` is aligned.
fn contents() -> Vec<u8> {
    let header = r#"{"flag":{"dtype":"BOOL","shape":[],"data_offsets":[0,1]},
        "w":{"dtype":"F32","shape":[2,1],"data_offsets":[1,9]},
        "bytes":{"dtype":"U8","shape":[3],"data_offsets":[9,12]},
        "v":{"dtype":"F32","shape":[1],"data_offsets":[12,16]},
        "none":{"dtype":"F32","shape":[0,3],"data_offsets":[16,16]}}"#;
    let header = format!("{header:<400}");
    let data = [
        &[2u8][..],
        &1.5f32.to_le_bytes(),
        &(-2.0f32).to_le_bytes(),
        &[7, 8, 9],
        &4.0f32.to_le_bytes(),
    ]
    .concat();
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        &data,
    ]
    .concat()
}

fn written(bytes: &[u8]) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("model.safetensors");
    fs::write(&path, bytes).unwrap();
    (folder, path)
}

#[test]
fn misaligned_empty_and_rank_zero_tensors_load() {
    let (_folder, path) = written(&contents());
    let file = Safetensors::open(path).unwrap();
    assert_eq!(file.names(), ["bytes", "flag", "none", "v", "w"]);
    assert!(file.get::<R0, bool>("flag").unwrap().item());
    assert_eq!(
        file.get::<(Dyn<'n'>, Const<1>), f32>("w").unwrap().to_vec(),
        [1.5, -2.0]
    );
    assert_eq!(file.get::<R1<3>, u8>("bytes").unwrap().to_vec(), [7, 8, 9]);
    assert!(file.get::<R2<0, 3>, f32>("none").unwrap().is_empty());
}

#[test]
fn a_mapped_tensor_outlives_its_file_and_is_copied_on_write() {
    let (_folder, path) = written(&contents());
    // SAFETY: nothing else knows of the file.
    let file = unsafe { Safetensors::open_mapped(&path) }.unwrap();
    let get = || file.get::<R1<1>, f32>("v").unwrap();
    let [mut v, again] = [get(), get()];
    assert_eq!(
        v.as_slice().unwrap().as_ptr(),
        again.as_slice().unwrap().as_ptr()
    );
    assert_eq!(
        file.get::<R2<2, 1>, f32>("w").unwrap().to_vec(),
        [1.5, -2.0]
    );
    drop((file, again));
    tensor!(mut v[i] += 1.0);
    assert_eq!((v.item(), fs::read(path).unwrap()), (5.0, contents()));
}

#[test]
fn a_tensor_that_was_read_does_not_follow_its_file() {
    let (_folder, path) = written(&[]);
    Safetensors::save(&path, &[("w", Tensor::<R1<65536>>::ones().into())], &[]).unwrap();
    let file = Safetensors::open(&path).unwrap();
    let w: Tensor<R1<65536>> = file.get("w").unwrap();
    fs::write(&path, b"cut").unwrap();
    assert_eq!(w.sum_all().item(), 65536.0);
    assert!(
        file.get_any("w")
            .unwrap_err()
            .to_string()
            .ends_with("tensor `w` is cut short")
    );
}

#[test]
fn saved_metadata_names_a_format() {
    let (_folder, path) = written(&[]);
    for (metadata, format) in [
        (&[][..], "pt"),
        (&[("key", "text")], "pt"),
        (&[("format", "mlx")], "mlx"),
    ] {
        Safetensors::save(&path, &[("w", Tensor::from(1).into())], metadata).unwrap();
        assert_eq!(
            Safetensors::open(&path).unwrap().metadata("format"),
            Some(format)
        );
    }
}

#[test]
fn a_wrong_request_names_the_file_the_tensor_and_both_sides() {
    let (_folder, path) = written(&contents());
    let file = Safetensors::open(&path).unwrap();
    let cases = [
        (
            file.get::<R2<1, 2>, f32>("w").unwrap_err(),
            ErrorKind::Shape,
            "`w` has shape [2, 1], expected [1, 2]",
        ),
        (
            file.get::<R2<2, 1>, f64>("w").unwrap_err(),
            ErrorKind::DType,
            "`w` holds f32, expected f64",
        ),
        (
            file.get::<R0, f32>("x").unwrap_err(),
            ErrorKind::NotFound,
            "`x` is missing",
        ),
    ];
    for (error, kind, ending) in cases {
        assert_eq!(
            (error.kind(), error.to_string()),
            (kind, format!("{}: tensor {ending}", path.display()))
        );
    }
}

#[test]
fn missing_cut_and_foreign_files_are_refused() {
    let folder = TempDir::new().unwrap();
    for path in [folder.path(), &folder.path().join("missing")] {
        assert_eq!(Safetensors::open(path).unwrap_err().kind(), ErrorKind::Io);
    }
    let message = |bytes: &[u8]| {
        let (_folder, path) = written(bytes);
        let error = Safetensors::open(&path).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Format
                && error.to_string().starts_with(path.to_str().unwrap())
        );
        error.to_string()
    };
    for len in 0..contents().len() {
        assert!(
            message(&contents()[..len]).contains("cut short"),
            "at {len} bytes"
        );
    }
    assert!(message(b"version https://git-lfs.github.com/spec/v1").contains("git-lfs pointer"));
    assert!(message(b"PK\x03\x04 some other format").contains("not a safetensors file"));
}
