use crate::{
    support::device,
    table::{Results, any_rank, are_close, rank_three, values},
};
use indicial::prelude::*;
use serde_json::Value;

fn fixtures(part: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(include_str!("fixtures.json")).unwrap()[part]
        .as_array()
        .unwrap()
        .clone()
}

fn decoded(array: &Value) -> AnyTensor {
    let (dtype, sizes, text): (String, Vec<usize>, String) =
        serde_json::from_value(array.clone()).unwrap();
    let values: Vec<f64> = text
        .split_whitespace()
        .map(|word| word.parse().unwrap())
        .collect();
    AnyTensor::from_vec(values, &sizes)
        .unwrap()
        .cast(dtype.parse().unwrap())
}

fn results<S: Shape>(set: &Value, table: fn(&Tensor<S>, &Tensor<S>) -> Results) -> Results {
    let [x, y] = ["x", "y"].map(|name| {
        decoded(&set[name])
            .try_into_tensor()
            .map(|x| x.to(&device()))
    });
    x.ok().zip(y.ok()).map_or(vec![], |(x, y)| table(&x, &y))
}

#[test]
fn every_operation_matches_numpy_or_pytorch() {
    let mut faults = Vec::new();
    for set in fixtures("sets") {
        let all = [
            results::<R0>(&set, any_rank),
            results(&set, |x, y| [any_rank(x, y), rank_three(x, y)].concat()),
        ]
        .concat();
        assert_eq!(
            all.len() + 2,
            set.as_object().unwrap().len(),
            "the two tables differ"
        );
        for (name, found) in all {
            let expected = (!set.get(name).unwrap().is_null()).then(|| decoded(&set[name]));
            let agree = match (&found, &expected) {
                // NumPy has no `bf16`.
                (Some(a), Some(b)) if a.dtype() != b.dtype() && a.dtype() != DType::BF16 => false,
                (Some(a), Some(b)) => a.sizes() == b.sizes() && are_close(&values(a), &values(b)),
                (a, b) => a.is_none() && b.is_none(),
            };
            faults.extend((!agree).then(|| {
                format!(
                    "{name} of {}: {found:?}, expected {expected:?}",
                    set["x"][1]
                )
            }));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn tensors_print_as_in_numpy() {
    for case in fixtures("printed") {
        let tensor = decoded(&case[0]);
        assert_eq!(format!("{tensor}"), case[1].as_str().unwrap());
        assert_eq!(format!("{tensor:.2}"), case[2].as_str().unwrap());
    }
    let flags = Tensor::from([[true, false], [false, true]]);
    assert_eq!(
        format!("{flags:?}"),
        format!(
            "Tensor([[ true false]\n        [false  true]], shape=[2, 2], dtype=bool, device={})",
            device()
        )
    );
    assert_eq!(
        format!("{:#}", Tensor::<R1<2000>, u8>::ones())
            .matches('1')
            .count(),
        2000
    );
}

/// The texts are `str` of NumPy 2.4's arrays with no axes.
#[test]
fn a_lone_number_prints_all_its_digits() {
    for (value, texts) in [
        (1.0000000001, ["1.0000000001", "1.0", "1.0"]),
        (1.0 / 3.0, ["0.3333333333333333", "0.33333334", "0.3333"]),
        (0.001_234_567_9, ["0.0012345679", "0.001234568", "0.001235"]),
        (1234.5, ["1234.5", "1234.5", "1.234e+03"]),
        (123_456_789.0, ["123456789.0", "1.2345679e+08", "inf"]),
        (-1e16, ["-1e+16", "-1e+16", "-inf"]),
        (1e-4, ["0.0001", "1e-04", "0.0001"]),
        (1.5e-7, ["1.5e-07", "1.5e-07", "2e-07"]),
        (-0.0, ["-0.0"; 3]),
        (f64::NAN, ["nan"; 3]),
    ] {
        let number = AnyTensor::from(Tensor::from(value));
        assert_eq!(
            [DType::F64, DType::F32, DType::F16].map(|dtype| number.cast(dtype).to_string()),
            texts
        );
    }
}
