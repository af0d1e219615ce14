use crate::support::*;
use indicial::prelude::*;
use std::{fs, path::Path};

const INDEX: &str = "model.safetensors.index.json";

fn files_beside(path: &Path) -> Vec<String> {
    let entries = fs::read_dir(path.parent().unwrap()).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn an_index_opens_as_one_file() {
    let model = Safetensors::open(fixture(INDEX)).unwrap();
    assert_eq!(
        (model.names(), model.metadata("format")),
        (["a", "b", "flag"].map(String::from).into(), Some("np"))
    );
    assert_eq!(
        model.get::<R3<2, 3, 4>, f32>("a").unwrap().to_vec(),
        counting().to_vec()
    );
    assert_eq!(
        model.get::<R3<2, 3, 4>, i64>("b").unwrap().get([1, 0, 1]),
        13
    );
    let error = model.get::<R0, i64>("b").unwrap_err();
    assert_says(
        &error,
        &fixture("model-00002-of-00002.safetensors"),
        &["`b` has shape [2, 3, 4], expected []"],
    );
    assert_says(
        &model.get_any("c").unwrap_err(),
        &fixture(INDEX),
        &["`c` is missing"],
    );
}

#[test]
fn a_faulty_index_is_refused() {
    for (json, text) in [
        (
            r#"{"weight_map": {"a": "gone.safetensors"}}"#,
            "gone.safetensors",
        ),
        (
            r#"{"weight_map": {"a": "b.safetensors"}}"#,
            "`a` is listed in b.safetensors, which does not have it",
        ),
        (
            r#"{"weight_map": {"b": "../b.safetensors"}}"#,
            "not a file in the index's folder",
        ),
        (
            r#"{"weight_map": {"b": 3}}"#,
            "not a file in the index's folder",
        ),
        (r#"{"weight_map": {"b": "pointer"}}"#, "git-lfs pointer"),
        (r#"{"weight_map": {"#, "cut short"),
        ("[]", "no `weight_map`"),
    ] {
        let index = Scratch::new(INDEX, json);
        fs::copy(
            fixture("model-00002-of-00002.safetensors"),
            index.path.with_file_name("b.safetensors"),
        )
        .unwrap();
        fs::write(
            index.path.with_file_name("pointer"),
            "version https://git-lfs.github.com/spec/v1",
        )
        .unwrap();
        assert_says(
            &Safetensors::open(&index.path).unwrap_err(),
            &index.path,
            &[text],
        );
    }
}

#[test]
fn saving_again_never_touches_the_shards_of_the_old_index_until_it_is_replaced() {
    let index = Scratch::new(INDEX, "");
    let tensors = |names: [&'static str; 3], scale: f32| {
        names.map(|name| (name, AnyTensor::from(counting() * scale)))
    };
    let last = |name| {
        Safetensors::open(&index.path)
            .unwrap()
            .get::<R3<2, 3, 4>, f32>(name)
            .unwrap()
            .get([1, 2, 3])
    };
    Safetensors::save_sharded(&index.path, &tensors(["a", "b", "c"], 1.0), &[], 200).unwrap();
    let first = files_beside(&index.path);
    assert_eq!(
        first,
        [
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
            INDEX
        ]
    );

    // The second shard fails, after the first has been written.
    let refused = Safetensors::save_sharded(
        &index.path,
        &tensors(["a", "b", "__metadata__"], 2.0),
        &[],
        200,
    );
    assert!(refused.is_err());
    assert_eq!((files_beside(&index.path), last("a")), (first, 23.0));

    Safetensors::save_sharded(&index.path, &tensors(["a", "b", "c"], 3.0), &[], 200).unwrap();
    assert_eq!(
        (files_beside(&index.path).len(), last("a"), last("c")),
        (3, 69.0, 69.0)
    );
}
