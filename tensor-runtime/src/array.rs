//! Elements of one type in a device's memory. An array knows nothing of gradients, graphs or shape types.

use crate::{
    Device, Error, ErrorKind, Layout, Result,
    launch::Location,
    storage::{Buffer, Reserve, Storage},
};
use indicial_ir::{DType, Quantization};
use std::{any::Any, sync::Arc};

/// Invariants: the buffer is the device's, is aligned for the element type, and holds every address of the layout;
/// and once a kernel has finished with it, every such element is a valid value. Of a quantised type, the buffer holds
/// the block of every element, and the array serves only as an input of a program.
#[derive(Clone)]
pub struct Array {
    pub(crate) device: Device,
    pub(crate) buffer: Buffer,
    pub(crate) layout: Layout,
    pub(crate) dtype: DType,
}

/// Memory with unspecified contents, or `None` if there is too little.
#[inline]
pub(crate) fn allocate(device: Device, is_host: bool, bytes: usize) -> Result<Option<Buffer>> {
    // Other devices reuse their blocks by themselves, and a capture must see each that is taken.
    let storage = match is_host {
        true if Reserve::is_open() => Reserve::take(bytes),
        true if let Some(buffer) = Storage::small(bytes) => return Ok(Some(buffer)),
        _ => device.backend().allocate(bytes)?,
    };
    Ok(storage.map(|storage| Arc::new(storage) as Buffer))
}

#[cold]
pub(crate) fn out_of_memory(device: Device, dtype: DType, sizes: &[usize]) -> Error {
    let bytes = sizes.iter().fold(dtype.size() as u128, |bytes, &size| {
        bytes.saturating_mul(size as u128)
    });
    let message = format!(
        "cannot allocate {bytes} bytes for a tensor of {dtype} with shape {sizes:?} on {device}"
    );
    Error::new(ErrorKind::OutOfMemory, message)
}

impl Array {
    /// A row-major array.
    ///
    /// # Safety
    /// Every element must be written before it is read or the array reaches safe code.
    pub unsafe fn uninitialised(device: Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        assert!(dtype.quantization().is_none(), "blocks are only read");
        let layout = Layout::row_major(sizes)?;
        let bytes = layout.len().checked_mul(dtype.size());
        let buffer = bytes.map_or(Ok(None), |bytes| {
            allocate(device, device.backend().is_host(), bytes)
        })?;
        Ok(Self {
            device,
            buffer: buffer.ok_or_else(|| out_of_memory(device, dtype, sizes))?,
            layout,
            dtype,
        })
    }

    /// A row-major array over all of the storage.
    ///
    /// # Safety
    /// The storage must be the device's, be aligned for `dtype`, and hold only valid values of it.
    pub unsafe fn from_storage(
        device: Device,
        storage: Storage,
        dtype: DType,
        sizes: &[usize],
    ) -> Result<Self> {
        assert!(dtype.quantization().is_none(), "blocks come as bytes");
        let layout = Layout::row_major(sizes)?;
        let count = storage.bytes() / dtype.size();
        if layout.len() != count {
            let message = format!(
                "shape {sizes:?} holds {} elements, but {count} were given",
                layout.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(Self {
            device,
            buffer: Arc::new(storage),
            layout,
            dtype,
        })
    }

    pub fn zeros(device: Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        // SAFETY: the new array is row-major and ours alone, and zero bytes are a value of every type.
        unsafe {
            let array = Self::uninitialised(device, dtype, sizes)?;
            device.backend().zero(array.origin(), array.bytes())?;
            Ok(array)
        }
    }

    /// Another arrangement of the same buffer.
    pub fn arranged(&self, layout: Layout) -> Result<Self> {
        let held = match self.dtype.quantization() {
            Some(format) => self.buffer.bytes() / format.block_bytes() * format.block_len(),
            None => self.buffer.bytes() / self.dtype.size(),
        };
        if layout.required_len() > held {
            let message = format!(
                "a view reaches element {} of a storage of {held}",
                layout.required_len() - 1
            );
            return Err(Error::new(ErrorKind::OutOfRange, message));
        }
        Ok(Self {
            device: self.device,
            buffer: self.buffer.clone(),
            layout,
            dtype: self.dtype,
        })
    }

    /// The row-major array whose blocks start this one's buffer.
    pub fn as_quantized(&self, format: Quantization, sizes: &[usize]) -> Result<Self> {
        assert!(self.dtype == DType::U8 && self.layout.offset() == 0 && self.layout.is_row_major());
        let blocks = Self {
            dtype: format.dtype(),
            ..self.clone()
        };
        let blocks = blocks.arranged(Layout::row_major(sizes)?)?;
        assert_eq!(
            blocks.layout.len(),
            self.layout.len() / format.block_bytes() * format.block_len()
        );
        Ok(blocks)
    }

    /// A complex array as a real one over the same memory, with the two parts along a new last axis.
    pub fn as_pairs(&self) -> Result<Self> {
        assert!(self.dtype.is_complex());
        let sizes = [self.layout.sizes(), &[2]].concat();
        // Only the stride of an axis that takes no step can overflow.
        let doubled = self
            .layout
            .strides()
            .iter()
            .map(|stride| stride.wrapping_mul(2));
        let strides: Vec<_> = doubled.chain([1]).collect();
        let layout = Layout::new(&sizes, &strides, self.layout.offset().wrapping_mul(2))?;
        Ok(Self {
            device: self.device,
            buffer: self.buffer.clone(),
            layout,
            dtype: self.dtype.real(),
        })
    }

    /// The reverse of [`Self::as_pairs`], if the parts are adjacent and lie where complex numbers would.
    pub fn as_complex(&self) -> Option<Self> {
        let (&parts, sizes) = self.layout.sizes().split_last()?;
        assert!(parts == 2 && self.dtype.complex().real() == self.dtype);
        let (&step, strides) = self.layout.strides().split_last()?;
        let is_even = |(&size, stride): (&usize, &isize)| size < 2 || stride % 2 == 0;
        let fits = step == 1
            && self.layout.offset().is_multiple_of(2)
            && sizes.iter().zip(strides).all(is_even);
        (fits || self.layout.is_empty()).then_some(())?;
        let halved: Vec<_> = strides.iter().map(|stride| stride / 2).collect();
        let layout = Layout::new(sizes, &halved, self.layout.offset() / 2).ok()?;
        Some(Self {
            device: self.device,
            buffer: self.buffer.clone(),
            layout,
            dtype: self.dtype.complex(),
        })
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The bytes of a row-major array of these sizes.
    pub fn bytes(&self) -> usize {
        self.layout.len().saturating_mul(self.dtype.size())
    }

    /// Where the element at position zero is, which an empty array does not have.
    #[inline]
    pub fn origin(&self) -> Location {
        Location {
            offset: self.layout.offset().wrapping_mul(self.dtype.size()) as isize,
            ..self.buffer.start()
        }
    }

    /// The elements, if the host can read them and they lie in row-major order.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        assert!(self.dtype.quantization().is_none(), "see the invariants");
        if self.layout.is_empty() {
            return Some(&[]);
        }
        // SAFETY: row-major elements are adjacent, and valid by the invariants; no element type has padding. They
        // cannot be written meanwhile, as that takes a mutable borrow of the buffer's only array.
        (self.device.backend().is_host() && self.layout.is_row_major())
            .then(|| unsafe { std::slice::from_raw_parts(self.origin().pointer(), self.bytes()) })
    }

    /// Whether both show the same memory in the same way.
    pub fn is_same_view(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer) && self.layout == other.layout
    }

    /// Whether a write would be seen through this array alone, and at one position.
    #[inline]
    pub fn is_writable(&mut self) -> bool {
        let may_write = |storage: &mut Storage<_>| {
            // Every write asks this first.
            storage.extremes = None;
            storage.is_writable()
        };
        Arc::get_mut(&mut self.buffer).is_some_and(may_write) && !self.layout.may_alias()
    }

    /// Gives up the buffer's owner, if it has this type and no other array shares it.
    pub fn into_owner<T: Any>(mut self) -> Result<T, Self> {
        match Arc::get_mut(&mut self.buffer).filter(|storage| storage.owner::<T>().is_some()) {
            // SAFETY: this is the only array with that buffer, and it is dropped here.
            Some(storage) => Ok(unsafe { storage.take_owner() }.expect("its type was just tested")),
            None => Err(self),
        }
    }
}
