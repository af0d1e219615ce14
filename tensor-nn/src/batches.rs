//! Batches of a data set.

use crate::prelude::*;

/// The positions `0..count` in random order, `size` at a time. The last batch may be smaller. Pass each to
/// [`Tensor::index_select`], or use it as a subscript.
///
/// # Panics
/// If `size` is zero.
#[track_caller]
pub fn shuffled_batches(
    count: usize,
    size: usize,
    rng: &mut Rng,
) -> impl ExactSizeIterator<Item = Tensor<(Dyn<'b'>,), i64>> + use<> {
    assert!(size > 0, "a batch needs a size above 0");
    let order = tensor!(order[n < count] = index(n)).shuffle::<0>(rng);
    (0..count)
        .step_by(size)
        .map(move |start| order.narrow_as::<0, _>(start, Dyn(size.min(count - start))))
}
