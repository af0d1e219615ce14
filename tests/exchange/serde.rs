use indicial::prelude::*;
use serde_json::{from_str, to_string};

#[test]
fn a_tensor_is_its_shape_and_its_elements_in_row_major_order() {
    let json = r#"{"shape":[2,2],"data":{"f32":[1.0,3.0,2.0,4.5]}}"#;
    assert_eq!(
        to_string(&Tensor::from([[1.0f32, 2.0], [3.0, 4.5]]).transpose::<0, 1>()).unwrap(),
        json
    );
    assert_eq!(
        from_str::<Tensor<(Dyn<'n'>, Const<2>)>>(json)
            .unwrap()
            .to_vec(),
        [1.0, 3.0, 2.0, 4.5]
    );
}

#[test]
fn every_element_type_comes_back() {
    for dtype in DType::ALL {
        let tensor = AnyTensor::from(Tensor::from([0.0f64, 0.1, 100.7])).cast(dtype);
        let back: AnyTensor = from_str(&to_string(&tensor).unwrap()).unwrap();
        assert_eq!(format!("{back:.20?}"), format!("{tensor:.20?}"));
    }
}

#[test]
fn sparse_matrices_come_back() {
    let dense = Tensor::from([[0, 2, 0], [0, 0, 0], [3, 0, 4]]);
    let json = to_string(&Csr::from_dense(&dense)).unwrap();
    assert_eq!(
        from_str::<Coo<R2<3, 3>, i32>>(&json)
            .unwrap()
            .to_dense()
            .to_vec(),
        dense.to_vec()
    );
    assert!(
        from_str::<Csr<R2<3, 3>, i32>>(&json.replace("[0,2,2]", "[0,2,3]"))
            .unwrap_err()
            .to_string()
            .contains("row 3")
    );
    let json = to_string(&RowSparse::from_dense(&dense)).unwrap();
    assert_eq!(
        from_str::<RowSparse<R2<3, 3>, i32>>(&json)
            .unwrap()
            .to_dense()
            .to_vec(),
        dense.to_vec()
    );
}

#[test]
fn a_wrong_shape_type_or_count_is_an_error() {
    for (json, text) in [
        (
            r#"{"shape":[3],"data":{"f32":[1,2,3]}}"#,
            "expected shape [2], found [3]",
        ),
        (
            r#"{"shape":[2],"data":{"f64":[1,2]}}"#,
            "expected elements of f32, found f64",
        ),
        (
            r#"{"shape":[99999999999],"data":{"f32":[1]}}"#,
            "holds 99999999999 elements, but 1 were given",
        ),
    ] {
        let message = from_str::<Tensor<R1<2>>>(json).unwrap_err().to_string();
        assert!(message.contains(text), "{message}");
    }
}
