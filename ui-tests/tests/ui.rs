//! Each case is a program with one mistake, beside what rustc says about it.
//! After a deliberate change, refresh the messages with `TRYBUILD=overwrite`.

use std::fs;

const MOST_LINES: usize = 16;

/// With no passing case among them, trybuild runs `cargo check`, so these errors need no build.
#[test]
fn mistakes_show_under_cargo_check() {
    trybuild::TestCases::new().compile_fail("check/*.rs");
}

#[test]
fn mistakes_in_generic_or_huge_sizes_show_in_a_build() {
    let cases = trybuild::TestCases::new();
    cases.pass("pass/*.rs");
    cases.compile_fail("build/*.rs");
}

#[test]
fn one_mistake_gives_one_short_error() {
    let paths = fs::read_dir("check").unwrap().map(|entry| entry.unwrap().path());
    let snapshots: Vec<_> = paths.filter(|path| path.extension().is_some_and(|it| it == "stderr")).collect();
    assert!(!snapshots.is_empty());
    for path in snapshots {
        let text = fs::read_to_string(&path).unwrap();
        let headlines = text.lines().filter(|line| line.starts_with("error") || line.starts_with("warning"));
        assert_eq!(headlines.count(), 1, "{}", path.display());
        assert!(text.lines().count() <= MOST_LINES, "{} is too long", path.display());
    }
}
