//! The Python that has the packages of `tests/files/requirements.txt`.

use std::{
    env,
    io::{self, Write},
    process::Command,
};

/// The interpreter that `PYTHON` names. Without it the test says that it was skipped, or fails if
/// `INDICIAL_REQUIRE_PYTHON` is set.
pub fn interpreter(test: &str) -> Option<Command> {
    let path = env::var_os("PYTHON");
    if path.is_none() {
        assert!(
            env::var_os("INDICIAL_REQUIRE_PYTHON").is_none(),
            "PYTHON is not set"
        );
        // The harness would hide what `eprintln!` prints.
        _ = writeln!(
            io::stderr(),
            "skipped {test}: set PYTHON to an interpreter with NumPy"
        );
    }
    path.map(Command::new)
}

/// What a command prints, if it succeeds.
pub fn output(command: &mut Command) -> String {
    let output = command.output().expect("PYTHON names a program");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
