//! A tensor whose shape and element type are values. Everything below the typed API works on these.

use crate::{
    DType, Device, Element, Error, ErrorKind, Result,
    autograd::{self, Track, forget_history},
    cpu::simd::lane::{Lane, with_lane},
    error::or_panic,
    execute::make_writable,
    layout::Layout,
    storage::{Home, Reserve, Shared, Storage},
};
use indicial_ir::Scalar;
use std::{any::Any, borrow::Cow, sync::Arc};

/// Invariants: every address of the layout lies in the storage, which is aligned for the element type;
/// and once a kernel has finished with it, every such element is a valid value.
#[derive(Clone)]
pub struct RawTensor {
    storage: Shared,
    layout: Layout,
    dtype: DType,
    /// Its place in the graph of gradients, if it is tracked.
    pub(crate) track: Option<Track>,
}

impl RawTensor {
    /// # Safety
    /// Every element must be written before it is read or the tensor reaches safe code.
    pub(crate) unsafe fn uninitialised(dtype: DType, sizes: &[usize]) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::uninitialised_on(&Device::cpu(), dtype, sizes) }
    }

    /// # Safety
    /// That of [`Self::uninitialised`].
    pub(crate) unsafe fn uninitialised_on(device: &Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        let layout = Layout::row_major(sizes)?;
        if device.is_cpu()
            && !Reserve::is_open()
            && let Some(storage) = Storage::small(layout.len().saturating_mul(dtype.size()))
        {
            return Ok(Self { storage, layout, dtype, track: None });
        }
        let Some(storage) = layout
            .len()
            .checked_mul(dtype.size())
            .map_or(Ok(None), |bytes| Reserve::allocate(device, bytes))?
        else {
            let bytes = layout.len() as u128 * dtype.size() as u128;
            let message = format!(
                "cannot allocate {bytes} bytes for a tensor of {dtype} with shape {sizes:?} on {device}"
            );
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        Ok(Self { storage: Arc::new(storage), layout, dtype, track: None })
    }

    /// Takes a row-major layout.
    ///
    /// # Safety
    /// That of [`Self::uninitialised`].
    #[inline]
    pub(crate) unsafe fn uninitialised_as(dtype: DType, layout: &Layout) -> Result<Self> {
        match Storage::small(layout.len().saturating_mul(dtype.size())) {
            Some(storage) => Ok(Self { storage, layout: layout.clone(), dtype, track: None }),
            // SAFETY: the caller's promise.
            None => unsafe { Self::uninitialised(dtype, layout.sizes()) },
        }
    }

    /// A row-major tensor on the host, unless memory is short or `fill` returns false. It is put together last, because
    /// moving a struct that has just been written stalls the CPU.
    ///
    /// # Safety
    /// If `fill` returns true, it must have written every element from the address that it is given on.
    #[inline(always)]
    pub(crate) unsafe fn filled_by(
        dtype: DType,
        layout: &Layout,
        fill: impl FnOnce(*mut u8) -> bool,
    ) -> Option<Self> {
        let bytes = layout.len().checked_mul(dtype.size())?;
        let storage = Storage::small(bytes).or_else(|| Some(Arc::new(Storage::uninitialised(bytes)?)))?;
        fill(storage.start()).then(|| Self { storage, layout: layout.clone(), dtype, track: None })
    }

    /// # Safety
    /// `storage` must be aligned for `dtype` and hold only valid values of it.
    pub(crate) unsafe fn from_storage(storage: Storage, dtype: DType, sizes: &[usize]) -> Result<Self> {
        let storage: Shared = Arc::new(storage);
        let (layout, count) = (Layout::row_major(sizes)?, storage.bytes() / dtype.size());
        if layout.len() != count {
            let message = format!("shape {sizes:?} holds {} elements, but {count} were given", layout.len());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Self { storage, layout, dtype, track: None })
    }

    pub fn from_vec<E: Element>(elements: Vec<E>, sizes: &[usize]) -> Result<Self> {
        // SAFETY: a vector of `E` is aligned for it and holds valid values.
        unsafe { Self::from_storage(Storage::from_vec(elements), E::DTYPE, sizes) }
    }

    /// A row-major tensor whose elements are asked for in order.
    pub(crate) fn generate<E: Element>(sizes: &[usize], mut next: impl FnMut() -> E) -> Result<Self> {
        // SAFETY: the new tensor is row-major and ours alone, and all of it is filled here. If `next` panics,
        // it is dropped unread.
        unsafe {
            let raw = Self::uninitialised(E::DTYPE, sizes)?;
            let start = raw.origin().cast::<E>();
            (0..raw.layout.len()).for_each(|n| start.add(n).write(next()));
            Ok(raw)
        }
    }

    pub(crate) fn zeros(device: &Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        // SAFETY: the new tensor is row-major and ours alone, and zero bytes are a value of every type.
        unsafe {
            let raw = Self::uninitialised_on(device, dtype, sizes)?;
            device.zero(raw.origin(), raw.layout.len() * dtype.size())?;
            Ok(raw)
        }
    }

    /// Zeros that take the memory of one element.
    pub(crate) fn zero_everywhere(device: &Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        Self::zeros(device, dtype, &[])?.view(sizes, &vec![0; sizes.len()], 0)
    }

    /// A tensor with sizes and a type but no addresses. Only the code behind `home` can use it.
    pub(crate) fn stand_in(home: Home, owner: impl Any + Send + Sync, dtype: DType, layout: Layout) -> Self {
        Self { storage: Arc::new(Storage::stand_in(home, owner)), layout, dtype, track: None }
    }

    #[inline]
    pub(crate) fn home(&self) -> &Home {
        self.storage.home()
    }

    /// Whether the host may use the elements' addresses.
    #[inline]
    pub(crate) fn is_on_host(&self) -> bool {
        matches!(self.home(), Home::Device(device) if device.is_cpu())
    }

    /// What keeps the storage alive, if it has this type.
    pub(crate) fn owner<T: Any>(&self) -> Option<&T> {
        self.storage.owner()
    }

    /// Gives up the storage's owner, if it has this type and no other tensor shares it.
    #[expect(clippy::result_large_err, reason = "the caller gets its tensor back")]
    pub(crate) fn into_owner<T: Any>(mut self) -> Result<T, Self> {
        if self.owner::<T>().is_none() || Arc::get_mut(&mut self.storage).is_none() {
            return Err(self);
        }
        Ok(Arc::get_mut(&mut self.storage).and_then(Storage::take_owner).expect("both were just tested"))
    }

    pub fn device(&self) -> Device {
        if let Home::Device(device) | Home::Symbol(device) = self.home() {
            device.clone()
        } else {
            Device::cpu()
        }
    }

    pub fn to(&self, device: &Device) -> Result<Self> {
        let source = self.device();
        if source == *device {
            return Ok(self.clone());
        }
        if !matches!(self.home(), Home::Device(_)) {
            return Err(has_no_values());
        }
        let backward = || move |flow: Self| Ok([Some(flow.to(&source)?)].into_iter().collect());
        Ok(autograd::derive(device.fetch(self)?, &[self], backward))
    }

    /// The tensor, or an untracked copy, in memory that the host can read.
    pub(crate) fn on_host(&self) -> Result<Cow<'_, Self>> {
        match self.home() {
            Home::Device(device) if device.is_cpu() => Ok(Cow::Borrowed(self)),
            Home::Device(_) => Device::cpu().fetch(self).map(Cow::Owned),
            _ => Err(has_no_values()),
        }
    }

    pub(crate) fn detached(&self) -> Self {
        Self { storage: self.storage.clone(), layout: self.layout.clone(), dtype: self.dtype, track: None }
    }

    pub(crate) fn leaf_id(&self) -> Option<u64> {
        self.track.as_ref()?.leaf_id()
    }

    /// Another arrangement of the same storage. It is not tracked.
    pub fn view(&self, sizes: &[usize], strides: &[isize], offset: usize) -> Result<Self> {
        self.arranged(Layout::new(sizes, strides, offset)?)
    }

    pub(crate) fn arranged(&self, layout: Layout) -> Result<Self> {
        let held = self.storage.bytes() / self.dtype.size();
        if layout.required_len() > held {
            let message =
                format!("a view reaches element {} of a storage of {held}", layout.required_len() - 1);
            return Err(Error::new(ErrorKind::OutOfRange, message));
        }
        Ok(Self { storage: self.storage.clone(), layout, dtype: self.dtype, track: None })
    }

    /// Whether both show the same memory in the same way.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && self.layout == other.layout
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn sizes(&self) -> &[usize] {
        self.layout.sizes()
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The address, in the device's memory, of the element at position zero, which an empty tensor does not have.
    pub(crate) fn origin(&self) -> *mut u8 {
        self.storage.start().wrapping_add(self.layout.offset().wrapping_mul(self.dtype.size()))
    }

    /// Whether a write would be seen through this tensor alone, and at one position.
    pub(crate) fn is_writable(&mut self) -> bool {
        Arc::get_mut(&mut self.storage).is_some_and(|storage| storage.is_writable())
            && !self.layout.may_alias()
    }

    #[track_caller]
    pub fn get<E: Element>(&self, position: &[usize]) -> Option<E> {
        assert_eq!(self.dtype, E::DTYPE);
        let address = self.layout.address(position)?;
        if !self.is_on_host() {
            return Some(or_panic(self.view(&[], &[], address).and_then(|element| element.to_vec()))[0]);
        }
        // SAFETY: by the invariants, an address of the layout holds a valid, aligned `E`.
        Some(unsafe { self.storage.start().cast::<E>().add(address).read() })
    }

    /// The element at `position`, whatever its type.
    pub(crate) fn scalar(&self, position: &[usize]) -> Option<Scalar> {
        let address = self.layout.address(position)?;
        if !self.is_on_host() {
            return or_panic(or_panic(self.view(&[], &[], address)).on_host()).scalar(&[]);
        }
        let element = self.storage.start().wrapping_add(address * self.dtype.size());
        // SAFETY: by the invariants, an address of the layout holds a valid, aligned element.
        Some(with_lane!(self.dtype, T => unsafe { element.cast::<T>().read().value() }))
    }

    /// Takes a tensor on the host.
    pub(crate) fn set<E: Element>(&mut self, position: &[usize], value: E) -> Result<()> {
        assert!(self.dtype == E::DTYPE && self.is_on_host());
        if self.layout.address(position).is_some() {
            make_writable(self, "self")?;
        }
        let Some(address) = self.layout.address(position) else {
            let message = format!("position {position:?} is outside a tensor of shape {:?}", self.sizes());
            return Err(Error::new(ErrorKind::OutOfRange, message));
        };
        // SAFETY: the address is in the storage, which this tensor now owns alone and may write.
        unsafe { self.storage.start().cast::<E>().add(address).write(value) };
        forget_history(self);
        Ok(())
    }

    pub(crate) fn as_slice<E: Element>(&self) -> Option<&[E]> {
        assert_eq!(self.dtype, E::DTYPE);
        if self.layout.is_empty() {
            return Some(&[]);
        }
        // SAFETY: row-major elements are adjacent, and valid by the invariants. They cannot be written
        // meanwhile, as that takes a mutable borrow of the storage's only tensor.
        (self.is_on_host() && self.layout.is_row_major())
            .then(|| unsafe { std::slice::from_raw_parts(self.origin().cast(), self.layout.len()) })
    }

    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        if self.layout.is_empty() {
            return Some(&[]);
        }
        let len = self.layout.len() * self.dtype.size();
        // SAFETY: as in `as_slice`; no element type has padding.
        (self.is_on_host() && self.layout.is_row_major())
            .then(|| unsafe { std::slice::from_raw_parts(self.origin(), len) })
    }

    pub fn to_vec<E: Element>(&self) -> Result<Vec<E>> {
        match self.as_slice() {
            Some(elements) => Ok(elements.to_vec()),
            None if !self.is_on_host() => self.on_host()?.to_vec(),
            None => crate::site::copy(&self.detached(), self.dtype)?.to_vec(),
        }
    }
}

fn has_no_values() -> Error {
    Error::new(ErrorKind::Graph, "a tensor inside a graph has no values until the graph has run")
}
