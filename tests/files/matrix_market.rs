use crate::{allocations::largest, support::*};
use indicial::prelude::*;
use std::path::Path;

/// The elements, which the sparse and the dense reader agree on.
fn elements(path: &Path) -> Vec<f64> {
    let dense = Tensor::<Matrix, f64>::load_matrix_market(path)
        .unwrap()
        .to_vec();
    assert_eq!(
        Coo::<Matrix, f64>::load_matrix_market(path)
            .unwrap()
            .to_dense()
            .to_vec(),
        dense
    );
    dense
}

#[test]
fn every_layout_and_symmetry_that_scipy_writes() {
    let mirrored = |sign: f64| {
        Vec::from_iter((0..16).map(|n| MATRIX[n / 4][n % 4] + sign * MATRIX[n % 4][n / 4]))
    };
    for layout in ["coordinate", "array"] {
        assert_eq!(
            elements(&fixture(&format!("{layout}_general.mtx"))),
            MATRIX.as_flattened()
        );
        assert_eq!(
            elements(&fixture(&format!("{layout}_symmetric.mtx"))),
            mirrored(1.0)
        );
        assert_eq!(
            elements(&fixture(&format!("{layout}_skew.mtx"))),
            mirrored(-1.0)
        );
    }
    let pattern = Csr::<R2<4, 6>, u8>::load_matrix_market(fixture("pattern.mtx")).unwrap();
    assert_eq!(
        pattern.to_dense().to_vec(),
        Vec::from_iter(MATRIX.as_flattened().iter().map(|&it| u8::from(it != 0.0)))
    );
}

#[test]
fn files_as_people_and_other_programs_write_them() {
    let plain = "%%MatrixMarket matrix coordinate real general\n2 2 3\n1 2 1.5\n2 1 -20\n1 2 1\n";
    for text in [
        plain.as_bytes().to_vec(),
        plain.replace('\n', "\r\n").into(),
        plain.to_uppercase().into(),
        plain.trim_end().into(),
        format!("\u{feff}{plain}").into(),
        format!(
            "\n{}",
            plain
                .replace('\n', " \n\n  % note\n\t")
                .replace(' ', " \t ")
        )
        .into(),
        plain
            .replace("-20", "-2.0D+01 % note")
            .replace("1.5", "+.15E1")
            .into(),
        [
            &plain.as_bytes()[..46],
            b"% Latin-1: \xe9\n",
            &plain.as_bytes()[46..],
        ]
        .concat(),
    ] {
        assert_eq!(
            elements(&Scratch::new("m.mtx", &text).path),
            [0.0, 2.5, -20.0, 0.0],
            "{:?}",
            text.escape_ascii().to_string()
        );
    }
}

#[test]
fn values_in_a_pattern_are_skipped_as_scipy_does() {
    let text = "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 1 0\n2 1 7.5 -1\n";
    assert_eq!(
        elements(&Scratch::new("m.mtx", text).path),
        [1.0, 1.0, 1.0, 0.0]
    );
}

#[test]
fn faults_name_their_line_and_cost_no_memory() {
    for (rest, text) in [
        (
            "coordinate real general\n2 2 999999999999\n1 1 1\n",
            "announces 999999999999 entries, but has 1",
        ),
        (
            "array real general\n100000 100000\n1\n",
            "announces 10000000000 entries, but has 1",
        ),
        (
            "coordinate real general\n2 2 1\n1 1 1\n2 2 1\n",
            "line 4: there are more entries than the 1 announced",
        ),
        (
            "coordinate real general\n2 2 1\n0 1 1\n",
            "line 3: row 0 is not from 1 to 2",
        ),
        (
            "coordinate real general\n2 2 1\n1 3 1\n",
            "line 3: column 3 is not from 1 to 2",
        ),
        (
            "coordinate real general\n2 2 1\n1 1\n",
            "line 3: `1 1` has no value",
        ),
        (
            "coordinate real general\n2 2 1\n1 1 1,5\n",
            "`1,5` is not a number",
        ),
        (
            "coordinate real general\n2 2 1\n1 1 1e60\n",
            "`1e60` is not a number that f32 can hold",
        ),
        (
            "coordinate real general\n2 2 1\n1 1 1 7\n",
            "`7` is one number too many",
        ),
        (
            "coordinate real symmetric\n2 3 0\n",
            "is square, not 2 by 3",
        ),
        ("coordinate complex general\n1 1 0\n", "complex numbers"),
        (
            "coordinate real general\r1 1 0\r",
            "ends its lines with CR alone",
        ),
        ("coordinate real\n", "not with a line such as"),
        (
            "coordinate real general\n% nothing\n",
            "ends before its sizes",
        ),
    ] {
        let file = Scratch::new("m.mtx", format!("%%MatrixMarket matrix {rest}"));
        let (outcome, bytes) = largest(|| Csr::<Matrix>::load_matrix_market(&file.path));
        assert_says(&outcome.unwrap_err(), &file.path, &[text]);
        assert!(bytes < 1 << 20);
    }
    let path = fixture("coordinate_general.mtx");
    assert_says(
        &Csr::<Matrix, i32>::load_matrix_market(&path).unwrap_err(),
        &path,
        &["real numbers, expected i32"],
    );
    assert_says(
        &Csr::<R2<4, 4>>::load_matrix_market(&path).unwrap_err(),
        &path,
        &["shape [4, 6], expected [4, 4]"],
    );

    let vast = Scratch::new(
        "m.mtx",
        "%%MatrixMarket matrix coordinate integer general\n999999 999999 1\n9 9 300\n",
    );
    assert_eq!(
        Csr::<Matrix, i32>::load_matrix_market(&vast.path)
            .unwrap()
            .get([8, 8]),
        300
    );
    assert_says(
        &Csr::<Matrix, u8>::load_matrix_market(&vast.path).unwrap_err(),
        &vast.path,
        &["`300`", "u8"],
    );
    assert_says(
        &Tensor::<Matrix>::load_matrix_market(&vast.path).unwrap_err(),
        &vast.path,
        &["load it as a `Csr`"],
    );
}

#[test]
fn every_bit_of_a_value_comes_back() {
    let (file, rng) = (Scratch::new("m.mtx", ""), &mut fastrand::Rng::with_seed(1));
    let drawn =
        std::iter::repeat_with(|| f32::from_bits(rng.u32(..))).filter(|value| !value.is_nan());
    let values = [f32::INFINITY, f32::MAX, 1e-45]
        .into_iter()
        .chain(drawn)
        .take(600)
        .collect();
    let dense = Tensor::<R2<20, 30>>::from_vec(values, (Const, Const)).unwrap();
    dense.save_matrix_market(&file.path).unwrap();
    assert_eq!(
        Tensor::<R2<20, 30>>::load_matrix_market(&file.path)
            .unwrap()
            .to_vec(),
        dense.to_vec()
    );

    let integers = Tensor::from([[i64::MAX, 0], [-1, i64::MIN]]);
    Csr::from_dense(&integers)
        .save_matrix_market(&file.path)
        .unwrap();
    assert_eq!(
        Tensor::<R2<2, 2>, i64>::load_matrix_market(&file.path)
            .unwrap()
            .to_vec(),
        integers.to_vec()
    );
}
