//! An operand whose shape and element type are values. Everything below the typed API works on these.

mod elements;
pub mod track;
mod value;

pub use value::{Deferred, Form, Later, Results, Sparse, Symbol, Value};

use crate::{DType, Device, Element, Error, ErrorKind, Layout, Result};
use indicial_runtime::{
    Array,
    storage::Storage,
    trace::{self, KernelKind, Label, Stopwatch},
};
use std::{any::Any, borrow::Cow, panic::Location, sync::Arc};
use track::Track;

#[derive(Clone)]
pub struct RawTensor {
    pub(crate) value: Value,
    /// Its place in the graph of gradients, if it is tracked.
    pub(crate) track: Option<Track>,
}

impl From<Value> for RawTensor {
    #[inline]
    fn from(value: Value) -> Self {
        Self { value, track: None }
    }
}

impl From<Array> for RawTensor {
    #[inline]
    fn from(array: Array) -> Self {
        Value::Dense(array).into()
    }
}

impl RawTensor {
    /// A row-major tensor on the host.
    ///
    /// # Safety
    /// Every element must be written before it is read or the tensor reaches safe code.
    pub(crate) unsafe fn uninitialised(dtype: DType, sizes: &[usize]) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::uninitialised_on(&Device::cpu(), dtype, sizes) }
    }

    /// # Safety
    /// That of [`Self::uninitialised`].
    pub(crate) unsafe fn uninitialised_on(
        device: &Device,
        dtype: DType,
        sizes: &[usize],
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Array::uninitialised(device.0, dtype, sizes) }.map(Self::from)
    }

    /// # Safety
    /// `storage` must be host memory that is aligned for `dtype` and holds only valid values of it.
    pub(crate) unsafe fn from_storage(
        storage: Storage,
        dtype: DType,
        sizes: &[usize],
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Array::from_storage(Device::cpu().0, storage, dtype, sizes) }.map(Self::from)
    }

    pub fn from_vec<E: Element>(elements: Vec<E>, sizes: &[usize]) -> Result<Self> {
        // SAFETY: a vector of `E` is aligned for it and holds valid values.
        unsafe { Self::from_storage(Storage::from_vec(elements), E::DTYPE, sizes) }
    }

    pub(crate) fn zeros(device: &Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        Array::zeros(device.0, dtype, sizes).map(Self::from)
    }

    /// Zeros that take the memory of one element.
    pub(crate) fn zero_everywhere(device: &Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        Self::zeros(device, dtype, &[])?.view(sizes, &vec![0; sizes.len()], 0)
    }

    #[inline]
    pub(crate) fn dense(&self) -> Option<&Array> {
        if let Value::Dense(array) = &self.value {
            Some(array)
        } else {
            None
        }
    }

    /// The elements, for work that needs them now.
    #[inline]
    pub(crate) fn array(&self) -> Result<&Array> {
        self.dense().ok_or_else(|| {
            Error::new(
                ErrorKind::Graph,
                "a tensor inside a graph has no values until the graph has run",
            )
        })
    }

    /// Whether the host may use the elements' addresses.
    #[inline]
    pub(crate) fn is_on_host(&self) -> bool {
        self.dense()
            .is_some_and(|array| Device(array.device()).is_cpu())
    }

    /// What keeps a dense tensor's memory alive, if it has this type.
    pub(crate) fn owner<T: Any>(&self) -> Option<&T> {
        self.dense()?.buffer().owner()
    }

    /// Gives up that owner, if no other tensor shares it.
    #[expect(clippy::result_large_err, reason = "the caller gets its tensor back")]
    pub(crate) fn into_owner<T: Any>(self) -> Result<T, Self> {
        match self.value {
            Value::Dense(array) => array.into_owner().map_err(|array| Self {
                value: Value::Dense(array),
                ..self
            }),
            _ => Err(self),
        }
    }

    pub fn device(&self) -> Device {
        match &self.value {
            Value::Dense(array) => Device(array.device()),
            Value::Sparse(form, _) | Value::Symbol(form, _) | Value::Deferred(form, _) => {
                form.device.clone()
            }
        }
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        match &self.value {
            Value::Dense(array) => array.dtype(),
            Value::Sparse(form, _) | Value::Symbol(form, _) | Value::Deferred(form, _) => {
                form.dtype
            }
        }
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        match &self.value {
            Value::Dense(array) => array.layout(),
            Value::Sparse(form, _) | Value::Symbol(form, _) | Value::Deferred(form, _) => {
                &form.layout
            }
        }
    }

    #[inline]
    pub fn sizes(&self) -> &[usize] {
        self.layout().sizes()
    }

    #[track_caller]
    pub fn to(&self, device: &Device) -> Result<Self> {
        let source = self.device();
        if source == *device {
            return Ok(self.clone());
        }
        let backward = || move |flow: Self| Ok([Some(flow.to(&source)?)].into_iter().collect());
        Ok(track::derive(
            self.array()?.copy_to(device.0)?.into(),
            &[self],
            backward,
        ))
    }

    /// The tensor, or an untracked copy, in memory that the host can read.
    pub(crate) fn on_host(&self) -> Result<Cow<'_, Self>> {
        if self.is_on_host() {
            return Ok(Cow::Borrowed(self));
        }
        Ok(Cow::Owned(self.array()?.copy_to(Device::cpu().0)?.into()))
    }

    #[inline]
    pub(crate) fn detached(&self) -> Self {
        self.value.clone().into()
    }

    pub(crate) fn leaf_id(&self) -> Option<u64> {
        self.track.as_ref()?.leaf_id()
    }

    /// Another arrangement of the same storage. It is not tracked.
    pub fn view(&self, sizes: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        self.arranged(Layout::new(sizes, strides, offset)?)
    }

    pub(crate) fn arranged(&self, layout: Layout) -> Result<Self> {
        if let Value::Symbol(form, symbol) = &self.value {
            let form = Form {
                layout,
                dtype: form.dtype,
                device: form.device.clone(),
            };
            return Ok(Value::Symbol(Arc::new(form), symbol.clone()).into());
        }
        self.array()?.arranged(layout).map(Self::from)
    }

    /// Whether a write would be seen through this tensor alone, and at one position.
    #[inline]
    pub(crate) fn is_writable(&mut self) -> bool {
        if let Value::Dense(array) = &mut self.value {
            array.is_writable()
        } else {
            false
        }
    }

    /// Copies a tensor that is about to be written, unless it may be written where it is.
    #[track_caller]
    pub(crate) fn make_writable(&mut self, name: &str) -> Result<()> {
        if self.is_writable() {
            return Ok(());
        }
        let stopwatch = Stopwatch::start();
        let copy = trace::unrecorded(|| self.array()?.copy())?;
        if let Some(stopwatch) = stopwatch {
            let (sizes, allocated_bytes) = (self.sizes().into(), copy.bytes());
            let label = Label {
                kind: KernelKind::Copy,
                name: name.into(),
                sizes,
                allocated_bytes,
                is_compiled: false,
                tensor_cores: None,
            };
            stopwatch.record(&label, Location::caller());
        }
        self.value = Value::Dense(copy);
        Ok(())
    }
}
