//! Transforms of all the lines of a tensor, on several threads. The order of the work does not change a result.

use crate::{
    Result,
    host::{Native, Output, elements},
    raw::RawTensor,
};
use indicial_cpu::threads::for_each_task;
use indicial_fft::Plans;
use num_complex::Complex;

/// A task takes lines until it has about this many elements.
const GRAIN: usize = 1 << 14;
/// Lines that run across memory are taken this many at a time, which fills whole cache lines.
const ABREAST: usize = 16;

/// The simple operations that a transform of one line is worth.
fn work(len: usize) -> usize {
    4 * len * (len.ilog2() as usize + 1)
}

/// # Safety
/// `memory` must be a task's scratch memory, with room for `len` elements.
unsafe fn scratch<'a, T: Native>(memory: *mut u8, len: usize) -> &'a mut [T] {
    // SAFETY: the caller's promise. That memory is aligned and initialised, and any bits are a float.
    unsafe { std::slice::from_raw_parts_mut(memory.cast(), len) }
}

fn rescale<T: Plans>(line: &mut [Complex<T>], scale: T) {
    if scale != T::one() {
        line.iter_mut()
            .for_each(|element| *element = element.scale(scale));
    }
}

fn number<T: Plans>(value: f64) -> T {
    T::from_f64(value).expect("a float takes any value")
}

/// Takes a row-major tensor that is not empty, and one axis or more.
pub fn complex<T: Plans>(
    x: &RawTensor,
    axes: &[usize],
    is_inverse: bool,
    scale: f64,
) -> Result<RawTensor>
where
    Complex<T>: Native,
{
    let (sizes, source) = (x.sizes(), elements::<Complex<T>>(x));
    // SAFETY: the first pass writes every element.
    let output = unsafe { Output::<Complex<T>>::new(sizes)? };
    for (pass, &axis) in axes.iter().rev().enumerate() {
        let (len, inner) = (sizes[axis], sizes[axis + 1..].iter().product::<usize>());
        let outer = source.len() / (len * inner);
        let plan = T::complex(len, is_inverse);
        let scale = number::<T>(if pass == 0 { scale } else { 1.0 });
        let spare = plan.get_inplace_scratch_len();
        let total_work = outer * inner * work(len);
        let from = |at: usize| {
            if pass == 0 {
                source.as_ptr().wrapping_add(at)
            } else {
                output.pointer(at, 1).cast_const()
            }
        };
        if inner == 1 {
            let lines = GRAIN.div_ceil(len);
            let task = |task: usize, memory| {
                for line in task * lines..outer.min((task + 1) * lines) {
                    // SAFETY: the line is this task's alone, and is filled before it is borrowed.
                    let (line, spare) = unsafe {
                        let start = output.pointer(line * len, len);
                        if pass == 0 {
                            start.copy_from_nonoverlapping(from(line * len), len);
                        }
                        (
                            std::slice::from_raw_parts_mut(start, len),
                            scratch(memory, spare),
                        )
                    };
                    plan.process_with_scratch(line, spare);
                    rescale(line, scale);
                }
            };
            for_each_task(
                outer.div_ceil(lines),
                total_work,
                spare * size_of::<Complex<T>>(),
                &task,
            )?;
            continue;
        }
        // The gap keeps lines whose length is a power of two from meeting in one set of the cache.
        let pitch = len + ABREAST / 2;
        let groups = inner.div_ceil(ABREAST);
        let held = ABREAST.min(inner) * pitch;
        let task = |task: usize, memory| {
            let column = task % groups * ABREAST;
            let (first, width) = (
                task / groups * len * inner + column,
                ABREAST.min(inner - column),
            );
            // SAFETY: that much was asked for.
            let (lines, spare) =
                unsafe { scratch::<Complex<T>>(memory, held + spare) }.split_at_mut(held);
            for at in 0..len {
                // SAFETY: these columns are this task's alone, and hold the input or an earlier pass's values.
                let row = unsafe { std::slice::from_raw_parts(from(first + at * inner), width) };
                lines
                    .chunks_exact_mut(pitch)
                    .zip(row)
                    .for_each(|(line, element)| line[at] = *element);
            }
            for line in lines.chunks_exact_mut(pitch).take(width) {
                plan.process_with_scratch(&mut line[..len], spare);
                rescale(&mut line[..len], scale);
            }
            for at in 0..len {
                let row = output.pointer(first + at * inner, width);
                for (column, line) in lines.chunks_exact(pitch).take(width).enumerate() {
                    // SAFETY: as above.
                    unsafe { row.add(column).write(line[at]) };
                }
            }
        };
        for_each_task(
            outer * groups,
            total_work,
            (held + spare) * size_of::<Complex<T>>(),
            &task,
        )?;
    }
    Ok(output.finish())
}

/// Calls `transform` with a copy of each last line of `x`, that line of a new tensor, and `spare` further elements.
fn each_line<A: Native, B: Native, C: Native>(
    x: &RawTensor,
    new_len: usize,
    spare: usize,
    transform: impl Fn(&mut [A], &mut [B], &mut [C]) + Sync,
) -> Result<RawTensor> {
    let (&len, outer) = x.sizes().split_last().expect("the tensor has an axis");
    let (source, count) = (elements::<A>(x), outer.iter().product::<usize>());
    // SAFETY: the tasks fill every line.
    let output = unsafe { Output::<B>::new(&[outer, &[new_len]].concat())? };
    let (lines, spare_bytes) = (GRAIN.div_ceil(len), spare * size_of::<C>());
    let task = |task: usize, memory: *mut u8| {
        for line in task * lines..count.min((task + 1) * lines) {
            // SAFETY: the scratch memory has room for both, with the wider type first, and the line is this task's alone.
            let (spare, copy, result) = unsafe {
                (
                    scratch(memory, spare),
                    scratch(memory.add(spare_bytes), len),
                    output.part(line, new_len),
                )
            };
            copy.copy_from_slice(&source[line * len..][..len]);
            transform(copy, result, spare);
        }
    };
    for_each_task(
        count.div_ceil(lines),
        count * work(len),
        spare_bytes + len * size_of::<A>(),
        &task,
    )?;
    Ok(output.finish())
}

/// Along the last axis of a row-major tensor, which is not empty.
pub fn real_forward<T: Plans + Native>(x: &RawTensor) -> Result<RawTensor>
where
    Complex<T>: Native,
{
    let plan = T::real_forward(x.sizes()[x.sizes().len() - 1]);
    each_line(
        x,
        plan.complex_len(),
        plan.get_scratch_len(),
        |line, spectrum, spare| {
            plan.process_with_scratch(line, spectrum, spare)
                .expect("the lengths are the plan's");
        },
    )
}

/// Along the last axis of a row-major tensor, which has `len / 2 + 1` positions.
pub fn real_inverse<T: Plans + Native>(x: &RawTensor, len: usize) -> Result<RawTensor>
where
    Complex<T>: Native,
{
    let plan = T::real_inverse(len);
    let scale = number::<T>(1.0 / len as f64);
    each_line(
        x,
        len,
        plan.get_scratch_len(),
        |spectrum: &mut [Complex<T>], line, spare| {
            // As in NumPy, imaginary parts that a real signal cannot have are ignored.
            spectrum[0].im = T::zero();
            if len.is_multiple_of(2) {
                spectrum[len / 2].im = T::zero();
            }
            rescale(spectrum, scale);
            plan.process_with_scratch(spectrum, line, spare)
                .expect("the lengths are the plan's");
        },
    )
}
