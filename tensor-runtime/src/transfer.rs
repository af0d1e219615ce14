//! Copies of arrays, within a device and between two.

use crate::{
    Array, Device, Executable, Result, array::out_of_memory, memo::Memo, storage::Storage, trace,
};
use indicial_ir::{DType, Program, Signature, elaborate};

impl Array {
    /// A row-major copy on the same device.
    #[track_caller]
    pub fn copy(&self) -> Result<Self> {
        static COPIES: Memo<(DType, usize), Executable> = Memo::new();

        assert!(self.dtype.quantization().is_none(), "see the invariants");
        if self.dtype.is_complex() {
            return Ok(self
                .as_pairs()?
                .copy()?
                .as_complex()
                .expect("a copy is row-major"));
        }
        let form = (self.dtype, self.layout.sizes().len());
        let make = || {
            let signature = Signature {
                operands: vec![form],
                numbers: vec![],
            };
            let typed =
                elaborate(&Program::copy(self.dtype), &signature).expect("anything can be copied");
            (form, Executable::new(typed))
        };
        let mut copy = None;
        let executable = COPIES.find(|known| *known == form, make);
        // SAFETY: the plan was made for this type and rank, and has no places.
        unsafe { executable.run(self.device, &[self], &[], |result| copy = Some(result))? };
        Ok(copy.expect("the program has a result"))
    }

    /// The array, or else a copy that no trace lists, in row-major order.
    pub fn row_major(&self) -> Result<Self> {
        if self.layout.is_row_major() {
            Ok(self.clone())
        } else {
            trace::unrecorded(|| self.copy())
        }
    }

    /// A row-major copy on another device.
    pub fn copy_to(&self, device: Device) -> Result<Self> {
        assert!(self.dtype.quantization().is_none(), "see the invariants");
        let source = self.row_major()?;
        let (dtype, sizes) = (self.dtype, self.layout.sizes());
        let no_memory = || out_of_memory(device, dtype, sizes);
        let storage = match self.device.backend().is_host() {
            true => device
                .backend()
                .upload(source.as_bytes().expect("it is row-major and on the host"))?,
            false if device.backend().is_host() => source.download()?,
            false => {
                let staged = source.download()?.ok_or_else(no_memory)?;
                // SAFETY: the download has filled it.
                let bytes =
                    unsafe { std::slice::from_raw_parts(staged.handle().as_ptr(), staged.bytes()) };
                device.backend().upload(bytes)?
            }
        };
        let mut storage = storage.ok_or_else(no_memory)?;
        storage.extremes = source.extremes();
        // SAFETY: the storage is the device's, and holds this array's elements in order.
        unsafe { Self::from_storage(device, storage, dtype, sizes) }
    }

    /// Bounds on the elements and on zero, if those are integers that could be positions and the host knows them.
    pub fn extremes(&self) -> Option<[i32; 2]> {
        fn of<const N: usize>(bytes: &[u8], read: fn([u8; N]) -> i64) -> Option<[i32; 2]> {
            let values = bytes.as_chunks().0.iter().map(|&it| read(it));
            let [low, high] = values.fold([0, 0], |[low, high], it| [it.min(low), it.max(high)]);
            Some([low.try_into().ok()?, high.try_into().ok()?])
        }
        let Some(bytes) = self.dtype.is_integer().then(|| self.as_bytes())? else {
            return self.buffer.extremes;
        };
        match self.dtype {
            DType::I64 => of(bytes, i64::from_ne_bytes),
            DType::I32 => of(bytes, |it| i32::from_ne_bytes(it).into()),
            DType::U32 => of(bytes, |it| u32::from_ne_bytes(it).into()),
            DType::I16 => of(bytes, |it| i16::from_ne_bytes(it).into()),
            DType::U16 => of(bytes, |it| u16::from_ne_bytes(it).into()),
            // The bytes of a large file are seldom positions.
            DType::U8 if bytes.len() <= 1 << 20 => of(bytes, |it: [u8; 1]| it[0].into()),
            _ => None,
        }
    }

    /// The elements of a row-major array in new host memory, or `None` if there is too little.
    fn download(&self) -> Result<Option<Storage>> {
        let Some(storage) = Storage::uninitialised(self.bytes()) else {
            return Ok(None);
        };
        let (start, bytes) = (storage.handle().as_ptr(), storage.bytes());
        // SAFETY: both sides have that many bytes, and the new ones are ours alone.
        unsafe {
            self.device
                .backend()
                .download(self.origin(), start, bytes)?;
            // After a failed capture, device memory can hold bytes that no kernel wrote.
            if self.dtype == DType::Bool {
                std::slice::from_raw_parts_mut(start, bytes)
                    .iter_mut()
                    .for_each(|byte| *byte = u8::from(*byte != 0));
            }
        }
        Ok(Some(storage))
    }
}
