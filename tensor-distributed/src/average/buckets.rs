//! Sends many gradients as one array. Each is copied in once, and its mean is a view of the result.

use crate::engine::{Engine, Reduction, segment};
use indicial::{
    __private::hooks::{array_of, joined, tensor_of},
    DType, Result,
};
use indicial_runtime::{Array, Device};

/// Each gradient starts at a multiple of this many elements, so that a GPU can read it in vectors.
const ALIGNMENT: usize = 4;

/// What decides an array's bucket.
pub struct Item {
    pub device: Device,
    pub dtype: DType,
    pub len: usize,
}

impl Item {
    pub fn of(array: &Array) -> Self {
        Self {
            device: array.device(),
            dtype: array.dtype(),
            len: array.layout().len(),
        }
    }
}

/// The numbers of a bucket's members.
pub type Bucket = Vec<usize>;

struct OpenBucket {
    device: Device,
    dtype: DType,
    bytes: usize,
    /// Its place among all buckets.
    position: usize,
}

/// Groups numbered items of one device and type, up to `most_bytes`. A larger item gets a bucket of its own. Buckets
/// come in the order of their last members.
pub fn fill(items: impl Iterator<Item = (usize, Item)>, most_bytes: usize) -> Vec<Bucket> {
    let mut buckets: Vec<(usize, Bucket)> = Vec::new();
    let mut open: Vec<OpenBucket> = Vec::new();
    for (time, (number, item)) in items.enumerate() {
        let bytes = item.len * item.dtype.size();
        let mut bucket = open
            .iter()
            .position(|bucket| bucket.device == item.device && bucket.dtype == item.dtype)
            .map(|found| open.swap_remove(found))
            .filter(|bucket| bucket.bytes + bytes <= most_bytes)
            .unwrap_or_else(|| {
                buckets.push((time, Bucket::new()));
                OpenBucket {
                    device: item.device,
                    dtype: item.dtype,
                    bytes: 0,
                    position: buckets.len() - 1,
                }
            });
        bucket.bytes += bytes;
        let (closed_at, members) = &mut buckets[bucket.position];
        *closed_at = time;
        members.push(number);
        open.push(bucket);
    }
    buckets.sort_by_key(|&(closed_at, _)| closed_at);
    buckets.into_iter().map(|(_, members)| members).collect()
}

/// The mean of each part over the ranks. They have their values when the engine has finished.
pub fn start(engine: &dyn Engine, parts: Vec<Array>) -> Result<Vec<Array>> {
    if let [only] = &parts[..] {
        return Ok(vec![engine.all_reduce(only.clone(), Reduction::Mean)?]);
    }
    let mut pieces = Vec::new();
    let mut starts = Vec::new();
    let mut end = 0usize;
    for part in &parts {
        let start = end.next_multiple_of(ALIGNMENT);
        if start > end {
            pieces.push(Array::zeros(part.device(), part.dtype(), &[start - end])?);
        }
        let len = part.layout().len();
        pieces.push(array_of(&tensor_of(part.clone()).reshape(&[len])?)?);
        starts.push(start);
        end = start + len;
    }
    let means = engine.all_reduce(joined(pieces)?, Reduction::Mean)?;
    let view = |(part, start): (&Array, usize)| segment(&means, start, part.layout().sizes());
    parts.iter().zip(starts).map(view).collect()
}
