//! GGUF files and quantised matrices against the `gguf` package, whose files `gguf_fixtures.py` writes.

use crate::support::*;
use indicial::{
    ErrorKind, Gguf,
    Quantization::{self, *},
    Quantized,
    prelude::*,
};
use std::fs;

const FORMATS: [Quantization; 6] = [Q8_0, Q4_0, Q5_0, Q4_K, Q5_K, Q6_K];

fn read_and_mapped(name: &str) -> [Gguf; 2] {
    // SAFETY: nothing writes the fixtures.
    [Gguf::open(fixture(name)), unsafe {
        Gguf::open_mapped(fixture(name))
    }]
    .map(Result::unwrap)
}

#[test]
fn every_format_decodes_to_the_exact_values() {
    for (file, format) in read_and_mapped("blocks.gguf")
        .iter()
        .flat_map(|file| FORMATS.map(|it| (file, it)))
    {
        let name = format.to_string();
        let expected = file
            .get::<R2<3, 512>, f32>(&format!("{name} values"))
            .unwrap()
            .to_vec();
        let matrix: Quantized<R2<3, 512>> = file.get_quantized(&name).unwrap();
        assert_eq!((matrix.format(), matrix.sizes()), (format, [3, 512]));
        assert_eq!(file.quantization(&name), Some(format));
        assert_eq!(matrix.dequantize().to_vec(), expected, "{format}");
        assert_eq!(
            file.get::<R2<3, 512>, f32>(&name).unwrap().to_vec(),
            expected
        );
        let again = Quantized::from_blocks(matrix.blocks().to_vec(), format, matrix.shape());
        assert_eq!(again.unwrap().dequantize().to_vec(), expected);
    }
}

#[test]
fn rounding_gives_the_same_bytes() {
    let file = Gguf::open(fixture("blocks.gguf")).unwrap();
    let source: Tensor<Matrix> = file.get("source").unwrap();
    for format in [Q8_0, Q4_0] {
        let expected: Quantized<Matrix> = file.get_quantized(&format!("source {format}")).unwrap();
        let expected = expected.blocks().to_vec();
        let by_columns = source.transpose::<0, 1>().contiguous().transpose::<0, 1>();
        for matrix in [source.clone().requires_grad(), by_columns] {
            assert_eq!(
                Quantized::new(&matrix, format).unwrap().blocks().to_vec(),
                expected
            );
        }
        // It is rounded in several pieces.
        let tall = tensor!(tall[r < 4000, c] = source[r % 8, c] as f64);
        assert!(Quantized::new(&tall, format).unwrap().blocks().to_vec() == expected.repeat(500));
    }
}

#[test]
fn what_cannot_be_rounded_is_explained() {
    let refusal = |sizes: [usize; 2], value: f32, format| {
        let element = |at| if at == [1, 40] { value } else { 1.0 };
        let matrix = Tensor::<Matrix>::from_fn_of((Dyn(sizes[0]), Dyn(sizes[1])), element);
        Quantized::new(&matrix, format).unwrap_err().to_string()
    };
    assert_eq!(
        refusal([2, 48], 1.0, Q8_0),
        "the matrix has rows of 48 elements, but Q8_0 needs a multiple of 32"
    );
    assert!(refusal([2, 256], 1.0, Q4_K).contains("Q4_K can only be read"));
    for value in [f32::NAN, f32::NEG_INFINITY, 1e6] {
        assert_eq!(
            refusal([2, 64], value, Q4_0),
            format!("element [1, 40] of the matrix is {value}, which Q4_0 cannot hold")
        );
    }
    let short = Quantized::from_blocks(vec![0; 35], Q4_0, (Const::<2>, Const::<32>)).unwrap_err();
    assert_eq!(
        short.to_string(),
        "[2, 32] in Q4_0 takes 2 rows of 18 bytes, but 35 bytes were given"
    );
    for [rows, columns] in [[0, 32], [3, 0]] {
        let empty =
            Quantized::new(&Tensor::<Matrix>::zeros_of((Dyn(rows), Dyn(columns))), Q8_0).unwrap();
        assert_eq!(
            tensor!(y[r] = sum[c](empty[r, c])).to_vec(),
            vec![0.0; rows]
        );
    }
}

#[test]
fn plain_tensors_and_metadata_of_every_kind() {
    for file in read_and_mapped("kinds.gguf") {
        let names = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "bf16"];
        for (name, dtype) in names
            .into_iter()
            .zip(["f16", "f32", "f64", "i8", "i16", "i32", "i64", "bf16"])
        {
            let tensor = file.get_any(name).unwrap();
            assert_eq!(
                (tensor.dtype().name(), file.quantization(name)),
                (dtype, None)
            );
            let tensor: Tensor<R3<2, 3, 4>> = tensor.cast(DType::F32).try_into_tensor().unwrap();
            assert_eq!(tensor.to_vec(), counting().to_vec());
        }
        assert_eq!((file.names().len(), file.keys().len()), (11, 16));
        let value = |key| file.metadata(key).unwrap();
        let unsigned =
            ["uint8", "uint16", "uint32", "uint64", "int8", "float32"].map(|it| value(it).as_u64());
        assert_eq!(
            unsigned,
            [
                Some(200),
                Some(60_000),
                Some(4_000_000_000),
                Some(u64::MAX),
                None,
                None
            ]
        );
        let signed = ["int8", "int16", "int32", "int64", "uint64"].map(|it| value(it).as_i64());
        assert_eq!(
            signed,
            [
                Some(-100),
                Some(-30_000),
                Some(-2_000_000_000),
                Some(i64::MIN),
                None
            ]
        );
        let floats = ["float32", "float64", "int8", "bool"].map(|it| value(it).as_f64());
        assert_eq!(floats, [Some(0.5), Some(0.1), Some(-100.0), None]);
        assert_eq!(
            (value("bool").as_bool(), value("string").as_str()),
            (Some(true), Some("größe"))
        );
        assert_eq!(
            Vec::from_iter(value("words").items().unwrap().flat_map(|it| it.as_str())),
            ["a", "", "bc"]
        );
        assert_eq!(format!("{:?}", value("nested")), "[[1, 2], [3]]");
        assert!(file.metadata("absent").is_none() && value("string").items().is_none());
    }
}

#[test]
fn the_wrong_tensor_is_explained() {
    let (file, path) = (
        Gguf::open(fixture("kinds.gguf")).unwrap(),
        fixture("kinds.gguf"),
    );
    let quantized = |name| file.get_quantized::<Const<1>, Dyn<'c'>>(name).unwrap_err();
    let blocks = Gguf::open(fixture("blocks.gguf")).unwrap();
    let plain = blocks
        .get_quantized::<Dyn<'r'>, Dyn<'c'>>("source")
        .unwrap_err();
    assert!(
        plain
            .to_string()
            .ends_with("`source` holds f32, and is not quantised")
    );
    for (error, kind, cause) in [
        (
            quantized("absent"),
            ErrorKind::NotFound,
            "`absent` is missing",
        ),
        (
            quantized("Q4_0"),
            ErrorKind::Shape,
            "has shape [2, 32], expected",
        ),
        (
            quantized("Q4_1"),
            ErrorKind::DType,
            "holds Q4_1, which is not supported",
        ),
        (
            file.get_any("Q4_1").unwrap_err(),
            ErrorKind::DType,
            "holds Q4_1",
        ),
        (
            file.get::<R3<2, 3, 4>, f32>("f2").unwrap_err(),
            ErrorKind::DType,
            "holds f16, expected f32",
        ),
    ] {
        assert_eq!(error.kind(), kind);
        assert_says(&error, &path, &[cause]);
    }
}

#[test]
fn damaged_files_are_explained() {
    let whole = fs::read(fixture("kinds.gguf")).unwrap();
    let refused = |bytes: &[u8], cause: &str| {
        let file = Scratch::new("model.gguf", bytes);
        assert_says(&Gguf::open(&file.path).unwrap_err(), &file.path, &[cause]);
    };
    let changed = |at: usize, new: &[u8]| [&whole[..at], new, &whole[at + new.len()..]].concat();
    let after =
        |name: &[u8]| whole.windows(name.len()).position(|it| it == name).unwrap() + name.len();
    refused(b"<!DOCTYPE html>", "is not a GGUF file");
    refused(
        b"version https://git-lfs.github.com/spec/v1",
        "git lfs pull",
    );
    for len in [0, 3, 20, 200, whole.len() - 100] {
        refused(&whole[..len], "is cut short");
    }
    refused(&changed(4, &[1]), "has GGUF version 1");
    refused(&changed(4, &[0, 0, 0, 3]), "is big-endian");
    refused(
        &changed(8, &[0xFF; 8]),
        "claims 18446744073709551615 tensors",
    );
    refused(&changed(24, &[0xFF; 8]), "is cut short");
    refused(
        &changed(after(b"general.alignment") + 4, &[0]),
        "`general.alignment`",
    );
    refused(&changed(after(b"uint8"), &[13]), "no value has type 13");
    refused(
        &changed(after(b"uint16") - 2, b"32"),
        "`uint32` is there twice",
    );
    // A tensor's name is followed by its rank, its sizes, its type and its offset.
    let entry = after(b"Q4_0");
    refused(&changed(entry, &[9]), "claims 9 axes for tensor `Q4_0`");
    refused(
        &changed(entry + 4, &[33]),
        "has rows of 33 elements, but Q4_0 needs a multiple of 32",
    );
    refused(&changed(entry + 12, &[0xFF; 8]), "end before tensor `Q4_0`");
    refused(
        &changed(entry + 24, &[3, 0]),
        "starts at 3, which is no multiple of 8",
    );
    refused(&changed(entry + 24, &[0, 0]), "overlap");
    let deep = [
        &whole[..after(b"nested") + 4],
        &[9, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0].repeat(99),
    ]
    .concat();
    refused(&deep, "nested more than 8 deep");
}
