//! The calls into the CUDA driver.

use crate::{Error, ErrorKind, Result, cuda::source::ENTRY};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::{
    ffi::{CStr, c_void},
    ptr::null_mut,
};

/// Calls the driver, and words its failure.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => { checked(stringify!($function), sys::$function($($argument),*)) };
}

fn checked(function: &str, outcome: CUresult) -> Result<()> {
    let kind = match outcome {
        CUresult::CUDA_SUCCESS => return Ok(()),
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    let mut text = std::ptr::null();
    // SAFETY: the driver gives a static string, or leaves the pointer null.
    let text = unsafe {
        sys::cuGetErrorString(outcome, &mut text);
        if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
    };
    Err(Error::new(kind, format!("the CUDA driver failed in {function}: {} ({outcome:?})", text.to_string_lossy())))
}

/// An object of the driver or of cuBLASLt.
#[derive(Clone, Copy)]
pub struct Handle<T>(pub T);

// SAFETY: both libraries let any thread use their objects.
unsafe impl<T> Send for Handle<*mut T> {}
// SAFETY: the driver locks its objects, and those of cuBLASLt are kept behind a lock.
unsafe impl<T> Sync for Handle<*mut T> {}

pub type Stream = Handle<sys::CUstream>;
pub type Function = Handle<sys::CUfunction>;

/// A device's primary context, which is kept until the process ends.
#[derive(Clone, Copy)]
pub struct Context(Handle<sys::CUcontext>);

/// Shows that a context is current on this thread.
pub struct Entered(std::marker::PhantomData<*mut ()>);

pub struct Properties {
    pub processors: usize,
    /// Such as 90 for compute capability 9.0.
    pub architecture: i32,
}

impl Context {
    pub fn open(ordinal: usize) -> Result<(Self, Properties)> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Device, message));
        // SAFETY: the library is present before it is called, and each call gets pointers to locals.
        unsafe {
            if !sys::is_culib_present() {
                return refuse(
                    "the CUDA driver (libcuda) was not found; it comes with NVIDIA's display driver, \
                     from https://www.nvidia.com/drivers"
                        .into(),
                );
            }
            let (mut version, mut count, mut device, mut context) = (0, 0, 0, null_mut());
            call!(cuInit(0))?;
            call!(cuDriverGetVersion(&mut version))?;
            if version < 12_000 {
                let (major, minor) = (version / 1000, version % 1000 / 10);
                return refuse(format!("the driver supports CUDA {major}.{minor}, but 12.0 or later is needed"));
            }
            call!(cuDeviceGetCount(&mut count))?;
            if ordinal >= count as usize {
                return refuse(format!("there is no such GPU; this machine has {count}"));
            }
            call!(cuDeviceGet(&mut device, ordinal as i32))?;
            let attribute = |attribute| {
                let mut value = 0;
                call!(cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value)
            };
            let properties = Properties {
                processors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1) as usize,
                architecture: 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            };
            call!(cuDevicePrimaryCtxRetain(&mut context, device))?;
            Ok((Self(Handle(context)), properties))
        }
    }

    /// Other libraries may change a thread's context, so it is set before every use.
    pub fn enter(self) -> Result<Entered> {
        // SAFETY: the context is never released.
        unsafe { call!(cuCtxSetCurrent(self.0.0)) }.map(|()| Entered(Default::default()))
    }
}

impl Entered {
    /// A stream that is never destroyed.
    pub fn new_stream(&self) -> Result<Stream> {
        let (mut stream, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuStreamCreate(&mut stream, flags)) }.map(|()| Handle(stream))
    }

    pub fn synchronize(&self, stream: Stream) -> Result<()> {
        // SAFETY: streams are never destroyed.
        unsafe { call!(cuStreamSynchronize(stream.0)) }
    }

    /// The address of new memory, or `None` if there is too little.
    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        match unsafe { call!(cuMemAlloc_v2(&mut address, bytes)) } {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Ok(None),
            outcome => outcome.map(|()| Some(address)),
        }
    }

    /// # Safety
    /// The address must be from [`Self::allocate`], and all work that uses it must have finished.
    pub unsafe fn free(&self, address: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemFree_v2(address)) }
    }

    /// # Safety
    /// The range must be device memory that the caller may write.
    pub unsafe fn zero(&self, stream: Stream, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemsetD8Async(address, 0, bytes, stream.0)) }
    }

    /// # Safety
    /// `to` must start as many bytes of device memory, which the caller may write.
    pub unsafe fn upload(&self, stream: Stream, from: &[u8], to: u64) -> Result<()> {
        // The driver has read pageable memory when it returns, but may read pinned memory later. A small
        // copy is surely pageable, and saves waiting for the device.
        let copy = (from.len() <= 1 << 16).then(|| from.to_vec());
        let from = copy.as_deref().unwrap_or(from);
        // SAFETY: the caller's promise, and the source outlives its reading.
        unsafe { call!(cuMemcpyHtoDAsync_v2(to, from.as_ptr().cast(), from.len(), stream.0))? };
        if copy.is_some() { Ok(()) } else { self.synchronize(stream) }
    }

    /// # Safety
    /// `from` must start `bytes` of device memory, and `to` as many on the host that the caller may write.
    pub unsafe fn download(&self, stream: Stream, from: u64, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise. The copy is over before this returns.
        unsafe { call!(cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, stream.0))? };
        self.synchronize(stream)
    }

    /// # Safety
    /// Both ranges must be device memory, apart from each other, and the caller may write the second.
    pub unsafe fn copy(&self, stream: Stream, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream.0)) }
    }

    /// Loads a kernel for good.
    ///
    /// # Safety
    /// The image must be a whole cubin, as the driver is not told its length.
    pub unsafe fn load(&self, image: &[u8]) -> Result<Function> {
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the caller's promise; the other pointers are to locals.
        unsafe {
            call!(cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            call!(cuModuleGetFunction(&mut function, module, ENTRY.as_ptr()))?;
        }
        Ok(Handle(function))
    }

    /// # Safety
    /// The kernel must take these words as its one argument, and stay within memory that it may use.
    pub unsafe fn launch(&self, stream: Stream, function: Function, [x, y, threads]: [u32; 3], words: &[u64]) -> Result<()> {
        let mut arguments = [words.as_ptr().cast::<c_void>().cast_mut()];
        let arguments = arguments.as_mut_ptr();
        // SAFETY: the caller's promise. The driver copies the words before it returns.
        unsafe { call!(cuLaunchKernel(function.0, x, y, 1, threads, 1, 1, 0, stream.0, arguments, null_mut())) }
    }

    /// From here on, the stream records its work and does not run it. Memory and kernels may still be had.
    pub fn begin_capture(&self, stream: Stream) -> Result<()> {
        // SAFETY: streams are never destroyed.
        unsafe { call!(cuStreamBeginCapture_v2(stream.0, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)) }
    }

    pub fn end_capture(&self, stream: Stream) -> Result<Executable> {
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the pointers are to locals, and the executable does not need the graph that it was made from.
        unsafe {
            call!(cuStreamEndCapture(stream.0, &mut graph))?;
            let outcome = call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0));
            sys::cuGraphDestroy(graph);
            outcome.map(|()| Executable(Handle(executable)))
        }
    }

    /// # Safety
    /// All memory that the recorded work uses must still be reserved for it.
    pub unsafe fn replay(&self, stream: Stream, graph: &mut Executable) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(cuGraphLaunch(graph.0.0, stream.0)) }
    }
}

/// Recorded work, ready to run.
pub struct Executable(Handle<sys::CUgraphExec>);

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: this is the only owner. The driver lets a launch that is under way finish.
        unsafe { sys::cuGraphExecDestroy(self.0.0) };
    }
}
