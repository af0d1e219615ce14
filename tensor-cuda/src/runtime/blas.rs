//! Matrix products by cuBLASLt.

use super::{
    driver::{DriverHandle, Entered, Stream},
    library::{self, Version},
};
use cudarc::cublaslt::{
    result::{self, CublasError},
    sys::{
        self, cublasComputeType_t as Compute, cublasLtEpilogue_t as Epilogue,
        cublasLtMatmulDescAttributes_t as OperationAttribute,
        cublasLtMatmulPreferenceAttributes_t as PreferenceAttribute,
        cublasLtMatrixLayoutAttribute_t as LayoutAttribute, cublasStatus_t as Status,
        cudaDataType_t as Type,
    },
};
use indicial_ir::DType;
use indicial_runtime::{Error, ErrorKind, Result};
use std::{collections::HashMap, ffi::c_void};

/// What NVIDIA recommends for Hopper.
pub const WORKSPACE_BYTES: usize = 32 << 20;
/// Some of the library's kernels put the batch on a grid axis that ends here.
const MOST_BATCH: usize = 65_535;
const MOST_PREPARED: usize = 4096;

/// A batch of column-major matrices. Distances are in elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlasMatrix {
    pub dtype: DType,
    pub is_transposed: bool,
    pub pitch: usize,
    pub batch_stride: usize,
}

/// `result = gelu(left * right + bias)`, with one bias per row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct BlasProduct {
    /// The result's rows and columns, and the depth.
    pub sizes: [usize; 3],
    pub count: usize,
    /// Left, right and result.
    pub matrices: [BlasMatrix; 3],
    pub has_bias: bool,
    pub has_gelu: bool,
}

/// All that the choice of an algorithm depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Problem {
    gemm: BlasProduct,
    alignments: [u32; 3],
    allows_tf32: bool,
}

/// One call of the library.
pub struct BlasOperand {
    problem: Problem,
    /// Left, right and result.
    addresses: [u64; 3],
    bias: u64,
}

pub struct Blas {
    handle: DriverHandle<sys::cublasLtHandle_t>,
    /// The address of [`WORKSPACE_BYTES`] of device memory, once there has been a product.
    pub workspace: Option<u64>,
    /// `None` where the library has no algorithm, or has refused its own.
    prepared: HashMap<Problem, Option<Prepared>>,
}

struct Prepared {
    operation: Operation,
    layouts: [Layout; 3],
    algorithm: sys::cublasLtMatmulAlgo_t,
}

fn failed(CublasError(status): CublasError) -> Error {
    let kind = match status {
        Status::CUBLAS_STATUS_ALLOC_FAILED => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    Error::new(kind, format!("cuBLASLt failed with {status:?}"))
}

/// Declares the owner of one of the library's descriptors.
macro_rules! descriptor {
    ($Name:ident($handle:ident), $Attribute:ty, $set:ident, $destroy:ident) => {
        struct $Name(DriverHandle<sys::$handle>);

        impl $Name {
            /// # Safety
            /// `T` must be the type that the attribute has.
            unsafe fn set<T>(&self, attribute: $Attribute, value: T) -> Result<()> {
                // SAFETY: the caller's promise, and the library copies the value.
                unsafe {
                    result::$set(
                        self.0.0,
                        attribute,
                        (&raw const value).cast(),
                        size_of::<T>(),
                    )
                }
                .map_err(failed)
            }
        }

        impl Drop for $Name {
            fn drop(&mut self) {
                // SAFETY: this is the only owner, and launches do not keep descriptors.
                _ = unsafe { result::$destroy(self.0.0) };
            }
        }
    };
}

descriptor!(
    Operation(cublasLtMatmulDesc_t),
    OperationAttribute,
    set_matmul_desc_attribute,
    destroy_matmul_desc
);
descriptor!(
    Layout(cublasLtMatrixLayout_t),
    LayoutAttribute,
    set_matrix_layout_attribute,
    destroy_matrix_layout
);
descriptor!(
    Preference(cublasLtMatmulPreference_t),
    PreferenceAttribute,
    set_matmul_pref_attribute,
    destroy_matmul_pref
);

fn element_type(dtype: DType) -> Type {
    match dtype {
        DType::F16 => Type::CUDA_R_16F,
        DType::BF16 => Type::CUDA_R_16BF,
        DType::F32 => Type::CUDA_R_32F,
        DType::F64 => Type::CUDA_R_64F,
        other => unreachable!("products of {other} run in a generated kernel"),
    }
}

impl Operation {
    fn new(
        Problem {
            gemm, allows_tf32, ..
        }: &Problem,
        bias: u64,
    ) -> Result<Self> {
        use OperationAttribute::*;
        let [left, right, _] = gemm.matrices;
        let compute = match left.dtype {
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
        let scale = element_type(left.dtype.compute());
        let operation = Self(DriverHandle(
            result::create_matmul_desc(compute, scale).map_err(failed)?,
        ));
        // SAFETY: each value has its attribute's type.
        unsafe {
            operation.set(CUBLASLT_MATMUL_DESC_TRANSA, i32::from(left.is_transposed))?;
            operation.set(CUBLASLT_MATMUL_DESC_TRANSB, i32::from(right.is_transposed))?;
            operation.set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue as u32)?;
            operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias)?;
        }
        Ok(operation)
    }
}

impl Layout {
    fn new(matrix: BlasMatrix, [rows, columns]: [usize; 2], count: usize) -> Result<Self> {
        use LayoutAttribute::*;
        let (down, across) = if matrix.is_transposed {
            (columns, rows)
        } else {
            (rows, columns)
        };
        let dtype = element_type(matrix.dtype);
        let handle =
            result::create_matrix_layout(dtype, down as u64, across as u64, matrix.pitch as i64);
        let layout = Self(DriverHandle(handle.map_err(failed)?));
        // SAFETY: each value has its attribute's type.
        unsafe {
            layout.set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count as i32)?;
            layout.set(
                CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                matrix.batch_stride as i64,
            )?;
        }
        Ok(layout)
    }
}

impl Preference {
    fn new([left, right, result]: [u32; 3]) -> Result<Self> {
        use PreferenceAttribute::*;
        let preference = Self(DriverHandle(result::create_matmul_pref().map_err(failed)?));
        // Partial sums must not be rounded to a half type.
        let in_full = sys::cublasLtReductionScheme_t::CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE as u32;
        // SAFETY: each value has its attribute's type.
        unsafe {
            preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, left)?;
            preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, right)?;
            preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, result)?;
            preference.set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, result)?;
            preference.set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, in_full)?;
            preference.set(
                CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                WORKSPACE_BYTES as u64,
            )?;
        }
        Ok(preference)
    }
}

/// Cuts the products into batches that the library can take.
fn parts(gemm: BlasProduct, allows_tf32: bool, calls: &[[u64; 4]]) -> Vec<BlasOperand> {
    let bytes = |n: usize, elements: usize| (elements * gemm.matrices[n].dtype.size()) as u64;
    let mut parts = Vec::new();
    for call in calls {
        for first in (0..gemm.count).step_by(MOST_BATCH) {
            let addresses =
                [0, 1, 2].map(|n| call[n] + bytes(n, first * gemm.matrices[n].batch_stride));
            let alignments = [0, 1, 2].map(|n| {
                let BlasMatrix {
                    pitch,
                    batch_stride,
                    ..
                } = gemm.matrices[n];
                1 << (addresses[n] | bytes(n, pitch) | bytes(n, batch_stride) | 16).trailing_zeros()
            });
            let gemm = BlasProduct {
                count: MOST_BATCH.min(gemm.count - first),
                ..gemm
            };
            parts.push(BlasOperand {
                problem: Problem {
                    gemm,
                    alignments,
                    allows_tf32,
                },
                addresses,
                bias: call[3],
            });
        }
    }
    parts
}

impl Blas {
    pub fn new(_: &Entered, driver: Version) -> Result<Self> {
        if !library::has_blas() {
            return Err(library::missing(
                "cuBLASLt (libcublasLt)",
                "nvidia-cublas",
                driver,
            ));
        }
        // SAFETY: it takes no arguments, and the library is present.
        let needed = Version::from_number(unsafe { sys::cublasLtGetCudartVersion() } as i32);
        if needed.major > driver.major {
            let advice = library::advice("nvidia-cublas", driver);
            let message = format!(
                "cuBLASLt is for CUDA {needed}, and the driver for {driver}; in its place, {advice}"
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
        let handle = DriverHandle(result::create_handle().map_err(failed)?);
        Ok(Self {
            handle,
            workspace: None,
            prepared: HashMap::new(),
        })
    }

    fn prepare(&self, BlasOperand { problem, bias, .. }: &BlasOperand) -> Result<Option<Prepared>> {
        let BlasProduct {
            sizes: [rows, columns, depth],
            count,
            matrices: [left, right, product],
            ..
        } = problem.gemm;
        let operation = Operation::new(problem, *bias)?;
        let layouts = [
            Layout::new(left, [rows, depth], count)?,
            Layout::new(right, [depth, columns], count)?,
            Layout::new(product, [rows, columns], count)?,
        ];
        let preference = Preference::new(problem.alignments)?;
        let [a, b, d] = layouts.each_ref().map(|layout| layout.0.0);
        // SAFETY: the handle and the descriptors are alive.
        let found = unsafe {
            result::get_matmul_algo_heuristic(
                self.handle.0,
                operation.0.0,
                a,
                b,
                d,
                d,
                preference.0.0,
            )
        };
        match found {
            Ok(found) => Ok(Some(Prepared {
                operation,
                layouts,
                algorithm: found.algo,
            })),
            Err(CublasError(
                Status::CUBLAS_STATUS_NOT_SUPPORTED | Status::CUBLAS_STATUS_INVALID_VALUE,
            )) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    /// The calls of the library that make up the product, if it has an algorithm for each.
    pub fn prepared_parts(
        &mut self,
        _: &Entered,
        gemm: BlasProduct,
        allows_tf32: bool,
        calls: &[[u64; 4]],
    ) -> Result<Option<Vec<BlasOperand>>> {
        if gemm
            .sizes
            .into_iter()
            .chain(gemm.matrices.map(|it| it.pitch))
            .any(|size| size > i32::MAX as usize)
        {
            return Ok(None);
        }
        if self.prepared.len() > MOST_PREPARED {
            self.prepared.clear();
        }
        let parts = parts(gemm, allows_tf32, calls);
        for part in &parts {
            if !self.prepared.contains_key(&part.problem) {
                self.prepared.insert(part.problem, self.prepare(part)?);
            }
            if self.prepared[&part.problem].is_none() {
                return Ok(None);
            }
        }
        Ok(Some(parts))
    }

    /// Runs the product once for each list of addresses: left, right, result and bias. Returns `false` if the
    /// library cannot. Some of the results may have been written by then.
    ///
    /// # Safety
    /// The matrices and the workspace must lie in allocated memory. No other tensor may show the results, and
    /// no work on another stream may use the workspace at the same time.
    pub unsafe fn multiply(
        &mut self,
        entered: &Entered,
        stream: Stream,
        gemm: BlasProduct,
        allows_tf32: bool,
        calls: &[[u64; 4]],
    ) -> Result<bool> {
        let Some(workspace) = self.workspace else {
            return Ok(false);
        };
        let Some(parts) = self.prepared_parts(entered, gemm, allows_tf32, calls)? else {
            return Ok(false);
        };
        for part in &parts {
            // SAFETY: the caller's promise.
            if !unsafe { self.start(part, workspace, stream)? } {
                self.prepared.insert(part.problem, None);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns `false` if the library refuses the algorithm that it offered.
    ///
    /// # Safety
    /// That of [`Self::multiply`].
    unsafe fn start(&self, part: &BlasOperand, workspace: u64, stream: Stream) -> Result<bool> {
        let Prepared {
            operation,
            layouts,
            algorithm,
        } = self.prepared[&part.problem]
            .as_ref()
            .expect("it is prepared");
        let [a, b, d] = layouts.each_ref().map(|layout| layout.0.0);
        let [left, right, product] = part.addresses.map(|address| address as *mut c_void);
        let [one, zero]: [*const c_void; 2] = match part.problem.gemm.matrices[0].dtype {
            DType::F64 => [&1f64, &0f64].map(|scale| std::ptr::from_ref(scale).cast()),
            _ => [&1f32, &0f32].map(|scale| std::ptr::from_ref(scale).cast()),
        };
        // SAFETY: the caller's promise. The scales are static, and they and the bias have the types that are asked for.
        let outcome = unsafe {
            operation.set(
                OperationAttribute::CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                part.bias,
            )?;
            result::matmul(
                self.handle.0,
                operation.0.0,
                one,
                zero,
                left,
                a,
                right,
                b,
                product,
                d,
                product,
                d,
                algorithm,
                workspace as *mut c_void,
                WORKSPACE_BYTES,
                stream.handle().cast(),
            )
        };
        match outcome {
            Err(CublasError(Status::CUBLAS_STATUS_NOT_SUPPORTED)) => Ok(false),
            outcome => outcome.map(|()| true).map_err(failed),
        }
    }
}
