//! The C structures of DLPack 1.x.

use crate::DType;
use std::ffi::c_void;

pub const VERSION: [u32; 2] = [1, 0];
pub const READ_ONLY: u64 = 1;
pub const CPU: i32 = 1;
/// The kinds of memory that the host can address: its own, and that which CUDA or ROCm has pinned.
pub const ON_HOST: [i32; 3] = [CPU, 3, 11];

/// The code of each type's family. Its width tells the members apart.
pub const CODES: [(DType, u8); 9] = [
    (DType::I8, 0),
    (DType::I32, 0),
    (DType::I64, 0),
    (DType::U8, 1),
    (DType::F16, 2),
    (DType::F32, 2),
    (DType::F64, 2),
    (DType::BF16, 4),
    (DType::Bool, 6),
];

/// `DLTensor`, with its device and data type spelled out.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Description {
    pub data: *mut c_void,
    pub device_type: i32,
    pub device_id: i32,
    pub rank: i32,
    pub code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub sizes: *mut i64,
    /// In elements. Null means row-major.
    pub strides: *mut i64,
    pub byte_offset: u64,
}

/// `DLManagedTensorVersioned`. The first three fields are the same in every version.
#[repr(C)]
pub struct Versioned {
    pub version: [u32; 2],
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub flags: u64,
    pub tensor: Description,
}

/// `DLManagedTensor`, from before version 1.
#[repr(C)]
pub struct Legacy {
    pub tensor: Description,
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}
