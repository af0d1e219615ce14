//! The tensors and sizes of a call that is being bound, and the commands so far.
//!
//! Everything that looks at the caller's numbers goes through here, so that the list knows what it has assumed.

use super::{
    assumptions::{Assumptions, Shift, as_multiple},
    command::{Command, Outcome},
};
use crate::{
    Device, Layout, Result,
    launch::{Address, Launch, Origin},
    layout::{Strides, even_stride},
};
use indicial_ir::{
    Access, Atom, DType, IndexId, Int, Subscript, TensorId,
    plan::Plan,
    sizes::{Dims, Sizes},
    stream::Thresholds,
};
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};

/// See [`Thresholds::walked`]. Attention saves launches even where it is small.
const LEAST_WALKED: [usize; 2] = [1 << 10, 1 << 20];

pub struct Frame<'a> {
    pub plan: &'a Plan,
    pub(super) sizes: Sizes<'a>,
    pub target: Target,
    pub(super) tensors: Vec<(DType, Option<Placement>)>,
    buffers: Vec<BufferUse>,
    /// The bytes of the tensors made so far.
    pub(super) allocated: usize,
    pub(super) commands: Vec<Command>,
    pub(super) assumptions: RefCell<Assumptions>,
    pub(super) shifts: RefCell<Vec<Shift>>,
    /// How the step at hand uses tensor cores, for traces.
    pub tensor_cores: Cell<Option<&'static str>>,
}

/// Where the launches will run.
#[derive(Clone, Copy)]
pub struct Target {
    pub device: Device,
    /// How often the sizes of tiles are halved, so that small tensors meet them in tests.
    pub halvings: u8,
    /// Whether they are one task among several, and so have one thread.
    pub is_task: bool,
}

impl Target {
    /// See [`Backend::working_set`](crate::Backend::working_set).
    pub fn working_set(self) -> [usize; 2] {
        <[usize; 2]>::from(self.device.backend().working_set()).map(|size| self.scaled(size))
    }

    pub fn thresholds(self) -> Thresholds {
        let walks = self.device.backend().has_tensor_cores();
        Thresholds {
            tiled: 3 * self.working_set()[0],
            walked: walks.then(|| LEAST_WALKED.map(|size| self.scaled(size))),
        }
    }

    pub fn scaled(self, size: usize) -> usize {
        (size >> self.halvings).max(1)
    }

    fn alignment(self) -> usize {
        self.device.backend().alignment()
    }
}

/// What binding may know of an operand besides its sizes.
pub struct Given<'a> {
    pub strides: &'a [isize],
    /// The bytes before its origin in its buffer, of which only the remainder by the alignment holds for other calls.
    pub offset: isize,
}

pub(super) struct Placement {
    pub origin: Address,
    pub strides: Strides,
}

struct BufferUse {
    /// The tensors that show it. An operand's has one more, and so is never freed.
    users: usize,
    residue: isize,
}

/// An affine access that is proved to stay inside its tensor, or a uniform value.
#[derive(Clone)]
pub struct Strided {
    pub origin: Origin,
    pub dtype: DType,
    /// In elements, for each of the indices that it was made for.
    pub strides: SmallVec<[isize; 8]>,
}

impl Strided {
    /// The element at a position of the first of its indices.
    #[inline]
    pub fn at(&self, position: &[usize]) -> Origin {
        let offset: isize = position
            .iter()
            .zip(&self.strides)
            .map(|(&at, stride)| at as isize * stride)
            .sum();
        self.origin.plus(offset * self.dtype.size() as isize)
    }
}

/// A term of a subscript that is a multiple of a number which is not pinned.
struct Mover {
    slot: usize,
    factor: i64,
}

impl<'a> Frame<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        sizes: Sizes<'a>,
        operands: &[Given],
        target: Target,
    ) -> Self {
        let mut tensors: Vec<_> = plan.dtypes.iter().map(|&dtype| (dtype, None)).collect();
        let mut buffers = Vec::new();
        for (tensor, &Given { strides, offset }) in plan.program.operands().zip(operands) {
            assert_eq!(strides.len(), sizes.shapes[tensor].len());
            tensors[tensor].1 = Some(Placement {
                origin: Address::start_of(buffers.len()),
                strides: strides.into(),
            });
            buffers.push(BufferUse {
                users: 2,
                residue: offset,
            });
        }
        let mut assumptions = Assumptions::default();
        plan.rules
            .numbers()
            .into_iter()
            .for_each(|slot| assumptions.pin(&Int::Number(slot), sizes.numbers));
        Self {
            plan,
            sizes,
            target,
            tensors,
            buffers,
            allocated: 0,
            commands: Vec::new(),
            assumptions: assumptions.into(),
            shifts: RefCell::default(),
            tensor_cores: Cell::default(),
        }
    }

    pub fn name(&self, tensor: TensorId) -> &'a str {
        &self.plan.program.tensors[tensor].name
    }

    pub fn dtype(&self, tensor: TensorId) -> DType {
        self.tensors[tensor].0
    }

    pub fn shape(&self, tensor: TensorId) -> &[usize] {
        &self.sizes.shapes[tensor]
    }

    pub fn size(&self, index: IndexId) -> usize {
        self.sizes.indices[index]
    }

    /// The number of points that the indices span. It saturates.
    pub fn volume(&self, indices: &[IndexId]) -> usize {
        indices
            .iter()
            .fold(1, |volume, &index| volume.saturating_mul(self.size(index)))
    }

    fn placement(&self, tensor: TensorId) -> &Placement {
        self.tensors[tensor]
            .1
            .as_ref()
            .expect("a plan defines a tensor before it uses it")
    }

    pub fn origin(&self, tensor: TensorId) -> Address {
        self.placement(tensor).origin
    }

    pub fn strides(&self, tensor: TensorId) -> &[isize] {
        &self.placement(tensor).strides
    }

    /// The greatest power of two, up to the device's alignment, that divides the address in every call.
    pub fn alignment_of(&self, address: Address) -> usize {
        1 << (self.residue(address) as usize | self.target.alignment()).trailing_zeros()
    }

    /// The bytes before an address in its buffer, up to a multiple of the alignment.
    pub(super) fn residue(&self, address: Address) -> isize {
        self.buffers[address.buffer as usize]
            .residue
            .wrapping_add(address.offset)
    }

    /// A uniform value, as an operand that does not vary along `indices` of them.
    pub fn uniform(&self, slot: usize, indices: usize) -> Strided {
        let dtype = self.plan.uniforms.steps[self.plan.uniforms.outputs[slot]].1;
        Strided {
            origin: Origin::Uniform(slot),
            dtype,
            strides: SmallVec::from_elem(0, indices),
        }
    }

    /// Adds a launch to the list.
    pub fn launch(&mut self, launch: impl Launch + 'static) {
        self.commands.push(Command::Launch(Box::new(launch)));
    }

    /// Keeps the list from calls in which the condition fails.
    pub fn assume(&self, condition: impl Fn() -> bool + Send + Sync + 'static) {
        self.assumptions
            .borrow_mut()
            .require(Box::new(move |_| condition()));
    }

    pub fn has_memory(&self, tensor: TensorId) -> bool {
        self.tensors[tensor].1.is_some()
    }

    /// Gives a tensor row-major memory, unless it has some. A plan's first write to a tensor is its definition, which
    /// covers every element; if an error comes between, the memory is dropped unread.
    pub fn allocate(&mut self, tensor: TensorId) -> Result<()> {
        if self.has_memory(tensor) {
            return Ok(());
        }
        let dtype = self.dtype(tensor);
        assert!(dtype.quantization().is_none(), "blocks are only read");
        let layout = Layout::row_major(self.shape(tensor))?;
        let bytes = layout.len().saturating_mul(dtype.size());
        self.commands.push(Command::Allocate {
            bytes,
            dtype,
            sizes: layout.sizes().into(),
        });
        self.allocated = self.allocated.saturating_add(bytes);
        self.buffers.push(BufferUse {
            users: 0,
            residue: 0,
        });
        self.place(
            tensor,
            Address::start_of(self.buffers.len() - 1),
            layout.strides().into(),
        );
        Ok(())
    }

    fn place(&mut self, tensor: TensorId, origin: Address, strides: Strides) {
        self.buffers[origin.buffer as usize].users += 1;
        self.release(tensor);
        self.tensors[tensor].1 = Some(Placement { origin, strides });
    }

    pub fn release(&mut self, tensor: TensorId) {
        let Some(Placement { origin, .. }) = self.tensors[tensor].1.take() else {
            return;
        };
        let buffer = origin.buffer as usize;
        self.buffers[buffer].users -= 1;
        if self.buffers[buffer].users == 0 {
            self.commands.push(Command::Free(buffer));
        }
    }

    /// A new index for a pass that a back end makes up.
    pub fn add_index(&mut self, size: usize) -> IndexId {
        self.sizes.indices.push(size);
        self.sizes.indices.len() - 1
    }

    /// A new tensor with one axis per index, and no memory yet.
    pub fn add_tensor(&mut self, dtype: DType, indices: &[IndexId]) -> Access {
        self.sizes
            .shapes
            .push(indices.iter().map(|&index| self.size(index)).collect());
        self.tensors.push((dtype, None));
        Access::whole(self.tensors.len() - 1, indices.iter().copied())
    }

    pub fn int(&self, int: &Int) -> i64 {
        self.assumptions.borrow_mut().pin(int, self.sizes.numbers);
        self.sizes.int(int)
    }

    /// Bounds on a position over non-empty ranges; exact for an affine one.
    pub fn span(&self, subscript: &Subscript) -> (i128, i128) {
        self.assumptions
            .borrow_mut()
            .pin_subscript(subscript, None, self.sizes.numbers);
        self.sizes.span(subscript)
    }

    /// Whether a position is proved to lie in `0..size`.
    pub fn fits(&self, subscript: &Subscript, size: usize) -> bool {
        self.confine(subscript, size).is_some()
    }

    /// `None` if the position may leave `0..size`. Else it keeps the caller's numbers to values for which it does not,
    /// and gives the one that is still free to move it, if there is one.
    fn confine(&self, subscript: &Subscript, size: usize) -> Option<Option<Mover>> {
        let fits = self.sizes.fits(subscript, size);
        let numbers = self.sizes.numbers;
        let mut assumptions = self.assumptions.borrow_mut();
        let mover = subscript
            .terms()
            .iter()
            .enumerate()
            .find_map(|(position, term)| {
                let pinned = |slot| assumptions.is_pinned(slot).then(|| numbers[slot].to_i64());
                let (slot, factor) = as_multiple(&term.factor, &pinned)
                    .filter(|_| fits && term.atom == Atom::One)?;
                let slot = slot?;
                // Near the ends of `i64`, sizes saturate and so are not linear.
                let is_modest = numbers[slot]
                    .to_i64()
                    .checked_mul(factor)
                    .is_some_and(|it| it.unsigned_abs() < 1 << 61);
                (factor != 0 && is_modest).then_some((position, Mover { slot, factor }))
            });
        let (position, mover): (Option<usize>, Option<Mover>) = mover.unzip();
        assumptions.pin_subscript(subscript, position, numbers);
        if let Some(Mover { slot, factor }) = mover {
            let (low, high) = self.sizes.span(subscript);
            let room = |room: i128| (room.min(1 << 61) / i128::from(factor).abs()) as i64;
            let (below, above) = (room(low), room(size as i128 - 1 - high));
            let (down, up) = if factor > 0 {
                (below, above)
            } else {
                (above, below)
            };
            let value = numbers[slot].to_i64();
            assumptions.restrict(slot, value - down, value + up);
        }
        fits.then_some(mover)
    }

    /// If a subscript is affine and stays on an axis of this size, the origin moved by its constant part.
    pub(super) fn prove(
        &self,
        subscript: &Subscript,
        size: usize,
        origin: Origin,
        stride_bytes: isize,
    ) -> Option<Origin> {
        let mover = self
            .confine(subscript, size)
            .filter(|_| subscript.is_affine())?;
        let constants = subscript
            .terms()
            .iter()
            .filter(|term| term.atom == Atom::One);
        let constant = constants.fold(0i64, |sum, term| {
            sum.wrapping_add(self.sizes.int(&term.factor))
        });
        let mut origin = origin.plus((constant as isize).wrapping_mul(stride_bytes));
        if let Some(Mover { slot, factor }) = mover {
            let bytes_per_unit = (factor as isize).wrapping_mul(stride_bytes);
            match &mut origin {
                Origin::Tensor(address)
                    if bytes_per_unit
                        .unsigned_abs()
                        .is_multiple_of(self.target.alignment()) =>
                {
                    let start = self.sizes.numbers[slot].to_i64();
                    address.shift = self.number_of(Shift {
                        after: address.shift,
                        slot,
                        start,
                        bytes_per_unit,
                    });
                }
                _ => _ = self.int(&Int::Number(slot)),
            }
        }
        Some(origin)
    }

    fn number_of(&self, shift: Shift) -> u32 {
        let mut shifts = self.shifts.borrow_mut();
        let position = shifts
            .iter()
            .position(|known| *known == shift)
            .unwrap_or_else(|| {
                shifts.push(shift);
                shifts.len() - 1
            });
        position as u32 + 1
    }

    /// Reports each index in the affine part of a position, with its factor.
    pub(super) fn for_each_factor(
        &self,
        subscript: &Subscript,
        mut visit: impl FnMut(IndexId, i64),
    ) {
        let mut factor = 1i64;
        for &index in subscript.members().iter().rev() {
            visit(index, factor);
            factor = factor.wrapping_mul(self.size(index) as i64);
        }
        for term in subscript.terms() {
            if let Atom::Index(index) = term.atom {
                visit(index, self.int(&term.factor));
            }
        }
    }

    /// The origin and the stride along each of `indices`, if the access cannot leave its tensor.
    pub fn strided(&self, access: &Access, indices: &[IndexId]) -> Option<Strided> {
        let mut axes = access.subscripts.iter().zip(self.shape(access.tensor));
        axes.all(|(it, &size)| self.fits(it, size)).then_some(())?;
        self.padded(access, indices).map(|it| it.strided)
    }

    /// Defines `target` as a view of `source`, if strides can express it. An index that the target lacks stays at zero.
    pub fn define_view(&mut self, target: &Access, source: &Access) -> bool {
        let view = self.view(target, source);
        view.map(|(origin, strides)| self.place(target.tensor, origin, strides))
            .is_some()
    }

    fn view(&self, target: &Access, source: &Access) -> Option<(Address, Strides)> {
        let sizes = self.shape(target.tensor);
        Layout::row_major(sizes).ok()?;
        if sizes.contains(&0) {
            return Some((
                self.origin(source.tensor),
                Strides::from_elem(0, sizes.len()),
            ));
        }
        let kept = target
            .subscripts
            .iter()
            .flat_map(Subscript::members)
            .copied();
        let indices: Dims = kept.chain(source.indices()).collect();
        let Strided {
            origin: Origin::Tensor(origin),
            strides,
            ..
        } = self.strided(source, &indices)?
        else {
            unreachable!("an access is to a tensor");
        };
        let mut members = indices.iter().map(|&index| self.size(index)).zip(strides);
        let axis =
            |subscript: &Subscript| even_stride(members.by_ref().take(subscript.members().len()));
        Some((
            origin,
            target.subscripts.iter().map(axis).collect::<Option<_>>()?,
        ))
    }

    /// The plan's results, once all steps are bound.
    pub(super) fn outcomes(&self) -> Result<Vec<Outcome>> {
        let mut users = vec![0; self.buffers.len()];
        let results = &self.plan.program.results;
        results
            .iter()
            .for_each(|&result| users[self.origin(result).buffer as usize] += 1);
        let operands = self.plan.program.operands().count();
        let outcome = |&result: &TensorId| {
            let origin = self.origin(result);
            let layout = Layout::from_lowest(self.shape(result), self.strides(result))?;
            let buffer = origin.buffer as usize;
            let is_at_start = origin == Address::start_of(buffer) && layout.offset() == 0;
            let is_sole_user = buffer >= operands && users[buffer] == 1 && is_at_start;
            Ok(Outcome {
                origin,
                layout,
                dtype: self.dtype(result),
                is_sole_user,
            })
        };
        results.iter().map(outcome).collect()
    }
}
