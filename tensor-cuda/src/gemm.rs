//! The launch of a product by cuBLASLt.

use crate::runtime::{BlasMatrix, BlasProduct, Gpu, Loan};
use indicial_ir::*;
use indicial_runtime::{
    Array, Executable, Layout, Result,
    launch::{Address, Arguments, Launch},
    memo::Memo,
    storage::Storage,
    trace,
};
use smallvec::SmallVec;
use std::ptr::NonNull;

/// As the hints of a plan, keeps its products in generated kernels.
pub struct WithoutLibrary;

/// The two factors, the result and the bias of one call of the library.
pub type Operands = ([Address; 3], Option<Address>);

pub struct GemmLaunch {
    pub gpu: &'static Gpu,
    pub gemm: BlasProduct,
    /// Each matrix lies inside its tensor, and the result is one that no factor shows.
    pub calls: Vec<Operands>,
}

/// The numbers that `place` gives for the operands, with zero for no bias.
pub fn numbers(
    &([left, right, result], bias): &Operands,
    place: impl Fn(Address) -> u64,
) -> [u64; 4] {
    [
        place(left),
        place(right),
        place(result),
        bias.map_or(0, place),
    ]
}

impl Launch for GemmLaunch {
    unsafe fn run(&self, arguments: &Arguments) -> Result<()> {
        let located = |operands| {
            numbers(operands, |address| {
                arguments.locate(address).pointer() as u64
            })
        };
        let calls: SmallVec<[_; 1]> = self.calls.iter().map(located).collect();
        // SAFETY: the caller's promise, and that of `calls`.
        unsafe {
            if self.gpu.multiply(self.gemm, &calls)? {
                return Ok(());
            }
            // The library may refuse an algorithm that it offered, or lack the memory for its workspace.
            trace::unrecorded(|| calls.iter().try_for_each(|&call| self.by_own_kernel(call)))
        }
    }
}

impl GemmLaunch {
    /// # Safety
    /// That of [`Gpu::multiply`].
    unsafe fn by_own_kernel(&self, [left, right, result, bias]: [u64; 4]) -> Result<()> {
        static PRODUCTS: Memo<([DType; 3], bool, bool), Executable> = Memo::new();

        let BlasProduct {
            sizes: [rows, columns, depth],
            count,
            matrices,
            has_bias,
            has_gelu,
        } = self.gemm;
        let matrix = |address,
                      BlasMatrix {
                          dtype,
                          is_transposed,
                          pitch,
                          batch_stride,
                      },
                      [down, across]: [usize; 2]| {
            let steps = if is_transposed {
                [batch_stride, 1, pitch]
            } else {
                [batch_stride, pitch, 1]
            };
            // SAFETY: the caller's promise.
            unsafe {
                self.borrowed(
                    address,
                    dtype,
                    Layout::new(&[count, across, down], &steps.map(|step| step as isize), 0)?,
                )
            }
        };
        let mut operands = vec![
            matrix(left, matrices[0], [rows, depth])?,
            matrix(right, matrices[1], [depth, columns])?,
        ];
        if has_bias {
            // SAFETY: the caller's promise.
            operands.push(unsafe {
                self.borrowed(bias, matrices[2].dtype, Layout::row_major(&[rows])?)?
            });
        }
        operands.push(matrix(result, matrices[2], [rows, columns])?);

        let form = (matrices.map(|matrix| matrix.dtype), has_bias, has_gelu);
        let make = || {
            let forms = operands
                .iter()
                .map(|operand| (operand.dtype(), operand.layout().sizes().len()))
                .collect();
            let typed = elaborate(
                &program(has_bias, has_gelu),
                &Signature {
                    operands: forms,
                    numbers: vec![],
                },
            );
            (
                form,
                Executable::with(
                    typed.expect("the ranks are right"),
                    Vec::new(),
                    WithoutLibrary,
                    0,
                ),
            )
        };
        // SAFETY: the plan was made for these types and ranks, and no other tensor shows the result.
        unsafe {
            PRODUCTS.find(|known| *known == form, make).run(
                self.gpu.device(),
                &Vec::from_iter(&operands),
                &[],
                drop,
            )
        }
    }

    /// # Safety
    /// The layout must show valid elements of this GPU from the address on, for as long as the array lives.
    unsafe fn borrowed(&self, address: u64, dtype: DType, layout: Layout) -> Result<Array> {
        let start = NonNull::new(address as *mut u8).expect("device memory is not at address zero");
        // The call that this is part of has been admitted to the capture, if there is one.
        let loan = Loan {
            _lender: None,
            arena: self.gpu.recording(|recording| recording.arena.clone()),
        };
        let len = layout.required_len();
        // SAFETY: the caller's promise.
        let all = unsafe {
            Array::from_storage(
                self.gpu.device(),
                Storage::external(start, len * dtype.size(), true, loan),
                dtype,
                &[len],
            )?
        };
        all.arranged(layout)
    }
}

/// `result[b, c, r] = gelu_tanh(left[b, k, r] * right[b, c, k] + bias[r])`, in the compute type.
fn program(has_bias: bool, has_gelu: bool) -> Program {
    let mut program = Program::default();
    let [b, c, r, k] = ["b", "c", "r", "k"].map(|name| program.add_index(name, Range::Axis));
    let mut input = |name, indices: &[IndexId]| {
        Expr::Read(Access::whole(
            program.add_tensor(name, Role::Input),
            indices.to_vec(),
        ))
    };
    let mut value =
        (input("left", &[b, k, r]) * input("right", &[b, c, k])).over(Reducer::Sum, &[k]);
    if has_bias {
        value = value + input("bias", &[r]);
    }
    if has_gelu {
        value = Op::GeluTanh.of([value]);
    }
    let target = Access::whole(program.add_tensor("result", Role::Place), [b, c, r]);
    program.statements.push(Statement {
        target,
        mode: Mode::Assign,
        value,
    });
    program
}
