//! The calls into the CUDA driver.

use super::library::{self, Version};
use crate::source::ENTRY;
use cudarc::driver::{
    result::{self, DriverError, ctx, device, graph, module, primary_ctx, stream},
    sys::{self, CUdevice_attribute as Attribute, CUresult},
};
use indicial_runtime::{Error, ErrorKind, Result};
use std::{ffi::c_void, mem::MaybeUninit, ptr::null_mut};

/// Words the driver's failure to do something.
pub fn failed(action: &str) -> impl Fn(DriverError) -> Error {
    move |error| {
        let kind = match error.0 {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            _ => ErrorKind::Device,
        };
        let text = error
            .error_string()
            .unwrap_or(c"unknown error")
            .to_string_lossy();
        Error::new(
            kind,
            format!("the CUDA driver failed to {action}: {text} ({:?})", error.0),
        )
    }
}

/// An object of the driver or of cuBLASLt.
#[derive(Clone, Copy)]
pub struct DriverHandle<T>(pub T);

// SAFETY: both libraries let any thread use their objects.
unsafe impl<T> Send for DriverHandle<*mut T> {}
// SAFETY: the driver locks its objects, and those of cuBLASLt are kept behind a lock.
unsafe impl<T> Sync for DriverHandle<*mut T> {}

/// A stream that is never destroyed.
#[derive(Clone, Copy)]
pub struct Stream(DriverHandle<sys::CUstream>);

impl Stream {
    pub fn handle(self) -> sys::CUstream {
        self.0.0
    }
}

/// A kernel that is never unloaded.
#[derive(Clone, Copy)]
pub struct KernelFunction {
    handle: DriverHandle<sys::CUfunction>,
    pub shared_bytes: usize,
}

/// A device's primary context, which is kept until the process ends.
#[derive(Clone, Copy)]
pub struct DriverContext(DriverHandle<sys::CUcontext>);

/// Keeps a context current on this thread, and then puts back the one that other libraries left there.
pub struct Entered {
    context: DriverContext,
    /// Null if the thread had none.
    previous: sys::CUcontext,
}

pub struct Properties {
    pub driver: Version,
    pub processors: usize,
    /// The most that a block may ask for.
    pub shared_bytes: usize,
    /// Such as 90 for compute capability 9.0.
    pub architecture: i32,
}

impl DriverContext {
    pub fn open(ordinal: usize) -> Result<(Self, Properties)> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Device, message));
        if !library::has_driver() {
            return refuse(
                "the CUDA driver (libcuda) was not found; it comes with NVIDIA's display driver, \
                 from https://www.nvidia.com/drivers"
                    .into(),
            );
        }
        result::init().map_err(failed("start"))?;
        let mut number = 0;
        // SAFETY: the pointer is to a local.
        unsafe { sys::cuDriverGetVersion(&mut number) }
            .result()
            .map_err(failed("give its version"))?;
        let driver = Version::from_number(number);
        if driver.major < 12 {
            return refuse(format!(
                "the driver supports CUDA {driver}, but 12.0 or later is needed"
            ));
        }
        let count = device::get_count().map_err(failed("count the GPUs"))?;
        if ordinal >= count as usize {
            return refuse(format!("there is no such GPU; this machine has {count}"));
        }
        let device = device::get(ordinal as i32).map_err(failed("find the GPU"))?;
        let attribute = |attribute| {
            // SAFETY: the driver has just named the device.
            unsafe { device::get_attribute(device, attribute) }.map_err(failed("describe the GPU"))
        };
        let processors =
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1) as usize;
        let shared_bytes =
            attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.max(0)
                as usize;
        let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        // SAFETY: the driver has just named the device.
        let context = unsafe { primary_ctx::retain(device) }.map_err(failed("open the GPU"))?;
        Ok((
            Self(DriverHandle(context)),
            Properties {
                driver,
                processors,
                shared_bytes,
                architecture: 10 * major + minor,
            },
        ))
    }

    pub fn enter(self) -> Result<Entered> {
        let previous = ctx::get_current()
            .map_err(failed("name the current GPU"))?
            .unwrap_or(null_mut());
        if previous != self.0.0 {
            // SAFETY: the context is never released.
            unsafe { ctx::set_current(self.0.0) }.map_err(failed("make the GPU current"))?;
        }
        Ok(Entered {
            context: self,
            previous,
        })
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.previous != self.context.0.0 {
            // SAFETY: it is null, or was current on this thread, which has run none of its owner's code since.
            _ = unsafe { ctx::set_current(self.previous) };
        }
    }
}

impl Entered {
    pub fn new_stream(&self) -> Result<Stream> {
        let stream =
            stream::create(stream::StreamKind::NonBlocking).map_err(failed("make a stream"))?;
        Ok(Stream(DriverHandle(stream)))
    }

    pub fn synchronize(&self, stream: Stream) -> Result<()> {
        // SAFETY: streams are never destroyed.
        unsafe { stream::synchronize(stream.handle()) }.map_err(failed("finish the GPU's work"))
    }

    /// The address of new memory, or `None` if there is too little.
    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // SAFETY: only a number comes back, and every use of it is unsafe.
        match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            outcome => outcome.map(Some).map_err(failed("allocate memory")),
        }
    }

    /// # Safety
    /// The address must be from [`Self::allocate`], and all work that uses it must have finished.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { result::free_sync(address) }.map_err(failed("free memory"))
    }

    /// # Safety
    /// The range must be device memory that the caller may write.
    pub unsafe fn zero(&self, stream: Stream, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { result::memset_d8_async(address, 0, bytes, stream.handle()) }
            .map_err(failed("clear memory"))
    }

    /// # Safety
    /// `to` must start as many bytes of device memory, which the caller may write. `from` must stay as it is until
    /// the stream has been awaited.
    pub unsafe fn start_upload(&self, stream: Stream, from: &[u8], to: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { result::memcpy_htod_async(to, from, stream.handle()) }
            .map_err(failed("copy to the GPU"))
    }

    /// # Safety
    /// `from` must start as many bytes of device memory. `to` must be left alone until the stream has been awaited.
    pub unsafe fn start_download(
        &self,
        stream: Stream,
        from: u64,
        to: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { result::memcpy_dtoh_async(to, from, stream.handle()) }
            .map_err(failed("copy from the GPU"))
    }

    /// # Safety
    /// Both ranges must be device memory, apart from each other, and the caller may write the second.
    pub unsafe fn copy(&self, stream: Stream, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { result::memcpy_dtod_async(to, from, bytes, stream.handle()) }
            .map_err(failed("copy on the GPU"))
    }

    /// # Safety
    /// The image must be a whole cubin, or PTX with its closing zero byte, as the driver is not told its length.
    pub unsafe fn load(&self, image: &[u8], shared_bytes: usize) -> Result<KernelFunction> {
        // SAFETY: the caller's promise, and the module is never unloaded.
        let function = unsafe {
            module::load_data(image.as_ptr().cast())
                .and_then(|module| module::get_function(module, ENTRY.into()))
        };
        let function = function.map_err(failed("load a kernel"))?;
        if shared_bytes > 0 {
            let most = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function has just been loaded.
            unsafe { sys::cuFuncSetAttribute(function, most, shared_bytes as i32) }
                .result()
                .map_err(failed(&format!(
                    "give a kernel {shared_bytes} bytes of shared memory"
                )))?;
        }
        Ok(KernelFunction {
            handle: DriverHandle(function),
            shared_bytes,
        })
    }

    /// # Safety
    /// The kernel must take these words as its one argument, and stay within memory that it may use.
    pub unsafe fn launch(
        &self,
        stream: Stream,
        function: KernelFunction,
        [x, y, z, threads]: [u32; 4],
        words: &[u64],
    ) -> Result<()> {
        let mut arguments = [words.as_ptr().cast::<c_void>().cast_mut()];
        // SAFETY: the caller's promise. The driver copies the words before it returns.
        unsafe {
            result::launch_kernel(
                function.handle.0,
                (x, y, z),
                (threads, 1, 1),
                function.shared_bytes as u32,
                stream.handle(),
                &mut arguments,
            )
        }
        .map_err(failed("launch a kernel"))
    }

    /// From here on, the stream records its work and does not run it. Memory and kernels may still be had.
    pub fn begin_capture(&self, stream: Stream) -> Result<()> {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: streams are never destroyed.
        unsafe { stream::begin_capture(stream.handle(), mode) }.map_err(failed("begin a capture"))
    }

    pub fn end_capture(&self, stream: Stream) -> Result<GraphExecutable> {
        // SAFETY: streams are never destroyed, and the executable does not need the graph that it was made from.
        unsafe {
            let recorded = stream::end_capture(stream.handle()).map_err(failed("end a capture"))?;
            let outcome = graph::instantiate(recorded, sys::CUgraphInstantiate_flags_enum(0));
            _ = graph::destroy(recorded);
            let handle = DriverHandle(outcome.map_err(failed("prepare a captured step"))?);
            Ok(GraphExecutable {
                context: self.context,
                handle,
            })
        }
    }

    /// # Safety
    /// All memory that the recorded work uses must still be reserved for it.
    pub unsafe fn replay(&self, stream: Stream, executable: &mut GraphExecutable) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { graph::launch(executable.handle.0, stream.handle()) }
            .map_err(failed("replay a step"))
    }
}

/// Recorded work, ready to run.
pub struct GraphExecutable {
    context: DriverContext,
    handle: DriverHandle<sys::CUgraphExec>,
}

impl Drop for GraphExecutable {
    fn drop(&mut self) {
        let _entered = self.context.enter();
        // SAFETY: this is the only owner. The driver lets a launch that is under way finish.
        _ = unsafe { graph::exec_destroy(self.handle.0) };
    }
}
