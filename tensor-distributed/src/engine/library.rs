//! Finds NCCL, and declares the part of `nccl.h` that is used.

use indicial::{Error, ErrorKind, Result};
use libloading::Library;
use std::{
    ffi::{CStr, c_char, c_int, c_void},
    mem, ptr,
};

/// NVIDIA's wheels and runtime packages have only the first.
const FILES: [&str; 2] = ["libnccl.so.2", "libnccl.so"];
/// 2.13, which added `ncclGetLastError`.
const OLDEST_VERSION: c_int = 21300;

pub const ID_BYTES: usize = 128;

/// `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; ID_BYTES]);

/// `ncclDataType_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum DataType {
    Uint8 = 1,
    Int32 = 2,
    Int64 = 4,
    Float32 = 7,
    Float64 = 8,
}

/// `ncclRedOp_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Operation {
    Sum = 0,
    Max = 2,
    Min = 3,
    Average = 4,
}

/// `ncclResult_t`, in which 0 is success.
pub type Status = c_int;
pub type Communicator = *mut c_void;
pub type Stream = *mut c_void;
type Source = *const u8;
type Target = *mut u8;

/// The library is never unloaded, so these stay valid.
pub struct Functions {
    pub get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> Status,
    pub comm_init_rank: unsafe extern "C" fn(*mut Communicator, c_int, UniqueId, c_int) -> Status,
    pub comm_destroy: unsafe extern "C" fn(Communicator) -> Status,
    pub broadcast: unsafe extern "C" fn(
        Source,
        Target,
        usize,
        DataType,
        c_int,
        Communicator,
        Stream,
    ) -> Status,
    pub all_reduce: unsafe extern "C" fn(
        Source,
        Target,
        usize,
        DataType,
        Operation,
        Communicator,
        Stream,
    ) -> Status,
    pub all_gather:
        unsafe extern "C" fn(Source, Target, usize, DataType, Communicator, Stream) -> Status,
    get_error_string: unsafe extern "C" fn(Status) -> *const c_char,
    get_last_error: unsafe extern "C" fn(Communicator) -> *const c_char,
}

impl Functions {
    pub fn load() -> Result<Self> {
        let library = open()?;
        let mut version = 0;
        // SAFETY: each type is that of the function in `nccl.h`, and the pointer is to a local.
        unsafe {
            let get_version: unsafe extern "C" fn(*mut c_int) -> Status =
                function(&library, "ncclGetVersion")?;
            get_version(&mut version);
            if version < OLDEST_VERSION {
                return Err(unusable(&format!(
                    "NCCL has the version code {version}, but 2.13 ({OLDEST_VERSION}) or later is needed"
                )));
            }
            Ok(Self {
                get_unique_id: function(&library, "ncclGetUniqueId")?,
                comm_init_rank: function(&library, "ncclCommInitRank")?,
                comm_destroy: function(&library, "ncclCommDestroy")?,
                broadcast: function(&library, "ncclBroadcast")?,
                all_reduce: function(&library, "ncclAllReduce")?,
                all_gather: function(&library, "ncclAllGather")?,
                get_error_string: function(&library, "ncclGetErrorString")?,
                get_last_error: function(&library, "ncclGetLastError")?,
            })
        }
    }

    /// Words NCCL's failure to do something.
    pub fn check(&self, status: Status, action: &str) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the first takes any status, and the second ignores its argument. Both give strings that NCCL keeps.
        let [cause, detail] = unsafe {
            let texts = [
                (self.get_error_string)(status),
                (self.get_last_error)(ptr::null_mut()),
            ];
            texts.map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        let message = format!("NCCL failed to {action}: {cause}. {detail}");
        Err(Error::new(ErrorKind::Device, message.trim_end()))
    }
}

fn open() -> Result<mem::ManuallyDrop<Library>> {
    // SAFETY: these are names of NVIDIA's library, which may be loaded at any time.
    let load = |file: &str| unsafe { Library::new(file) };
    let library = load(FILES[0]).or_else(|first| load(FILES[1]).map_err(|_| first));
    library.map(mem::ManuallyDrop::new).map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        unusable(&format!("NCCL could not be loaded ({cause})"))
    })
}

/// # Safety
/// `F` must be the function's type, and the library must stay loaded.
unsafe fn function<F: Copy>(library: &Library, name: &str) -> Result<F> {
    // SAFETY: the caller's promise.
    let symbol = unsafe { library.get::<F>(name) };
    symbol
        .map(|symbol| *symbol)
        .map_err(|_| unusable(&format!("the NCCL that was found has no `{name}`")))
}

fn unusable(reason: &str) -> Error {
    let advice = "install it from NVIDIA, or with `pip install nvidia-nccl-cu13` (`-cu12` for CUDA 12), and put the \
                  library's folder on LD_LIBRARY_PATH";
    Error::new(ErrorKind::Device, format!("{reason}; {advice}"))
}
