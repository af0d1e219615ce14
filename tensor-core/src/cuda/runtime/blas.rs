//! Matrix products by cuBLASLt.

use super::{
    Gpu,
    driver::{Entered, Handle},
    locked,
};
use crate::{DType, Error, ErrorKind, Result};
use cudarc::cublaslt::sys::{
    self, cublasComputeType_t as Compute, cublasLtEpilogue_t as Epilogue,
    cublasLtMatmulDescAttributes_t as OperationAttribute,
    cublasLtMatmulPreferenceAttributes_t as PreferenceAttribute,
    cublasLtMatrixLayoutAttribute_t as LayoutAttribute, cublasStatus_t as Status, cudaDataType_t as Type,
};
use std::{collections::HashMap, ffi::c_void, ptr::null_mut, sync::atomic::Ordering};

/// What NVIDIA recommends for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;
/// Some of the library's kernels put the batch on a grid axis that ends here.
const MOST_BATCH: usize = 65_535;
const MOST_PREPARED: usize = 4096;

/// A batch of column-major matrices. Distances are in elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub dtype: DType,
    pub is_transposed: bool,
    pub pitch: usize,
    pub batch_stride: usize,
}

/// `result = gelu(left * right + bias)`, with one bias per row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Gemm {
    /// The result's rows and columns, and the depth.
    pub sizes: [usize; 3],
    pub count: usize,
    /// Left, right and result.
    pub matrices: [Matrix; 3],
    pub has_bias: bool,
    pub has_gelu: bool,
}

/// All that the choice of an algorithm depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Problem {
    gemm: Gemm,
    alignments: [u32; 3],
    allows_tf32: bool,
}

pub struct Blas {
    handle: Handle<sys::cublasLtHandle_t>,
    workspace: Option<u64>,
    /// `None` where the library has no algorithm.
    prepared: HashMap<Problem, Option<Prepared>>,
}

struct Prepared {
    operation: Handle<sys::cublasLtMatmulDesc_t>,
    layouts: [Handle<sys::cublasLtMatrixLayout_t>; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: this is the only owner, and launches do not keep descriptors.
        unsafe {
            if !self.operation.0.is_null() {
                sys::cublasLtMatmulDescDestroy(self.operation.0);
            }
            for layout in self.layouts.iter().filter(|layout| !layout.0.is_null()) {
                sys::cublasLtMatrixLayoutDestroy(layout.0);
            }
        }
    }
}

fn checked(status: Status) -> Result<()> {
    let kind = match status {
        Status::CUBLAS_STATUS_SUCCESS => return Ok(()),
        Status::CUBLAS_STATUS_ALLOC_FAILED => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    Err(Error::new(kind, format!("cuBLASLt failed with {status:?}")))
}

/// Sets an attribute to a value, whose type must be the one that the attribute has.
macro_rules! set {
    ($setter:ident, $object:expr, $attribute:expr, $value:expr) => {{
        let value = $value;
        checked(sys::$setter($object, $attribute, (&raw const value).cast(), size_of_val(&value)))
    }};
}

fn element_type(dtype: DType) -> Type {
    match dtype {
        DType::F16 => Type::CUDA_R_16F,
        DType::BF16 => Type::CUDA_R_16BF,
        DType::F32 => Type::CUDA_R_32F,
        DType::F64 => Type::CUDA_R_64F,
        other => unreachable!("products of {other} run in a generated kernel"),
    }
}

impl Blas {
    pub fn new(_: &Entered) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the library is present before it is called, and the pointer is to a local.
        unsafe {
            if !sys::is_culib_present() {
                return Err(super::missing("cuBLASLt (libcublasLt)", "nvidia-cublas"));
            }
            checked(sys::cublasLtCreate(&mut handle))?;
        }
        Ok(Self { handle: Handle(handle), workspace: None, prepared: HashMap::new() })
    }

    fn describe(Problem { gemm, allows_tf32, .. }: &Problem, bias: u64) -> Result<Prepared> {
        let ([rows, columns, depth], dtype) = (gemm.sizes, gemm.matrices[0].dtype);
        let compute = match dtype {
            DType::F64 => Compute::CUBLAS_COMPUTE_64F,
            DType::F32 if *allows_tf32 => Compute::CUBLAS_COMPUTE_32F_FAST_TF32,
            _ => Compute::CUBLAS_COMPUTE_32F,
        };
        let epilogue = match (gemm.has_bias, gemm.has_gelu) {
            (false, false) => Epilogue::CUBLASLT_EPILOGUE_DEFAULT,
            (true, false) => Epilogue::CUBLASLT_EPILOGUE_BIAS,
            (false, true) => Epilogue::CUBLASLT_EPILOGUE_GELU,
            (true, true) => Epilogue::CUBLASLT_EPILOGUE_GELU_BIAS,
        };
        let mut prepared = Prepared {
            operation: Handle(null_mut()),
            layouts: [Handle(null_mut()); 3],
            algorithm: sys::cublasLtMatmulAlgo_t { data: [0; 8] },
        };
        // SAFETY: each object is made before it is used, and each value has its attribute's type.
        unsafe {
            use {LayoutAttribute::*, OperationAttribute::*};
            checked(sys::cublasLtMatmulDescCreate(&mut prepared.operation.0, compute, element_type(dtype.compute())))?;
            let operation = prepared.operation.0;
            for (attribute, matrix) in [CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB].into_iter().zip(&gemm.matrices) {
                set!(cublasLtMatmulDescSetAttribute, operation, attribute, i32::from(matrix.is_transposed))?;
            }
            set!(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue as u32)?;
            set!(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;

            let shapes = [(rows, depth), (depth, columns), (rows, columns)];
            for ((Handle(layout), matrix), (down, across)) in prepared.layouts.iter_mut().zip(gemm.matrices).zip(shapes) {
                let (down, across) = if matrix.is_transposed { (across, down) } else { (down, across) };
                let dtype = element_type(matrix.dtype);
                checked(sys::cublasLtMatrixLayoutCreate(layout, dtype, down as u64, across as u64, matrix.pitch as i64))?;
                let (count, stride) = (gemm.count as i32, matrix.batch_stride as i64);
                set!(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count)?;
                set!(cublasLtMatrixLayoutSetAttribute, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride)?;
            }
        }
        Ok(prepared)
    }

    fn prepare(&self, problem: &Problem, bias: u64) -> Result<Option<Prepared>> {
        let (mut prepared, mut preference, mut count) = (Self::describe(problem, bias)?, null_mut(), 0);
        // SAFETY: the preference is made first and destroyed last, each value has its attribute's type, and
        // zeros are a valid result.
        unsafe {
            use PreferenceAttribute::*;
            let mut found: sys::cublasLtMatmulHeuristicResult_t = std::mem::zeroed();
            checked(sys::cublasLtMatmulPreferenceCreate(&mut preference))?;
            let mut ask = || {
                let ([left, right, result], [a, b, d]) = (problem.alignments, prepared.layouts.map(|it| it.0));
                // Partial sums must not be rounded to a half type.
                let in_full = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
                for (attribute, value) in [
                    (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, left),
                    (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, right),
                    (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result),
                    (CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result),
                    (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, in_full),
                ] {
                    set!(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value)?;
                }
                let workspace = WORKSPACE_BYTES as u64;
                set!(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace)?;
                let (handle, operation) = (self.handle.0, prepared.operation.0);
                match sys::cublasLtMatmulAlgoGetHeuristic(handle, operation, a, b, d, d, preference, 1, &mut found, &mut count) {
                    Status::CUBLAS_STATUS_NOT_SUPPORTED | Status::CUBLAS_STATUS_INVALID_VALUE => Ok(false),
                    status => checked(status).map(|()| count > 0),
                }
            };
            let is_found = ask();
            sys::cublasLtMatmulPreferenceDestroy(preference);
            prepared.algorithm = found.algo;
            Ok(is_found?.then_some(prepared))
        }
    }
}

impl Gpu {
    /// Runs the product once for each list of addresses: left, right, result and bias. Returns `false`,
    /// with nothing written, if the library cannot.
    ///
    /// # Safety
    /// The matrices must lie in allocated memory, and no other tensor may show the results.
    pub(in crate::cuda) unsafe fn multiply(&self, gemm: Gemm, calls: &[[u64; 4]]) -> Result<bool> {
        if gemm.sizes.into_iter().chain(gemm.matrices.map(|it| it.pitch)).any(|size| size > i32::MAX as usize) {
            return Ok(false);
        }
        let (_entered, mut blas) = (self.context.enter()?, locked(&self.blas));
        if blas.workspace.is_none() {
            blas.workspace = self.allocate_anew(WORKSPACE_BYTES)?;
        }
        let Some(workspace) = blas.workspace else { return Ok(false) };
        if blas.prepared.len() > MOST_PREPARED {
            blas.prepared.clear();
        }
        let (allows_tf32, mut parts) = (self.allows_tf32.load(Ordering::Relaxed), Vec::new());
        for (call, first) in calls.iter().flat_map(|call| (0..gemm.count).step_by(MOST_BATCH).map(move |at| (call, at))) {
            let bytes = |n: usize, elements: usize| (elements * gemm.matrices[n].dtype.size()) as u64;
            let addresses = [0, 1, 2].map(|n| call[n] + bytes(n, first * gemm.matrices[n].batch_stride));
            let alignments = [0, 1, 2].map(|n| {
                let Matrix { pitch, batch_stride, .. } = gemm.matrices[n];
                1 << (addresses[n] | bytes(n, pitch) | bytes(n, batch_stride) | 16).trailing_zeros()
            });
            let gemm = Gemm { count: MOST_BATCH.min(gemm.count - first), ..gemm };
            let problem = Problem { gemm, alignments, allows_tf32 };
            if !blas.prepared.contains_key(&problem) {
                let prepared = blas.prepare(&problem, call[3])?;
                blas.prepared.insert(problem, prepared);
            }
            if blas.prepared[&problem].is_none() {
                return Ok(false);
            }
            parts.push((problem, addresses.map(|address| address as *mut c_void), call[3]));
        }

        let (single, double) = (1f32, 1f64);
        let is_double = gemm.matrices[0].dtype == DType::F64;
        let one = if is_double { (&raw const double).cast() } else { (&raw const single).cast() };
        for (problem, [left, right, result], bias) in parts {
            let Prepared { operation, layouts: [a, b, d], algorithm } = blas.prepared[&problem].as_ref().expect("just prepared");
            // SAFETY: the caller's promise. Zero bits are zero in both types of scale, and the lock gives this
            // call the workspace until it is on the stream.
            unsafe {
                let attribute = OperationAttribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER;
                set!(cublasLtMatmulDescSetAttribute, operation.0, attribute, bias)?;
                let (zero, stream) = (std::ptr::from_ref(&0u64).cast(), self.current_stream().0.cast());
                checked(sys::cublasLtMatmul(
                    blas.handle.0, operation.0, one, left, a.0, right, b.0, zero, result, d.0, result, d.0,
                    algorithm, workspace as *mut c_void, WORKSPACE_BYTES, stream,
                ))?;
            }
        }
        Ok(true)
    }
}
