//! The C structures of DLPack 1.x.

use crate::DType;
use indicial_ir::Family;
use std::ffi::c_void;

pub const VERSION: [u32; 2] = [1, 0];
pub const READ_ONLY: u64 = 1;
pub const CPU: i32 = 1;
/// The kinds of memory that the host can address: its own, and that which CUDA or ROCm has pinned.
pub const ON_HOST: [i32; 3] = [CPU, 3, 11];

/// The code of a type's family. Its width tells the members apart.
pub fn code_of(dtype: DType) -> u8 {
    match dtype.family() {
        _ if dtype == DType::BF16 => 4,
        Family::Signed => 0,
        Family::Unsigned => 1,
        Family::Float | Family::Half => 2,
        Family::Complex => 5,
        Family::Bool => 6,
        Family::Blocks => unreachable!("no tensor is quantised"),
    }
}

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
