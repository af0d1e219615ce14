//! Checkpoints that one rank writes and all read. They are those of `indicial::nn`, and know nothing of ranks.

use crate::{World, agreement::Call};
use indicial::{
    Result, Rng, Safetensors,
    nn::{self, Module, Optimizer},
};
use std::path::Path;

/// The metadata that tell two checkpoints of a run apart.
const LANDMARKS: [&str; 2] = ["indicial.steps", "indicial.rng"];

/// # Checkpoints
impl World {
    /// Rank 0 calls [`nn::save_training`], and all ranks wait until the file is whole.
    ///
    /// # Errors
    /// On all ranks, if rank 0 cannot write it. The old file is then unchanged.
    pub fn save_training<O: Optimizer>(
        &self,
        model: &impl Module,
        optimizer: &O,
        rng: &Rng,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        const NAME: &str = "save_training";
        let mut call = Call::new(NAME);
        call.state("the optimizer's number of steps", optimizer.steps());
        let saved = self.together(call, || {
            Ok(match self.rank() {
                0 => nn::save_training(model, optimizer, rng, path),
                _ => Ok(()),
            })
        })?;
        self.agreement.share(NAME, saved)
    }

    /// Every rank calls [`nn::load_training`], so each needs the file or a copy of it. Any number of ranks may have
    /// saved it.
    ///
    /// # Errors
    /// If a rank cannot open the file, or the ranks' files are from different steps; nothing has then changed. Also
    /// if it does not match the model of some rank, in which case the other ranks have loaded it.
    pub fn load_training<O: Optimizer>(
        &self,
        model: &mut impl Module,
        optimizer: &mut O,
        path: impl AsRef<Path>,
    ) -> Result<Rng> {
        const NAME: &str = "load_training";
        let mut call = Call::new(NAME);
        if let Some(file) = call.require(Safetensors::open(&path)) {
            for key in LANDMARKS {
                let value = file.metadata(key).unwrap_or("missing");
                call.state(format_args!("the file's `{key}`"), value);
            }
        }
        let loaded = self.together(call, || Ok(nn::load_training(model, optimizer, path)))?;
        self.agreement.share(NAME, loaded)
    }
}
