//! Reading and writing the elements of a dense tensor on the host.

use super::{RawTensor, track::forget_history};
use crate::{DType, Element, Error, ErrorKind, Result, element::Number, error::or_panic};
use indicial_ir::Scalar;

impl RawTensor {
    /// A row-major tensor whose elements are asked for in order.
    pub(crate) fn generate<E: Element>(
        sizes: &[usize],
        mut next: impl FnMut() -> E,
    ) -> Result<Self> {
        // SAFETY: the new tensor is row-major and ours alone, and all of it is filled here. If `next` panics,
        // it is dropped unread.
        unsafe {
            let raw = Self::uninitialised(E::DTYPE, sizes)?;
            let start = raw.origin().cast::<E>();
            (0..raw.layout().len()).for_each(|n| start.add(n).write(next()));
            Ok(raw)
        }
    }

    /// The address of the element at position zero, which an empty tensor does not have. It takes a tensor on the host.
    #[inline]
    pub(crate) fn origin(&self) -> *mut u8 {
        self.dense()
            .expect("the tensor is on the host")
            .origin()
            .pointer()
    }

    /// The element at an address of the layout, for a tensor on the host.
    #[inline]
    fn element_at<E>(&self, address: usize) -> *mut E {
        self.origin()
            .cast::<E>()
            .wrapping_add(address.wrapping_sub(self.layout().offset()))
    }

    #[track_caller]
    pub fn get<E: Element>(&self, position: &[usize]) -> Option<E> {
        assert_eq!(self.dtype(), E::DTYPE);
        let address = self.layout().address(position)?;
        if !self.is_on_host() {
            return Some(
                or_panic(
                    self.view(&[], &[], address)
                        .and_then(|element| element.to_vec()),
                )[0],
            );
        }
        // SAFETY: by the invariants of an array, an address of the layout holds a valid, aligned `E`.
        Some(unsafe { self.element_at::<E>(address).read() })
    }

    #[inline]
    fn address(&self, position: &[usize]) -> Result<usize> {
        self.layout().address(position).ok_or_else(|| {
            let message = format!(
                "position {position:?} is outside a tensor of shape {:?}",
                self.sizes()
            );
            Error::new(ErrorKind::OutOfRange, message)
        })
    }

    /// Refuses a tensor that is elsewhere, for work that only the CPU does.
    #[inline]
    pub(crate) fn require_cpu(&self, name: &str) -> Result<()> {
        if self.is_on_host() {
            return Ok(());
        }
        self.array()?;
        let message = format!(
            "`{name}` runs only on the CPU, but the tensor is on {}; move it with `to(&Device::cpu())`",
            self.device()
        );
        Err(Error::new(ErrorKind::Device, message))
    }

    #[inline]
    pub(crate) fn element<E: Element>(&self, position: &[usize]) -> Result<&E> {
        assert_eq!(self.dtype(), E::DTYPE);
        self.require_cpu("[…]")?;
        // SAFETY: an address of the layout holds a valid, aligned `E`. A write would take a mutable borrow of the
        // buffer's only array.
        Ok(unsafe { &*self.element_at(self.address(position)?) })
    }

    /// Takes a writable tensor on the host.
    pub(crate) fn element_mut<E: Element>(&mut self, position: &[usize]) -> Result<&mut E> {
        assert!(self.dtype() == E::DTYPE && self.is_on_host() && self.is_writable());
        // SAFETY: the address holds a valid, aligned `E`, which only this tensor can reach.
        Ok(unsafe { &mut *self.element_at(self.address(position)?) })
    }

    /// The element with this number in row-major order, for a tensor on the host.
    #[inline]
    pub(crate) fn nth<E: Element>(&self, mut number: usize) -> Option<&E> {
        assert!(self.dtype() == E::DTYPE && self.is_on_host());
        let mut address = self.layout().offset();
        for (&size, &stride) in self.sizes().iter().zip(self.layout().strides()).rev() {
            address = address
                .wrapping_add_signed((number.checked_rem(size)? as isize).wrapping_mul(stride));
            number /= size;
        }
        // SAFETY: as in `element`; each digit lies within its axis.
        (number == 0).then(|| unsafe { &*self.element_at(address) })
    }

    /// The element at `position`, whatever its type.
    pub(crate) fn scalar(&self, position: &[usize]) -> Option<Scalar> {
        macro_rules! read {
            ([] $($Variant:ident $Type:ident $Family:ident;)*) => {
                match self.dtype() {
                    $(DType::$Variant => self.get::<crate::element::element_of!($Family $Type)>(position).map(Number::scalar),)*
                    _ => unreachable!("the table has every type"),
                }
            };
        }
        indicial_ir::element_types!(read)
    }

    /// Takes a tensor on the host.
    #[track_caller]
    pub(crate) fn set<E: Element>(&mut self, position: &[usize], value: E) -> Result<()> {
        assert!(self.dtype() == E::DTYPE && self.is_on_host());
        if self.layout().address(position).is_some() {
            self.make_writable("self")?;
        }
        let address = self.address(position)?;
        // SAFETY: the address is in the storage, which this tensor now owns alone and may write.
        unsafe { self.element_at::<E>(address).write(value) };
        forget_history(self);
        Ok(())
    }

    pub(crate) fn as_slice<E: Element>(&self) -> Option<&[E]> {
        assert_eq!(self.dtype(), E::DTYPE);
        let bytes = self.as_bytes()?;
        if bytes.is_empty() {
            return Some(&[]);
        }
        // SAFETY: by the invariants of an array, those bytes are aligned and valid elements.
        Some(unsafe {
            std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<E>())
        })
    }

    pub(crate) fn as_bytes(&self) -> Option<&[u8]> {
        if self.layout().is_empty() {
            Some(&[])
        } else {
            self.dense()?.as_bytes()
        }
    }

    #[track_caller]
    pub fn to_vec<E: Element>(&self) -> Result<Vec<E>> {
        let elements = match self.as_slice() {
            Some(elements) => elements,
            None if !self.is_on_host() => return self.on_host()?.to_vec(),
            None => return Self::from(self.array()?.copy()?).to_vec(),
        };
        let mut copy = Vec::new();
        copy.try_reserve_exact(elements.len()).map_err(|_| {
            let message = format!(
                "cannot allocate {} bytes for a vector of {} elements",
                size_of_val(elements),
                elements.len()
            );
            Error::new(ErrorKind::OutOfMemory, message)
        })?;
        copy.extend_from_slice(elements);
        Ok(copy)
    }
}
