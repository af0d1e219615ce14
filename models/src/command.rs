//! What the commands share.

use crate::stored;
use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use std::{io, path::Path, process::ExitCode};
use tokenizers::Tokenizer;

/// Prints the error of a run, if it has one.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads the output has seen enough.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A tokenizer that neither cuts nor pads, which its file can ask for and which would change a text silently.
pub fn tokenizer(path: &Path) -> Result<Tokenizer> {
    let plain = stored::text(path)?
        .parse::<Tokenizer>()
        .and_then(|mut tokenizer| {
            tokenizer.with_padding(None).with_truncation(None)?;
            Ok(tokenizer)
        });
    plain.map_err(|error| anyhow!("cannot use {}: {error}", path.display()))
}

/// A bar on the terminal, if there is one, for a run that has done some of its steps already.
pub fn progress(done: u64, steps: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len}, {eta} left")?;
    let bar = ProgressBar::new(steps)
        .with_style(style)
        .with_position(done);
    bar.reset_eta();
    Ok(bar)
}

/// A dropped tokenizer frees many small strings. glibc would keep their pages, which counts beside a small model.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
