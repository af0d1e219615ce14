//! Each case is a program with one mistake, beside what rustc says about it.
//! After a deliberate change, refresh the messages with `TRYBUILD=overwrite`.

use std::{fs, path::Path, sync::Once};

const MOST_LINES: usize = 16;

/// trybuild compiles the library anew, with the workspace's profile. These cases need no fast kernels, and optimising those
/// takes minutes.
fn cases() -> trybuild::TestCases {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tests/trybuild/.cargo");
        let lines = ["core", "cpu", "ir", "runtime"]
            .map(|name| format!("profile.dev.package.indicial-{name}.opt-level = 0\n"));
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config.toml"), lines.concat()).unwrap();
    });
    trybuild::TestCases::new()
}

/// With no passing case among them, trybuild runs `cargo check`, so these errors need no build.
#[test]
fn mistakes_show_under_cargo_check() {
    let cases = cases();
    cases.compile_fail("check/*.rs");
    cases.compile_fail("advice/*.rs");
}

/// rustc words these errors by itself, and may repeat them. Only a line that it quotes can help.
#[test]
fn a_reduction_without_its_axis_shows_both_spellings() {
    for (case, name) in [
        ("method_sum_without_axis", "sum"),
        ("method_max_with_argument", "max"),
    ] {
        let text = fs::read_to_string(format!("advice/{case}.stderr")).unwrap();
        assert!(
            text.contains(&format!("`{name}::<0>()` for one axis, or `{name}_all()`")),
            "{text}"
        );
    }
}

#[test]
fn mistakes_in_generic_or_huge_sizes_show_in_a_build() {
    let cases = cases();
    cases.pass("pass/*.rs");
    cases.compile_fail("build/*.rs");
}

#[test]
fn one_mistake_gives_one_short_error() {
    let paths = fs::read_dir("check")
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let snapshots: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|it| it == "stderr"))
        .collect();
    assert!(!snapshots.is_empty());
    for path in snapshots {
        let text = fs::read_to_string(&path).unwrap();
        let headlines = text
            .lines()
            .filter(|line| line.starts_with("error") || line.starts_with("warning"));
        assert_eq!(headlines.count(), 1, "{}", path.display());
        assert!(
            text.lines().count() <= MOST_LINES,
            "{} is too long",
            path.display()
        );
    }
}

/// The pages of the manual, with their text.
fn manual() -> Vec<(String, String)> {
    let pages = fs::read_dir("../docs")
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let pages = pages
        .filter(|page| page.ends_with(".md"))
        .chain(["README.md".into()]);
    pages
        .map(|page| (fs::read_to_string(format!("../{page}")).unwrap(), page))
        .map(|(text, page)| (page, text))
        .collect()
}

#[test]
fn every_error_in_the_manual_is_an_excerpt_of_a_snapshot() {
    let snapshots: Vec<_> = fs::read_dir("check")
        .unwrap()
        .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect();
    let mut quotes = 0;
    for (page, text) in manual() {
        for quote in text
            .split("```")
            .filter_map(|block| block.strip_prefix("text\n"))
            .filter(|it| it.starts_with("error"))
        {
            let has_it = |snapshot: &String| {
                let mut lines = snapshot.lines();
                quote.lines().all(|line| lines.any(|other| other == line))
            };
            assert!(snapshots.iter().any(has_it), "{page}:\n{quote}");
            quotes += 1;
        }
    }
    assert!(quotes > 1);
}

#[test]
fn every_page_with_code_is_a_doctest() {
    let libraries = ["../src/lib.rs", "../tensor-distributed/src/lib.rs"];
    let library = libraries
        .map(|path| fs::read_to_string(path).unwrap())
        .concat();
    for (page, text) in manual()
        .into_iter()
        .filter(|(_, text)| text.contains("```rust"))
    {
        assert!(
            library.contains(&format!("../{page}\")")) && !text.contains("```rust,ignore"),
            "{page}"
        );
    }
}
