//! Binds a half-precision product to the generated kernel on tensor cores.
//!
//! Each factor needs an index along which eight elements are adjacent. If it has none, its tensor is copied so that an
//! index which stands alone in it comes last, as the channels of an image do. The copy has a border for any padding.

use crate::{
    binding::{Binding, Space},
    launch::Words,
    runtime::{Gpu, Grid},
    source::{Blueprint, Factor, MatrixSource},
    split::{self, Cut},
    sweep,
    tile::without_target,
};
use indicial_ir::{
    Access, Atom, DType, IndexId, Int, Subscript, Term,
    plan::{Fold, Local, Pass},
    sizes::Dims,
};
use indicial_runtime::{
    Result,
    bind::{Frame, Sides, improvised},
    launch::Origin,
};
use std::collections::BTreeSet;

/// With a shorter side or depth, most of a tile would be idle.
const LEAST_SIDE: usize = 16;
const LEAST_PIECE: usize = 512;
/// The kernel counts in 32 bits.
const MOST_ELEMENTS: usize = 1 << 30;

/// A product that suits the kernel. Its factors are those of the columns and of the rows.
pub struct Matrices<'a> {
    factors: [Access; 2],
    /// The index of each factor that has its adjacent elements, or will have them.
    packed: [IndexId; 2],
    sides: &'a Sides,
    depth: &'a [IndexId],
}

impl<'a> Matrices<'a> {
    pub fn new(
        gpu: &Gpu,
        frame: &Frame,
        head: &'a Pass,
        factors: [&Access; 2],
        sides: &'a Sides,
    ) -> Option<Self> {
        let [half, other] = factors.map(|it| frame.dtype(it.tensor));
        let depth = &head.serial[..];
        let lens = [&sides.columns[..], &sides.rows, depth].map(|it| frame.volume(it));
        let squares = (lens[0].div_ceil(64).saturating_mul(lens[1].div_ceil(64)))
            .saturating_mul(frame.volume(&sides.batch));
        let suits = gpu.has_tensor_cores
            && matches!(half, DType::F16 | DType::BF16)
            && half == other
            && (1..=MOST_ELEMENTS).contains(&squares)
            && lens
                .iter()
                .all(|it| (frame.target.scaled(LEAST_SIDE)..=MOST_ELEMENTS).contains(it))
            && factors.iter().all(|it| is_modest(frame, it));
        suits.then_some(())?;

        // For each factor, the indices that could be packed, each with the elements that must be copied for that.
        let choices = [0, 1].map(|side| {
            let (factor, own) = (factors[side], [&sides.columns, &sides.rows][side]);
            let indices = factor.ordered_indices().into_iter().rev();
            let indices = indices.filter(|it| {
                (own.contains(it) || depth.contains(it)) && frame.size(*it).is_multiple_of(8)
            });
            let cost = |index| match is_packed(frame, factor, index) {
                true => Some((index, 0)),
                false => stands_apart(factor, index)
                    .then(|| (index, frame.shape(factor.tensor).iter().product::<usize>())),
            };
            indices.filter_map(cost).collect::<Vec<_>>()
        });
        let pairs = choices[0]
            .iter()
            .flat_map(|a| choices[1].iter().map(move |b| [*a, *b]));
        let agree = |[a, b]: &[(IndexId, usize); 2]| {
            a.0 == b.0 || !depth.contains(&a.0) || !depth.contains(&b.0)
        };
        // A row of a tile is best 64 adjacent elements.
        let shortfall = |index| 64 - frame.size(index).min(64);
        let best = pairs
            .filter(agree)
            .min_by_key(|[a, b]| (a.1 + b.1, shortfall(a.0) / 33 + shortfall(b.0) / 33))?;
        Some(Self {
            factors: factors.map(Access::clone),
            packed: best.map(|it| it.0),
            sides,
            depth,
        })
    }

    /// Whether the factors can be read where they lie.
    pub fn copies_nothing(&self, frame: &Frame) -> bool {
        (0..2).all(|side| is_packed(frame, &self.factors[side], self.packed[side]))
    }

    /// Binds the product `head` and its epilogue.
    pub fn bind(
        mut self,
        gpu: &'static Gpu,
        frame: &mut Frame,
        head: &Pass,
        passes: &[&Pass],
        locals: &[Local],
    ) -> Result<()> {
        let mut copies = Vec::new();
        for (factor, &index) in self.factors.iter_mut().zip(&self.packed) {
            if !is_packed(frame, factor, index) {
                *factor = packed_copy(gpu, frame, factor, index)?;
                copies.push(factor.tensor);
            }
        }
        let depth = frame.volume(self.depth);
        let pieces =
            (2 * gpu.processors / self.blocks(frame)).min(depth / frame.target.scaled(LEAST_PIECE));
        let mut is_done = false;
        if pieces > 1 {
            let cut = Cut {
                inner: self.order(&self.sides.columns).to_vec(),
                ..Cut::new(frame, depth, pieces, 64)
            };
            let piecewise = |frame: &mut Frame, pass: &Pass, _: &[_]| {
                self.launch(gpu, frame, pass, &[], &[], Some(&cut))
                    .map(drop)
            };
            split::bind(frame, head, &cut, &piecewise, &|frame, pass| {
                sweep::bind_alone(gpu, frame, pass)
            })?;
        } else {
            is_done = self.launch(gpu, frame, head, passes, locals, None)?;
            if !is_done {
                self.launch(gpu, frame, head, &[], &[], None)?;
            }
        }
        copies.into_iter().for_each(|copy| frame.release(copy));
        match is_done {
            true => Ok(()),
            false => sweep::bind(gpu, frame, passes, &without_target(head, locals)),
        }
    }

    fn lens(&self, frame: &Frame) -> [usize; 2] {
        [&self.sides.columns, &self.sides.rows].map(|it| frame.volume(it))
    }

    fn tiles(&self, frame: &Frame) -> [usize; 2] {
        self.lens(frame).map(|len| if len > 64 { 2 } else { 1 })
    }

    fn blocks(&self, frame: &Frame) -> usize {
        let (lens, tiles) = (self.lens(frame), self.tiles(frame));
        (0..2)
            .map(|side| lens[side].div_ceil(64 * tiles[side]))
            .product::<usize>()
            * frame.volume(&self.sides.batch)
    }

    /// The indices, which come outermost first, with the packed one first and then the innermost.
    fn order(&self, indices: &[IndexId]) -> Dims {
        let mut order: Dims = indices.iter().copied().rev().collect();
        order.sort_by_key(|it| !self.packed.contains(it));
        order
    }

    /// Returns whether the passes could share the kernel.
    fn launch(
        &self,
        gpu: &'static Gpu,
        frame: &mut Frame,
        head: &Pass,
        passes: &[&Pass],
        locals: &[Local],
        cut: Option<&Cut>,
    ) -> Result<bool> {
        let piece = cut.map(|it| it.piece);
        let [columns, rows, batch, depth] = [
            &self.sides.columns[..],
            &self.sides.rows,
            &self.sides.batch,
            self.depth,
        ]
        .map(|it| self.order(it));
        let groups = [&columns[..], &rows, &batch, piece.as_slice(), &depth];
        let target = &head.sinks[0].access;
        let laid = frame.add_tensor(DType::F32, &target.ordered_indices());
        let store = improvised(frame, &[&laid], target, Fold::Sum);
        let all = Vec::from_iter([&store].into_iter().chain(passes.iter().copied()));
        let registers = Vec::from_iter(locals.iter().map(|it| it.tensor).chain([laid.tensor]));
        let Some(mut epilogue) = Binding::new(frame, &all, &Space::of(&all), &registers)? else {
            return Ok(false);
        };
        if !passes.is_empty()
            && epilogue.words.len() + epilogue.nest.cells.len() * 4 > sweep::MOST_WORDS - 50
        {
            return Ok(false);
        }
        let axes = [0, 1, 2, 3].map(|group| epilogue.axes_in_order(frame, groups[group]));
        let axes = axes.each_ref().map(|it| &it[..]);
        let lanes = axes[0]
            .first()
            .map_or(1, |&it| sweep::lanes(&epilogue, it, &axes));
        epilogue.arrange(&axes, (lanes > 1).then_some((0, lanes)));

        let product = improvised(frame, &self.factors.each_ref(), &laid, Fold::Sum);
        let space = Space::around_serial(&product);
        let mut binding = Binding::empty(std::mem::take::<Words>(&mut epilogue.words), &space);
        binding.add_pass(frame, &product, &[], true, &space, &registers);
        let axes = groups.map(|it| binding.axes_in_order(frame, it));
        binding.arrange(&axes.each_ref().map(|it| &it[..]), None);
        let span = cut.map_or(frame.volume(&depth), |it| it.span);
        let (tiles, cells) = (
            self.tiles(frame),
            Dims::from_iter(binding.nest.bodies[0].loads()),
        );
        let mut source = MatrixSource {
            span: binding.word(span as u64),
            nest: &binding.nest,
            half: frame.dtype(self.factors[0].tensor),
            factors: [0, 1].map(|side| Factor {
                cell: cells[side],
                is_deep: depth.contains(&self.packed[side]),
                tiles: tiles[side],
            }),
            stages: 3,
            epilogue: &epilogue.nest,
            product: epilogue.cell_of(laid.tensor).expect("the store reads it"),
        };
        source.stages -= usize::from(source.needs().shared_bytes > gpu.shared_bytes);
        let grid = Grid {
            blocks: self.blocks(frame),
            pieces: frame.volume(piece.as_slice()),
            threads: MatrixSource::THREADS,
        };
        // SAFETY: the words are these nests'. The factors stay inside their tensors, in whole chunks and with offsets
        // that fit an `i32`, and the binding keeps the epilogue inside tensors that the frame holds.
        unsafe {
            binding
                .words
                .launch_steps(gpu, frame, &source, grid, span / 64)
        }
        .map(|()| true)
    }
}

/// Whether the factor, and a copy of it with a border, have offsets that the kernel can count.
fn is_modest(frame: &Frame, factor: &Access) -> bool {
    let mut bordered = 1i128;
    let mut reach = 0i128;
    for (axis, subscript) in factor.subscripts.iter().enumerate() {
        let (low, high) = match subscript {
            _ if frame.fits(subscript, frame.shape(factor.tensor)[axis]) => {
                (0, frame.shape(factor.tensor)[axis] as i128 - 1)
            }
            _ => frame.span(subscript),
        };
        let len = high
            .saturating_sub(low)
            .saturating_add(1)
            .max(low.saturating_abs());
        bordered = bordered.saturating_mul(len);
        reach = reach.saturating_add(
            len.saturating_mul(frame.strides(factor.tensor)[axis].unsigned_abs() as i128),
        );
    }
    let elements: usize = frame.shape(factor.tensor).iter().product();
    bordered.max(reach / 2) < MOST_ELEMENTS as i128 && bordered <= 16 * elements as i128
}

fn is_packed(frame: &Frame, factor: &Access, index: IndexId) -> bool {
    let indices = factor.ordered_indices();
    frame.strided(factor, &indices).is_some_and(|strided| {
        let mut strides = indices.iter().zip(&strided.strides);
        matches!(strided.origin, Origin::Tensor(address) if frame.alignment_of(address) >= 16)
            && strides.all(|(&it, &stride)| {
                if it == index {
                    stride == 1
                } else {
                    stride % 8 == 0
                }
            })
    })
}

/// Whether the index covers an axis, alone or in a group, and is in no other subscript.
fn stands_apart(factor: &Access, index: IndexId) -> bool {
    let uses = |subscript: &&Subscript| {
        let mut indices = BTreeSet::new();
        subscript.collect_indices(&mut indices);
        indices.contains(&index)
    };
    matches!(factor.subscripts.iter().filter(uses).collect::<Vec<_>>()[..], [only] if only.members().contains(&index))
}

/// The factor in a copy of its tensor that has the index last, and zeros wherever the factor leaves the tensor.
fn packed_copy(
    gpu: &'static Gpu,
    frame: &mut Frame,
    factor: &Access,
    index: IndexId,
) -> Result<Access> {
    // Each axis of the copy, with the factor's subscript on it.
    let (mut read, mut axes) = (factor.clone(), Vec::new());
    for (axis, subscript) in factor.subscripts.iter().enumerate() {
        let Subscript::Sum(terms) = subscript else {
            let members = subscript.members().iter();
            let own = members.map(|&it| (frame.add_index(frame.size(it)), Subscript::Whole(it)));
            let own: Vec<_> = own.collect();
            read.subscripts[axis] = Subscript::Group(own.iter().map(|it| it.0).collect(), None);
            axes.extend(own);
            continue;
        };
        let (low, high) = match frame.shape(factor.tensor)[axis] {
            size if frame.fits(subscript, size) => (0, size as i128 - 1),
            _ => frame.span(subscript),
        };
        let own = frame.add_index((high - low + 1) as usize);
        read.subscripts[axis] = Subscript::shifted(own, low as i64);
        let back = Term {
            factor: Int::Literal(-low as i64),
            atom: Atom::One,
        };
        axes.push((own, Subscript::Sum([&terms[..], &[back]].concat())));
    }
    axes.sort_by_key(|it| it.1 == Subscript::Whole(index));
    let (indices, subscripts): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
    let copy = frame.add_tensor(frame.dtype(factor.tensor), &indices);
    sweep::bind_alone(gpu, frame, &improvised(frame, &[&read], &copy, Fold::Sum))?;
    Ok(Access { subscripts, ..copy })
}
