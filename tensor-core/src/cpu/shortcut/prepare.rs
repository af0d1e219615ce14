//! Works out every address of a small call.

use super::{Address, MOST_ELEMENTS, MOST_LANES, Points, Product, Shortcut, Step};
use crate::{
    DType, Device, Layout,
    cpu::{
        Code,
        pass::REGISTER_BYTES,
        simd::{Matmul, RUN, WIDTH},
        threads::Arena,
    },
    execute::{Frame, even_stride},
    raw::RawTensor,
};
use indicial_ir::{
    Access, IndexId, Role, Scalar,
    plan::{Combine, Head, Host, Input, Pass, Plan, Source, Work},
};

/// Operands, results and the scratch memory.
pub const MOST_BASES: usize = 12;
/// A product adds up its terms in one go, which is accurate enough for this many.
const MOST_DEPTH: usize = 1024;

pub fn may_suit(plan: &Plan) -> bool {
    let is_map = |pass: &Pass| {
        pass.inputs.len().max(pass.formula.outputs.len()) <= MOST_LANES
            && pass.sinks.iter().all(|sink| sink.combine == Combine::Store)
            && pass.formula.input_types().chain(pass.formula.output_types()).all(|dtype| dtype == DType::F32)
    };
    let suits = |work: &Work| match work {
        Work::Kernel(kernel) if kernel.passes.iter().all(is_map) => match &kernel.head {
            Some(Head::Contraction { factors, .. }) => factors.len() == 2,
            head => head.is_none(),
        },
        _ => false,
    };
    let results = &plan.program.results;
    plan.program.operands().count() + results.len() < MOST_BASES
        && results.iter().enumerate().all(|(position, result)| !results[..position].contains(result))
        && plan.dtypes.iter().all(|&dtype| dtype == DType::F32)
        && plan.steps.iter().all(|step| suits(&step.work))
}

struct Builder<'a> {
    /// It holds a tensor for every access, but only for its strides.
    frame: Frame<'a>,
    code: &'a Code,
    /// Where each tensor starts.
    origins: Vec<Option<Address>>,
    scratch: usize,
    arena: Arena,
    registers: usize,
    steps: Vec<Step>,
}

pub fn shortcut(plan: &Plan, code: &Code, operands: &[&RawTensor], numbers: &[Scalar]) -> Option<Shortcut> {
    let program = &plan.program;
    let sizes = plan.rules.resolve(program, operands.iter().map(|operand| operand.sizes()), numbers).ok()?;
    if sizes.indices.contains(&0) {
        return None;
    }
    let results = program
        .results
        .iter()
        .map(|&result| Layout::row_major(&sizes.shapes[result]).ok())
        .collect::<Option<_>>()?;
    let host = |host: &Host| Scalar::Int(if let Host::Int(int) = host { sizes.int(int) } else { 0 });
    let (hosts, mut origins) = (plan.hosts.iter().map(host).collect(), vec![None; plan.dtypes.len()]);
    for (base, tensor) in program.operands().chain(program.results.iter().copied()).enumerate() {
        origins[tensor] = Some(Address { base, offset: 0 });
    }
    let frame = Frame::new(plan, sizes, operands.iter().copied(), code.isa, Device::cpu());
    let scratch = operands.len() + program.results.len();
    let mut builder =
        Builder { frame, code, origins, scratch, arena: Arena::default(), registers: 0, steps: vec![] };
    let mut kernels = Vec::new();
    for (number, step) in plan.steps.iter().enumerate() {
        let before = builder.frame.allocated;
        let Work::Kernel(kernel) = &step.work else { return None };
        if let Some(Head::Contraction { factors, target }) = &kernel.head {
            builder.product([&factors[0], &factors[1]], target)?;
        }
        kernel
            .passes
            .iter()
            .enumerate()
            .try_for_each(|(position, pass)| builder.map(pass, (number, position)))?;
        let locals: usize =
            kernel.locals.iter().map(|local| builder.frame.tensor(local.tensor).layout().len()).sum();
        kernels.push((
            std::mem::take(&mut builder.steps),
            builder.frame.allocated - before - locals * size_of::<f32>(),
        ));
    }
    let registers = builder.arena.reserve(builder.registers * REGISTER_BYTES);
    Some(Shortcut { results, kernels, hosts, registers, scratch_bytes: builder.arena.bytes })
}

impl Builder<'_> {
    fn reserve(&mut self, len: usize) -> Address {
        Address {
            base: self.scratch,
            offset: (self.arena.reserve(len * size_of::<f32>()) / size_of::<f32>()) as isize,
        }
    }

    /// The first element of an access and its strides, if it stays inside a small tensor.
    fn locate(&mut self, access: &Access, indices: &[IndexId]) -> Option<(Address, Vec<isize>)> {
        let shape = &self.frame.sizes.shapes[access.tensor];
        let len = shape
            .iter()
            .try_fold(1usize, |len, &size| len.checked_mul(size))
            .filter(|&len| len <= MOST_ELEMENTS)?;
        self.frame.allocate(access.tensor).ok()?;
        let origin = self.origins[access.tensor].unwrap_or_else(|| self.reserve(len));
        self.origins[access.tensor] = Some(origin);
        let (offset, strides) = self.frame.affine(access, indices)?;
        Some((Address { offset: origin.offset + offset, ..origin }, strides.to_vec()))
    }

    /// Points count as adjacent only if a formula may use them where they lie.
    fn points(&mut self, access: &Access, indices: &[IndexId], may_be_direct: bool) -> Option<Points> {
        let (first, strides) = self.locate(access, indices)?;
        let axes = indices.iter().map(|&index| self.frame.size(index)).zip(strides);
        if may_be_direct && even_stride(axes.clone()) == Some(1) {
            return Some(Points::Adjacent(first));
        }
        let mut offsets = (self.frame.volume(indices) <= RUN).then(|| vec![0isize])?;
        for (size, stride) in axes {
            offsets = offsets
                .into_iter()
                .flat_map(|outer| (0..size as isize).map(move |at| outer + at * stride))
                .collect();
        }
        Some(Points::Listed(
            first,
            offsets.into_iter().map(|offset| offset.try_into().ok()).collect::<Option<_>>()?,
        ))
    }

    fn map(&mut self, pass: &Pass, routine: (usize, usize)) -> Option<()> {
        let (indices, len) = (pass.sinks[0].access.ordered_indices(), self.frame.volume(&pass.indices));
        if len > RUN || indices.len() != pass.indices.len() {
            return None;
        }
        // A place is written only after the formula has run, and what is copied must be read before that.
        let is_place = |access: &Access| self.frame.plan.program.tensors[access.tensor].role == Role::Place;
        let is_read = |access: &Access| {
            pass.inputs.iter().any(|it| matches!(it, Input::Load(read) if read.tensor == access.tensor))
        };
        let in_place: Vec<_> =
            pass.sinks.iter().map(|sink| is_place(&sink.access) || is_read(&sink.access)).collect();
        let input = |input: &Input| match input {
            Input::Load(access) => self.points(access, &indices, len >= WIDTH),
            Input::Uniform(slot) => Some(Points::Uniform(*slot)),
            Input::Position(_) => None,
        };
        let inputs: Vec<_> = pass.inputs.iter().map(input).collect::<Option<_>>()?;
        let (mut outputs, mut copies) = (vec![None; pass.formula.outputs.len()], Vec::new());
        for (sink, is_in_place) in pass.sinks.iter().zip(in_place) {
            match (sink.source, self.points(&sink.access, &indices, true)?) {
                (Source::Output(output), Points::Adjacent(first))
                    if len >= WIDTH && !is_in_place && outputs[output].is_none() =>
                {
                    outputs[output] = Some(first);
                }
                (Source::Output(output), points) => copies.push((inputs.len() + output, points)),
                (Source::Input(input), points) => copies.push((input, points)),
            }
        }
        let own = self.code.routine(routine.0, routine.1).registers();
        if own > 0
            || outputs.iter().any(Option::is_none)
            || !inputs.iter().all(|input| matches!(input, Points::Adjacent(_)))
        {
            self.registers = self.registers.max(inputs.len() + outputs.len() + own);
        }
        self.steps.push(Step::Map { routine, len, inputs, outputs, copies });
        Some(())
    }

    fn product(&mut self, mut factors: [&Access; 2], target: &Access) -> Option<()> {
        let (kept, panel) = (target.ordered_indices(), Matmul::panel_width(self.code.isa)?);
        if kept.last().is_some_and(|last| factors[0].indices().contains(last)) {
            factors.swap(0, 1);
        }
        let [left, right] = factors.map(Access::indices);
        let depth: Vec<_> =
            factors[0].ordered_indices().into_iter().filter(|index| !kept.contains(index)).collect();
        let (rows, columns): (Vec<_>, Vec<_>) = kept.iter().partition(|index| !right.contains(index));
        let is_summed = |index| depth.contains(index) || columns.contains(index);
        if columns.iter().any(|index| left.contains(index))
            || !right.iter().all(is_summed)
            || kept != [&rows[..], &columns].concat()
        {
            return None;
        }
        let [height, width, deep] = [&rows, &columns, &depth].map(|indices| self.frame.volume(indices));
        let mut matrix = |access, groups: [&[IndexId]; 2]| {
            let (first, strides) = self.locate(access, &groups.concat())?;
            let mut axes = groups.concat().into_iter().map(|index| self.frame.size(index)).zip(strides);
            let [outer, inner] = groups
                .map(|group| even_stride(axes.by_ref().take(group.len()).collect::<Vec<_>>().into_iter()));
            Some((first, [outer?, inner?]))
        };
        let ((a, [down, across]), (mut b, mut strides)) =
            (matrix(factors[0], [&rows, &depth])?, matrix(factors[1], [&depth, &columns])?);
        let (out, _) = matrix(target, [&rows, &columns])?;
        let must_copy = strides[1] != 1 && width > 1;
        // Copying element by element pays only for a tiny factor, and a lone column wastes most lanes.
        if deep > MOST_DEPTH || (must_copy && deep * width > RUN) || (width < 4 && height * deep > 4 * RUN) {
            return None;
        }
        if must_copy {
            let copy = self.reserve(deep * width);
            self.steps.push(Step::Copy { from: b, to: copy, sizes: [deep, width], strides });
            (b, strides[0]) = (copy, width as isize);
        }
        let nowhere = std::ptr::null_mut();
        let form = Matmul {
            left: nowhere,
            right: nowhere,
            out: nowhere,
            rows: height,
            columns: width,
            depth: deep,
            left_strides: [down, across],
            right_strides: [strides[0], panel as isize],
            pitch: width as isize,
            adds: false,
        };
        self.steps.push(Step::Product([a, b, out], Product(form)));
        Some(())
    }
}
