//! What `indicial-distributed` needs below the typed API: arrays, and gradients as they are stored and as they arrive.

use super::Gradients;
use crate::{
    AnyTensor, Device, Result,
    ops::join::concat,
    raw::{RawTensor, track::Track},
    sparse::Entries,
};
use indicial_runtime::Array;
use std::{cell::RefCell, rc::Rc};

/// The elements of a tensor.
pub fn array_of(tensor: &AnyTensor) -> Result<Array> {
    tensor.raw.array().cloned()
}

/// An untracked tensor of these elements.
pub fn tensor_of(array: Array) -> AnyTensor {
    AnyTensor { raw: array.into() }
}

/// The runtime's handle on a device.
pub fn runtime_device(device: &Device) -> indicial_runtime::Device {
    device.0
}

/// Joins arrays of one rank, type and device along their first axis, in new memory.
pub fn joined(parts: Vec<Array>) -> Result<Array> {
    let parts: Vec<RawTensor> = parts.into_iter().map(RawTensor::from).collect();
    let parts: Vec<&RawTensor> = parts.iter().collect();
    concat("bucket", &parts, 0)?.array().cloned()
}

/// What tells this leaf from all others, if the tensor is one.
pub fn leaf_id(tensor: &AnyTensor) -> Option<u64> {
    tensor.raw.leaf_id()
}

/// A gradient in the type in which it adds up.
#[derive(Clone)]
pub enum StoredGradient {
    /// Shaped like its leaf.
    Dense(Array),
    /// Some rows of a matrix.
    Rows {
        /// The rows of the matrix.
        height: usize,
        /// Which of them are stored.
        rows: Vec<i64>,
        /// A row for each of those.
        values: Array,
    },
}

impl StoredGradient {
    /// The gradient of the leaf with this id.
    pub fn read(gradients: &Gradients, leaf: u64) -> Result<Option<Self>> {
        let Some(stored) = gradients.by_leaf.get(&leaf) else {
            return Ok(None);
        };
        let Some(entries) = Entries::behind(stored) else {
            return Ok(Some(Self::Dense(stored.array()?.clone())));
        };
        let entries = entries.by_rows()?;
        Ok(Some(Self::Rows {
            height: entries.sizes()[0],
            rows: entries.pattern.positions().map(|[row, _]| row).collect(),
            values: entries.values.array()?.clone(),
        }))
    }

    /// Makes this the gradient of the leaf with this id, whose sizes it must have.
    pub fn write(self, gradients: &mut Gradients, leaf: u64) -> Result<()> {
        gradients.by_leaf.insert(leaf, self.into_raw()?);
        Ok(())
    }

    /// With zeros in the rows that are not stored.
    pub fn into_dense(self) -> Result<Array> {
        let raw = self.into_raw()?;
        match Entries::behind(&raw) {
            Some(entries) => entries.to_dense()?.array().cloned(),
            None => raw.array().cloned(),
        }
    }

    fn into_raw(self) -> Result<RawTensor> {
        match self {
            Self::Dense(array) => Ok(array.into()),
            Self::Rows {
                height,
                rows,
                values,
            } => Entries::of_rows(height, rows.into_iter(), &values.into())?.into_operand(),
        }
    }
}

/// Takes a leaf's id, and the sum of what has reached it so far if that is dense.
pub type Observer = Rc<dyn Fn(u64, Option<&Array>)>;

thread_local! {
    static OBSERVER: RefCell<Option<Observer>> = const { RefCell::new(None) };
}

/// Runs `work`, and calls the observer each time that a backward pass of this thread reaches a leaf.
pub fn observing<T>(observer: Observer, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Observer>);

    impl Drop for Restore {
        fn drop(&mut self) {
            OBSERVER.set(self.0.take());
        }
    }

    let _restore = Restore(OBSERVER.replace(Some(observer)));
    work()
}

pub(super) fn announce(track: &Track, total: Option<&RawTensor>) {
    let observer = || OBSERVER.try_with(|observer| observer.borrow().clone());
    if let Some(leaf) = track.leaf_id()
        && let Ok(Some(observer)) = observer()
    {
        observer(leaf, total.and_then(RawTensor::dense));
    }
}
