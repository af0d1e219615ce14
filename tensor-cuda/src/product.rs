//! Multiplies two factors: by cuBLASLt where they are matrices, and else in a generated kernel.

use crate::{
    gemm::{self, GemmLaunch, Operands},
    matrix::Matrices,
    runtime::{BlasMatrix, BlasProduct, Gpu},
    sweep,
    tile::{self, without_target},
};
use indicial_ir::{
    Access, DType, IndexId, Op,
    formula::Instruction,
    plan::{Combine, Fold, Input, Local, Pass, Sink, Source},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::{
        Frame, Sides,
        contraction::{Multiplier, Pairing, release},
        improvised,
    },
    launch::{Address, Origin},
    layout::even_stride,
};

/// Smaller products take one fused launch of the row kernel.
const LEAST_AREA: usize = 256;
const LEAST_DEPTH: usize = 8;
/// From this size on, each side of a product repays a copy of an operand into a layout that cuBLASLt takes.
const WORTH_A_COPY: usize = 32;
/// Beyond this depth, cuBLASLt gains more on a product than a second kernel for its epilogue costs.
const DEEPEST_GENERATED: usize = 1024;
/// For tensor cores, a window is unfolded if that has at most so many times the elements of the other factor or the result.
const MOST_UNFOLDED: usize = 4;
/// The most calls that walk the batch axes which one stride cannot.
const MOST_CALLS: usize = 32;

/// The passes that follow a contraction in its kernel.
#[derive(Clone, Copy)]
pub struct BlasEpilogue<'a> {
    pub gpu: &'static Gpu,
    pub uses_library: bool,
    pub passes: &'a [&'a Pass],
    pub locals: &'a [Local],
}

impl Multiplier for BlasEpilogue<'_> {
    fn transfer(&mut self, frame: &mut Frame, source: &Access, target: &Access) -> Result<()> {
        sweep::bind_alone(
            self.gpu,
            frame,
            &improvised(frame, &[source], target, Fold::Sum),
        )
    }

    fn multiply(&mut self, frame: &mut Frame, pairing: Pairing) -> Result<()> {
        let Pairing {
            factors,
            target,
            is_last,
            ..
        } = pairing;
        let mut epilogue = if is_last {
            *self
        } else {
            Self {
                passes: &[],
                locals: &[],
                ..*self
            }
        };
        let head = improvised(frame, &[&factors[0], &factors[1]], target, Fold::Sum);
        let sides = tile::sides(frame, &head, 0b10);
        let column = usize::from(sides.inputs & 1 == 0);
        let ordered = [&*factors[column], &factors[1 - column]];
        let matrices = Matrices::new(self.gpu, frame, &head, ordered, &sides);
        let is_better = |it: &Matrices| {
            let dtype = frame.dtype(ordered[0].tensor);
            !epilogue.passes.is_empty()
                && epilogue.fused(frame, &head, dtype).is_none()
                && frame.volume(&head.serial) <= DEEPEST_GENERATED
                && it.copies_nothing(frame)
        };
        let is_done = !matrices.as_ref().is_some_and(is_better)
            && epilogue.by_library(frame, &head, ordered, &sides, matrices.is_none())?;
        if let Some(matrices) = matrices.filter(|_| !is_done) {
            matrices.bind(self.gpu, frame, &head, epilogue.passes, epilogue.locals)?;
        } else if !is_done {
            let passes: Vec<_> = [&head]
                .into_iter()
                .chain(epilogue.passes.iter().copied())
                .collect();
            tile::bind(self.gpu, frame, &passes, epilogue.locals, &sides)?;
        }
        factors
            .into_iter()
            .for_each(|factor| release(frame, factor));
        Ok(())
    }
}

/// An epilogue that cuBLASLt can apply. Its accesses use the product's indices.
struct LibraryEpilogue {
    result: Access,
    bias: Option<Access>,
    has_gelu: bool,
}

/// A product's groups of indices, outermost first.
struct Groups<'a> {
    sides: &'a Sides,
    depth: Dims,
}

impl BlasEpilogue<'_> {
    /// Binds the product and its epilogue, if cuBLASLt suits it. The first factor varies along the columns.
    fn by_library(
        &mut self,
        frame: &mut Frame,
        head: &Pass,
        factors: [&Access; 2],
        sides: &Sides,
        may_unfold: bool,
    ) -> Result<bool> {
        let (target, groups) = (&head.sinks[0].access, [&sides.columns, &sides.rows]);
        let ([columns, rows], depth) = (
            groups.map(|group| frame.volume(group)),
            frame.volume(&head.serial),
        );
        let strided = factors.map(|factor| frame.strided(factor, &head.indices));
        if !self.uses_library
            || factors
                .iter()
                .any(|it| frame.dtype(it.tensor).quantization().is_some())
            || !frame.dtype(target.tensor).is_float()
            || frame.volume(&head.indices) == 0
            || rows.min(columns) < 2
            || rows.saturating_mul(columns) < LEAST_AREA
            || depth < LEAST_DEPTH
        {
            return Ok(false);
        }
        let mut order: Dims = (head.slots.len()..head.indices.len()).collect();
        if let Some(first) = strided.iter().flatten().next() {
            order.sort_by_key(|&axis| std::cmp::Reverse(first.strides[axis]));
        }
        let shape = Groups {
            sides,
            depth: order.iter().map(|&axis| head.indices[axis]).collect(),
        };

        let dtypes = factors.map(|factor| frame.dtype(factor.tensor));
        let dtype = if dtypes[0] == dtypes[1] {
            dtypes[0]
        } else {
            frame.dtype(target.tensor)
        };
        let least = if dtype == dtype.compute() {
            WORTH_A_COPY
        } else {
            WORTH_A_COPY / 2
        };
        let may_copy = rows.min(columns).min(depth) >= least;
        let suits = [0, 1].map(|n| {
            dtypes[n] == dtype && matrix(frame, factors[n], groups[n], &shape.depth).is_some()
        });
        // The copy of a window, as in a convolution, would be many times its tensor.
        let is_window = |factor: &Access| {
            frame.volume(&factor.ordered_indices()) > frame.shape(factor.tensor).iter().product()
        };
        let may_unfold = |n: usize| {
            let [own, other] = [n, 1 - n].map(|n| frame.volume(&factors[n].ordered_indices()));
            may_unfold
                && dtype != dtype.compute()
                && own / MOST_UNFOLDED <= other.max(frame.volume(&head.slots))
        };
        let must_stay =
            |n: usize| (is_window(factors[n]) || strided[n].is_none()) && !may_unfold(n);
        if (0..2).any(|n| !suits[n] && (!may_copy || must_stay(n))) {
            return Ok(false);
        }
        let mut copies = [None, None];
        for n in (0..2).filter(|&n| !suits[n]) {
            // A factor may name an index along which it repeats, and a copy would sum over that.
            let indices = [&sides.batch[..], groups[n], &shape.depth].concat();
            let [view, copy] = [dtypes[n], dtype].map(|dtype| frame.add_tensor(dtype, &indices));
            let has_strides = frame.define_view(&view, factors[n]);
            let source = if has_strides { &view } else { factors[n] };
            self.transfer(frame, source, &copy)?;
            frame.release(view.tensor);
            copies[n] = Some(copy);
        }
        let factors = [0, 1].map(|n| copies[n].as_ref().unwrap_or(factors[n]));
        let is_done = self.with_matrices(frame, head, factors, &shape, may_copy)?;
        copies
            .iter()
            .flatten()
            .for_each(|copy| frame.release(copy.tensor));
        Ok(is_done)
    }

    fn with_matrices(
        &mut self,
        frame: &mut Frame,
        head: &Pass,
        factors: [&Access; 2],
        shape: &Groups,
        may_copy: bool,
    ) -> Result<bool> {
        let (target, sides) = (&head.sinks[0].access, shape.sides);
        if let Some(fused) = self.fused(frame, head, frame.dtype(factors[0].tensor))
            && shape.multiply(self.gpu, frame, factors, &fused)?
        {
            return Ok(true);
        }
        self.share_result(frame, head, factors)?;
        let plain = |result: &Access| LibraryEpilogue {
            result: result.clone(),
            bias: None,
            has_gelu: false,
        };
        if !shape.multiply(self.gpu, frame, factors, &plain(target))? {
            let indices = [&sides.batch[..], &sides.rows, &sides.columns].concat();
            let staged = frame.add_tensor(frame.dtype(target.tensor), &indices);
            let is_done = may_copy && shape.multiply(self.gpu, frame, factors, &plain(&staged))?;
            if is_done {
                self.transfer(frame, &staged, target)?;
            }
            frame.release(staged.tensor);
            if !is_done {
                return Ok(false);
            }
        }
        sweep::bind(
            self.gpu,
            frame,
            self.passes,
            &without_target(head, self.locals),
        )
        .map(|()| true)
    }

    /// Puts the product in the memory of the epilogue's result if that can hold it, so that no other is needed.
    fn share_result(&self, frame: &mut Frame, head: &Pass, factors: [&Access; 2]) -> Result<()> {
        let (target, [pass]) = (&head.sinks[0].access, self.passes) else {
            return Ok(());
        };
        let [
            Sink {
                access,
                combine: Combine::Store,
                ..
            },
        ] = &pass.sinks[..]
        else {
            return Ok(());
        };
        let spares_result = |input: &Input| match input {
            Input::Load(other) => other.is_affine() && other.tensor != access.tensor,
            Input::Position(position) => position.is_affine(),
            Input::Uniform(_) => true,
        };
        if *access == Access::whole(access.tensor, pass.slots.iter().copied())
            && frame.dtype(access.tensor) == frame.dtype(target.tensor)
            && self
                .locals
                .iter()
                .any(|local| local.tensor == target.tensor)
            && pass.inputs.iter().all(spares_result)
            && factors.iter().all(|factor| factor.tensor != access.tensor)
        {
            frame.allocate(access.tensor)?;
            frame.define_view(
                target,
                &Access::whole(access.tensor, head.slots.iter().copied()),
            );
        }
        Ok(())
    }

    /// Recognises a store of the product, with a bias, a GELU, or both.
    ///
    /// cuBLASLt's GELU is only as exact as the half types. Its ReLU is not documented to keep NaN.
    fn fused(&self, frame: &Frame, head: &Pass, dtype: DType) -> Option<LibraryEpilogue> {
        let (target, [pass]) = (&head.sinks[0].access, self.passes) else {
            return None;
        };
        let [
            Sink {
                access,
                combine: Combine::Store,
                source,
            },
        ] = &pass.sinks[..]
        else {
            return None;
        };
        let rename = |index| {
            pass.slots
                .iter()
                .position(|&slot| slot == index)
                .map_or(index, |at| head.slots[at])
        };
        let steps = &pass.formula.steps;
        let load = |step: &Instruction| match step {
            Instruction::Input(input) => match &pass.inputs[*input] {
                Input::Load(access) => Some(access.rename(&rename)),
                _ => None,
            },
            _ => None,
        };
        let mut step = match *source {
            Source::Input(input) => &Instruction::Input(input),
            Source::Output(output) => &steps[pass.formula.outputs[output]].0,
        };
        let mut fused = LibraryEpilogue {
            result: access.rename(&rename),
            bias: None,
            has_gelu: false,
        };
        if let Instruction::Cast(to, inner) = step
            && *to == dtype
        {
            step = &steps[*inner].0;
        }
        if let Instruction::Call(Op::GeluTanh, arguments) = step
            && dtype != dtype.compute()
        {
            (step, fused.has_gelu) = (&steps[arguments[0]].0, true);
        }
        if let Instruction::Call(Op::Add, terms) = step {
            let product = usize::from(load(&steps[terms[0]].0).as_ref() != Some(target));
            (step, fused.bias) = (
                &steps[terms[product]].0,
                Some(load(&steps[terms[1 - product]].0)?),
            );
        }
        let is_other = |other: &Access| {
            frame.dtype(other.tensor) == dtype
                && ![target.tensor, access.tensor].contains(&other.tensor)
        };
        let suits = load(step)? == *target
            && self
                .locals
                .iter()
                .any(|local| local.tensor == target.tensor)
            && frame.dtype(access.tensor) == dtype
            && fused.bias.iter().all(is_other);
        suits.then_some(fused)
    }
}

/// The access as a matrix whose rows and columns are these groups, if one of them has adjacent elements.
fn matrix(
    frame: &Frame,
    access: &Access,
    rows: &[IndexId],
    columns: &[IndexId],
) -> Option<BlasMatrix> {
    let indices = [rows, columns, &access.ordered_indices()].concat();
    let strided = frame.strided(access, &indices)?;
    let mut axes = indices
        .iter()
        .map(|&index| frame.size(index))
        .zip(strided.strides);
    let down = even_stride(axes.by_ref().take(rows.len()))?;
    let across = even_stride(axes.take(columns.len()))?;
    let (is_transposed, pitch, least) = if down == 1 {
        (false, across, rows)
    } else {
        (true, down, columns)
    };
    let pitch = usize::try_from(pitch)
        .ok()
        .filter(|&pitch| pitch >= frame.volume(least))?;
    (down == 1 || across == 1).then_some(BlasMatrix {
        dtype: strided.dtype,
        is_transposed,
        pitch,
        batch_stride: 0,
    })
}

fn address(origin: Origin) -> Address {
    if let Origin::Tensor(address) = origin {
        address
    } else {
        unreachable!("an access is to a tensor")
    }
}

impl Groups<'_> {
    /// Returns whether cuBLASLt took it. That library is column-major, so its rows are the result's columns.
    fn multiply(
        &self,
        gpu: &'static Gpu,
        frame: &mut Frame,
        factors: [&Access; 2],
        fused: &LibraryEpilogue,
    ) -> Result<bool> {
        frame.allocate(fused.result.tensor)?;
        let Some((gemm, calls)) = self.calls(frame, factors, fused) else {
            return Ok(false);
        };
        let alike: Vec<_> = calls
            .iter()
            .map(|call| gemm::numbers(call, |at| frame.alignment_of(at) as u64))
            .collect();
        let is_offered = gpu.offers(gemm, &alike)?;
        if is_offered {
            let dtype = gemm.matrices[0].dtype;
            if dtype != dtype.compute() {
                frame.tensor_cores.set(Some("cuBLASLt"));
            }
            frame.launch(GemmLaunch { gpu, gemm, calls });
        }
        Ok(is_offered)
    }

    /// The product, and for each call the addresses of the factors, the result and the bias.
    fn calls(
        &self,
        frame: &Frame,
        factors: [&Access; 2],
        fused: &LibraryEpilogue,
    ) -> Option<(BlasProduct, Vec<Operands>)> {
        let (
            Sides {
                columns,
                rows,
                batch,
                ..
            },
            depth,
        ) = (self.sides, &self.depth);
        if factors
            .iter()
            .any(|factor| factor.tensor == fused.result.tensor)
        {
            return None;
        }
        let mut matrices = [
            matrix(frame, factors[0], columns, depth)?,
            matrix(frame, factors[1], depth, rows)?,
            matrix(frame, &fused.result, columns, rows).filter(|result| !result.is_transposed)?,
        ];
        let strided = |access: &Access| {
            frame.strided(
                access,
                &[&batch[..], rows, columns, &access.ordered_indices()].concat(),
            )
        };
        let operands = [
            strided(factors[0])?,
            strided(factors[1])?,
            strided(&fused.result)?,
        ];
        let mut bias = None;
        if let Some(access) = &fused.bias {
            let vector = strided(access)?;
            let (others, own) = vector.strides.split_at(batch.len() + rows.len());
            let stride = even_stride(
                columns
                    .iter()
                    .map(|&index| frame.size(index))
                    .zip(own.iter().copied()),
            );
            let is_aligned = frame.alignment_of(address(vector.origin)) >= 16;
            (stride == Some(1) && is_aligned && others.iter().all(|&stride| stride == 0))
                .then_some(())?;
            bias = Some(address(vector.origin));
        }

        // The longest run of batch axes that has one stride in every operand goes into each call.
        let stride = |operand: usize, axes: std::ops::Range<usize>| {
            let axes = axes.map(|axis| (frame.size(batch[axis]), operands[operand].strides[axis]));
            usize::try_from(even_stride(axes)?).ok()
        };
        let runs = (0..=batch.len()).flat_map(|end| (0..=end).map(move |start| start..end));
        let run = runs
            .filter(|run| (0..3).all(|operand| stride(operand, run.clone()).is_some()))
            .max_by_key(|run| frame.volume(&batch[run.clone()]))?;
        for (operand, matrix) in matrices.iter_mut().enumerate() {
            matrix.batch_stride = stride(operand, run.clone())?;
        }
        let count = frame.volume(&batch[run.clone()]);
        let repeats = Some(frame.volume(batch) / count).filter(|&repeats| repeats <= MOST_CALLS)?;
        let call = |mut rest: usize| {
            let position = (0..batch.len()).map(|axis| {
                let size = if run.contains(&axis) {
                    1
                } else {
                    frame.size(batch[axis])
                };
                let at = rest % size;
                rest /= size;
                at
            });
            let position: Dims = position.collect();
            (
                operands
                    .each_ref()
                    .map(|operand| address(operand.at(&position))),
                bias,
            )
        };
        let sizes = [columns, rows, depth].map(|group| frame.volume(group));
        let gemm = BlasProduct {
            sizes,
            count,
            matrices,
            has_bias: bias.is_some(),
            has_gelu: fused.has_gelu,
        };
        Some((gemm, (0..repeats).map(call).collect()))
    }
}
