//! Each rank's share of a data set's batches.

use crate::{World, agreement::Call};
use indicial::{Dyn, Error, ErrorKind, Result, Rng, Tensor, nn};

/// One rank's part of a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// Its examples, of which there is at least one.
    pub positions: Tensor<(Dyn<'b'>,), i64>,
    /// Multiply the mean loss of those by this, and the ranks' average is the mean of the whole batch.
    ///
    /// It is 1 if the ranks divide the batch evenly. A rank for which the batch has no example left repeats the
    /// first one, with a weight of 0.
    pub weight: f64,
}

impl Share {
    fn of(batch: &Tensor<(Dyn<'b'>,), i64>, rank: usize, ranks: usize) -> Self {
        let even = batch.len() / ranks;
        let spare = batch.len() % ranks;
        let len = even + usize::from(rank < spare);
        let start = if len == 0 {
            0
        } else {
            rank * even + rank.min(spare)
        };
        Self {
            positions: batch.narrow_as::<0, _>(start, Dyn(len.max(1))),
            weight: (len * ranks) as f64 / batch.len() as f64,
        }
    }
}

/// # Batches
impl World {
    /// This rank's share of each batch of [`nn::shuffled_batches`]. `size` is that of a whole batch, so the batches
    /// and the draws do not depend on the number of ranks, and every rank takes as many steps.
    ///
    /// # Errors
    /// If `size` is zero, or the ranks differ in an argument, the state of the generator included.
    pub fn shuffled_batches(
        &self,
        count: usize,
        size: usize,
        rng: &mut Rng,
    ) -> Result<impl ExactSizeIterator<Item = Share> + use<>> {
        let mut call = Call::new("shuffled_batches");
        call.state("the number of examples", count);
        call.state("the size of a batch", size);
        call.state("the generator's state", rng.state());
        if size == 0 {
            call.refuse(Error::new(ErrorKind::Shape, "a batch needs a size above 0"));
        }
        let batches = self.together(call, || Ok(nn::shuffled_batches(count, size, rng)))?;
        let rank = self.rank();
        let ranks = self.size();
        Ok(batches.map(move |batch| Share::of(&batch, rank, ranks)))
    }
}
