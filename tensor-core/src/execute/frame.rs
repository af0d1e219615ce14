//! The tensors and sizes of one call.

use crate::{
    DType, Device, Result,
    cpu::{Isa, simd::lane},
    layout::Strides,
    raw::RawTensor,
};
use indicial_ir::{
    Access, Atom, IndexId, Scalar, Subscript, TensorId,
    plan::{Host, Plan},
    sizes::{Dims, Sizes},
};
use smallvec::SmallVec;
use std::borrow::Cow;

pub struct Frame<'a> {
    pub plan: &'a Plan,
    pub sizes: Sizes<'a>,
    pub isa: Isa,
    pub device: Device,
    /// The bytes of the tensors made so far.
    pub allocated: usize,
    tensors: SmallVec<[Option<Cow<'a, RawTensor>>; 8]>,
    dtypes: SmallVec<[DType; 16]>,
    uniforms: SmallVec<[u64; 8]>,
}

/// An affine access that is proved to stay inside its tensor.
#[derive(Clone)]
pub struct Strided {
    pub origin: *const u8,
    pub dtype: DType,
    /// In elements, for each of the indices that it was made for.
    pub strides: SmallVec<[isize; 8]>,
}

// SAFETY: it only describes memory; the kernels that use it say who may touch that.
unsafe impl Sync for Strided {}

impl Strided {
    /// The address at a position of the first of its indices.
    pub fn at(&self, position: &[usize]) -> *const u8 {
        let offset: isize =
            position.iter().zip(&self.strides).map(|(&at, stride)| at as isize * stride).sum();
        self.origin.wrapping_offset(offset * self.dtype.size() as isize)
    }
}

impl<'a> Frame<'a> {
    pub fn new(
        plan: &'a Plan,
        sizes: Sizes<'a>,
        operands: impl Iterator<Item = &'a RawTensor>,
        isa: Isa,
        device: Device,
    ) -> Self {
        let mut tensors: SmallVec<[_; 8]> = plan.dtypes.iter().map(|_| None).collect();
        for (tensor, operand) in plan.program.operands().zip(operands) {
            tensors[tensor] = Some(Cow::Borrowed(operand));
        }
        let uniforms = uniforms(plan, |input| match &plan.hosts[input] {
            Host::Number(slot) => sizes.numbers[*slot],
            Host::Int(int) => Scalar::Int(sizes.int(int)),
        });
        Self { plan, sizes, isa, device, allocated: 0, tensors, dtypes: plan.dtypes[..].into(), uniforms }
    }

    pub fn name(&self, tensor: TensorId) -> &'a str {
        &self.plan.program.tensors[tensor].name
    }

    pub fn dtype(&self, tensor: TensorId) -> DType {
        self.dtypes[tensor]
    }

    pub fn size(&self, index: IndexId) -> usize {
        self.sizes.indices[index]
    }

    /// The number of points that the indices span. It saturates.
    pub fn volume(&self, indices: &[IndexId]) -> usize {
        indices.iter().fold(1, |volume, &index| volume.saturating_mul(self.size(index)))
    }

    pub fn tensor(&self, tensor: TensorId) -> &RawTensor {
        self.tensors[tensor].as_ref().expect("a plan defines a tensor before it uses it")
    }

    /// A uniform value in host memory, as an operand that does not vary along `indices` of them.
    pub fn uniform(&self, slot: usize, indices: usize) -> Strided {
        let dtype = self.plan.uniforms.steps[self.plan.uniforms.outputs[slot]].1;
        Strided {
            origin: (&raw const self.uniforms[slot]).cast(),
            dtype,
            strides: SmallVec::from_elem(0, indices),
        }
    }

    /// Gives a tensor its memory, unless it has some.
    pub fn allocate(&mut self, tensor: TensorId) -> Result<()> {
        if self.tensors[tensor].is_none() {
            // SAFETY: a plan's first write to a tensor is its definition, which covers every element.
            // If an error comes between, the tensor is dropped unread.
            let raw = unsafe {
                RawTensor::uninitialised_on(&self.device, self.dtypes[tensor], &self.sizes.shapes[tensor])?
            };
            self.allocated += raw.layout().len() * raw.dtype().size();
            self.tensors[tensor] = Some(Cow::Owned(raw));
        }
        Ok(())
    }

    pub fn release(&mut self, tensor: TensorId) {
        self.tensors[tensor] = None;
    }

    /// A new index for a pass that a driver makes up.
    pub fn add_index(&mut self, size: usize) -> IndexId {
        self.sizes.indices.push(size);
        self.sizes.indices.len() - 1
    }

    /// A new tensor with one axis per index, and no memory yet.
    pub fn add_tensor(&mut self, dtype: DType, indices: &[IndexId]) -> Access {
        self.sizes.shapes.push(indices.iter().map(|&index| self.size(index)).collect());
        self.dtypes.push(dtype);
        self.tensors.push(None);
        Access::whole(self.tensors.len() - 1, indices.iter().copied())
    }

    /// Reports the affine part of a position: each index, or `None` for the constant, with its factor.
    pub fn for_each_factor(&self, subscript: &Subscript, mut visit: impl FnMut(Option<IndexId>, i64)) {
        match subscript {
            Subscript::Whole(index) => visit(Some(*index), 1),
            Subscript::Group(members, _) => {
                let mut factor = 1i64;
                for &index in members.iter().rev() {
                    visit(Some(index), factor);
                    factor = factor.wrapping_mul(self.size(index) as i64);
                }
            }
            Subscript::Sum(terms) => terms.iter().for_each(|term| match term.atom {
                Atom::One => visit(None, self.sizes.int(&term.factor)),
                Atom::Index(index) => visit(Some(index), self.sizes.int(&term.factor)),
                _ => {}
            }),
        }
    }

    /// The offset and the stride along each of `indices`, if the access cannot leave its tensor.
    pub fn affine(&self, access: &Access, indices: &[IndexId]) -> Option<(isize, SmallVec<[isize; 8]>)> {
        let layout = self.tensor(access.tensor).layout();
        let (mut offset, mut strides) = (0isize, SmallVec::from_elem(0isize, indices.len()));
        for ((subscript, &size), &stride) in
            access.subscripts.iter().zip(layout.sizes()).zip(layout.strides())
        {
            if !subscript.is_affine() || !self.sizes.fits(subscript, size) {
                return None;
            }
            // Only the factor of an index with a single position can be large enough to wrap.
            self.for_each_factor(subscript, |index, factor| {
                let position = index.map(|index| {
                    indices.iter().position(|&other| other == index).expect("an index in scope")
                });
                let total = position.map_or(&mut offset, |position| &mut strides[position]);
                *total = total.wrapping_add((factor as isize).wrapping_mul(stride));
            });
        }
        indices
            .iter()
            .zip(&mut strides)
            .filter(|&(&index, _)| self.size(index) <= 1)
            .for_each(|(_, stride)| *stride = 0);
        Some((offset, strides))
    }

    pub fn strided(&self, access: &Access, indices: &[IndexId]) -> Option<Strided> {
        let (tensor, (offset, strides)) = (self.tensor(access.tensor), self.affine(access, indices)?);
        let origin = tensor.origin().wrapping_offset(offset.wrapping_mul(tensor.dtype().size() as isize));
        Some(Strided { origin, dtype: tensor.dtype(), strides })
    }

    /// Defines `target` as a view of `source`, if strides can express it.
    pub fn define_view(&mut self, target: &Access, source: &Access) -> bool {
        let view = self.view(target, source);
        self.tensors[target.tensor] = view.map(Cow::Owned);
        self.tensors[target.tensor].is_some()
    }

    fn view(&self, target: &Access, source: &Access) -> Option<RawTensor> {
        let (tensor, sizes) = (self.tensor(source.tensor), &self.sizes.shapes[target.tensor]);
        if sizes.contains(&0) {
            return tensor.view(sizes, &Strides::from_elem(0, sizes.len()), 0).ok();
        }
        let indices: Dims = target.subscripts.iter().flat_map(Subscript::members).copied().collect();
        let (offset, strides) = self.affine(source, &indices)?;
        let mut members = indices.iter().map(|&index| self.size(index)).zip(strides);
        let axis = |subscript: &Subscript| even_stride(members.by_ref().take(subscript.members().len()));
        let strides: Strides = target.subscripts.iter().map(axis).collect::<Option<_>>()?;
        tensor.view(sizes, &strides, tensor.layout().offset().wrapping_add_signed(offset)).ok()
    }
}

/// The one stride with which several axes, outermost first, can be walked as a single axis.
pub fn even_stride(axes: impl Iterator<Item = (usize, isize)>) -> Option<isize> {
    let mut axes = axes.filter(|&(size, _)| size > 1);
    let outermost = axes.next().map_or(0, |(_, stride)| stride);
    axes.try_fold(outermost, |outer, (size, stride)| {
        (stride.checked_mul(size as isize) == Some(outer)).then_some(stride)
    })
}

/// The plan's uniform values, given those of its hosts. Each is in its own type at the start of a cell.
pub fn uniforms(plan: &Plan, host: impl Fn(usize) -> Scalar) -> SmallVec<[u64; 8]> {
    let values = plan.uniforms.evaluate(host).into_iter().zip(plan.uniforms.output_types());
    values.map(|(value, dtype)| lane::splat(value, dtype)[0]).collect()
}
