//! Runs plans on a GPU.

use crate::{Error, ErrorKind, Result, execute::Frame};

/// What has been prepared for one plan.
#[derive(Default)]
pub struct Code {}

impl Code {
    /// Runs one step: the probe of a check, the copy of a view, or a kernel.
    pub fn run(&self, frame: &mut Frame, _step: usize) -> Result<()> {
        Err(Error::new(ErrorKind::Device, format!("{} is not supported", frame.device)))
    }
}
