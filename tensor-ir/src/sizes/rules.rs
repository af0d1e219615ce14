//! What to compute and compare for each call.

use super::{Dims, Sizes, foresee::foresee};
use crate::*;
use smallvec::SmallVec;

/// The tensor that gave an index its range, if that was not declared.
pub(super) type RangeSource = Option<TensorId>;

#[derive(Clone, Debug)]
pub(super) enum Rule {
    Declare(IndexId, Int),
    Adopt {
        index: IndexId,
        tensor: TensorId,
        axis: usize,
    },

    Match {
        index: IndexId,
        tensor: TensorId,
        axis: usize,
        source: RangeSource,
    },
    Cover {
        members: Vec<IndexId>,
        size: Int,
        tensor: TensorId,
    },
    Shape(TensorId, Vec<Int>),
    Divisor(Int, TensorId),
    Step(Int, TensorId),
    /// The terms of a position add up to less than `most`.
    Reach {
        position: Subscript,
        most: u128,
        tensor: TensorId,
    },
    Limit(Limit),
}

/// What is divided must be exact. `i64::MAX` is left out, because it also stands for any larger number.
const MOST_DIVIDED: u128 = i64::MAX as u128;
/// A smaller position may wrap, but only to a negative one or one beyond every axis.
const MOST_POSITION: u128 = 3 << 62;
/// Literal factors up to this cannot overflow in a loop that ever ends.
pub(crate) const HARMLESS_FACTOR: u64 = 1 << 16;

/// What to compute and compare for each call of an elaborated program.
#[derive(Clone, Debug, Default)]
pub struct SizeRules(Vec<Rule>);

impl SizeRules {
    pub fn new(program: &Program) -> Self {
        let mut rules = Self::default();
        let mut sources = vec![None; program.indices.len()];
        for (id, index) in program.indices.iter().enumerate() {
            if let Range::Given(size) = &index.range {
                rules.0.push(Rule::Declare(id, size.clone()));
                sources[id] = Some(None);
            }
        }
        if recurrence::is_entangled(program) {
            rules.0.extend(foresee(program, &mut sources));
            let definitions = program
                .statements
                .iter()
                .filter(|it| it.mode == Mode::Define);
            definitions.for_each(|it| rules.shape(&it.target));
        }
        program
            .statements
            .iter()
            .for_each(|statement| rules.statement(statement, &mut sources));
        rules
            .0
            .extend(program.limits.iter().cloned().map(Rule::Limit));
        rules
    }

    fn statement(&mut self, statement: &Statement, sources: &mut [Option<RangeSource>]) {
        let Statement { target, mode, .. } = statement;
        let mut axes = Vec::new();
        statement.for_each_access(&mut |access| {
            if *mode != Mode::Define || !std::ptr::eq(access, target) {
                axes.extend(
                    access
                        .subscripts
                        .iter()
                        .enumerate()
                        .map(|(axis, s)| (access.tensor, axis, s)),
                );
            }
        });
        for &(tensor, axis, subscript) in &axes {
            if let &Subscript::Whole(index) = subscript {
                self.0.push(match sources[index] {
                    Some(source) => Rule::Match {
                        index,
                        tensor,
                        axis,
                        source,
                    },
                    None => Rule::Adopt {
                        index,
                        tensor,
                        axis,
                    },
                });
                sources[index].get_or_insert(Some(tensor));
            }
        }
        let mut is_guarded = false;
        statement.value.walk(&mut |expr| {
            is_guarded |= matches!(
                expr,
                Expr::Pad(..) | Expr::Call(Op::Select | Op::And | Op::Or, _)
            );
        });
        for &(tensor, axis, subscript) in &axes {
            if let Subscript::Group(members, _) = subscript {
                self.0.push(Rule::Cover {
                    members: members.clone(),
                    size: Int::Axis(tensor, axis),
                    tensor,
                });
            }
            if is_guarded || !has_exact_span(subscript) {
                self.arithmetic(subscript, MOST_POSITION, tensor);
            }
        }
        let tensor = target.tensor;
        for subscript in &target.subscripts {
            if let Subscript::Group(members, Some(size)) = subscript {
                self.0.push(Rule::Cover {
                    members: members.clone(),
                    size: size.clone(),
                    tensor,
                });
            }
            let steps = subscript.terms().iter().filter(|term| {
                !mode.accumulates()
                    && matches!(term.atom, Atom::Index(_))
                    && !matches!(term.factor, Int::Literal(_))
            });
            self.0
                .extend(steps.map(|term| Rule::Step(term.factor.clone(), tensor)));
        }
        statement.value.walk(&mut |expr| {
            if let Expr::Keep(kept, _) = expr {
                self.shape(kept);
            }
        });
        if *mode == Mode::Define {
            self.shape(target);
        }
    }

    fn arithmetic(&mut self, position: &Subscript, most: u128, tensor: TensorId) {
        for term in position.terms() {
            if let Atom::Quotient(inner, by) | Atom::Remainder(inner, by) = &term.atom {
                self.0.push(Rule::Divisor(by.clone(), tensor));
                self.arithmetic(inner, MOST_DIVIDED, tensor);
            }
        }
        let is_harmless = |term: &Term| {
            matches!(term.factor, Int::Literal(factor) if factor.unsigned_abs() <= HARMLESS_FACTOR)
                && !matches!(term.atom, Atom::Quotient(..) | Atom::Remainder(..))
        };
        if !position.terms().iter().all(is_harmless) {
            self.0.push(Rule::Reach {
                position: position.clone(),
                most,
                tensor,
            });
        }
    }

    /// Gives the tensor that `definition` defines its shape.
    pub(crate) fn shape(&mut self, definition: &Access) {
        let size = |subscript: &Subscript| match subscript {
            Subscript::Whole(index) => Int::Size(*index),
            Subscript::Group(members, _) => Int::count(members),
            Subscript::Sum(_) => unreachable!("a definition has no computed subscripts"),
        };
        self.0.push(Rule::Shape(
            definition.tensor,
            definition.subscripts.iter().map(size).collect(),
        ));
    }

    /// The caller's numbers that the rules look at.
    pub fn numbers(&self) -> Vec<usize> {
        let mut slots = std::collections::BTreeSet::new();
        for rule in &self.0 {
            if let Rule::Declare(_, int)
            | Rule::Cover { size: int, .. }
            | Rule::Divisor(int, _)
            | Rule::Step(int, _) = rule
            {
                int.for_each_number(&mut |slot| _ = slots.insert(slot));
            }
            if let Rule::Limit(limit) = rule {
                limit.value.walk(&mut |expr| {
                    slots.extend(if let Expr::Number(slot) = *expr {
                        Some(slot)
                    } else {
                        None
                    })
                });
            }
        }
        slots.into_iter().collect()
    }

    pub(crate) fn declare(&mut self, index: IndexId, range: Int) {
        self.0.push(Rule::Declare(index, range));
    }

    pub(crate) fn adopt(&mut self, index: IndexId, tensor: TensorId, axis: usize) {
        self.0.push(Rule::Adopt {
            index,
            tensor,
            axis,
        });
    }

    /// Takes the operands' shapes, which have the ranks that the program was elaborated for.
    pub fn resolve<'a, 'b>(
        &self,
        program: &Program,
        operands: impl Iterator<Item = &'b [usize]>,
        numbers: &'a [Scalar],
    ) -> Result<Sizes<'a>, String> {
        let mut sizes = Sizes {
            indices: SmallVec::from_elem(1, program.indices.len()),
            shapes: program.tensors.iter().map(|_| Dims::new()).collect(),
            numbers,
        };
        for (tensor, shape) in program.operands().zip(operands) {
            sizes.shapes[tensor].extend_from_slice(shape);
        }
        for rule in &self.0 {
            if !rule.apply(&mut sizes) {
                return Err(rule.complaint(program, &sizes));
            }
        }
        Ok(sizes)
    }
}

/// Whether [`Sizes::span`] alone tells if a position is in range. Two saturated offsets could cancel.
fn has_exact_span(position: &Subscript) -> bool {
    let is_offset =
        |term: &&Term| term.atom == Atom::One && !matches!(term.factor, Int::Literal(_));
    position.is_affine() && position.terms().iter().filter(is_offset).count() < 2
}

impl Rule {
    fn apply(&self, sizes: &mut Sizes) -> bool {
        match self {
            Self::Declare(index, size) => match usize::try_from(sizes.int(size)) {
                Ok(size) => sizes.indices[*index] = size,
                Err(_) => return false,
            },
            Self::Adopt {
                index,
                tensor,
                axis,
            } => sizes.indices[*index] = sizes.shapes[*tensor][*axis],
            Self::Match {
                index,
                tensor,
                axis,
                ..
            } => {
                return sizes.indices[*index] == sizes.shapes[*tensor][*axis];
            }
            Self::Cover { members, size, .. } => {
                let count = members
                    .iter()
                    .try_fold(1usize, |all, &index| all.checked_mul(sizes.indices[index]));
                return count.is_some() && count == usize::try_from(sizes.int(size)).ok();
            }
            Self::Shape(tensor, dims) => {
                let size = |dim| usize::try_from(sizes.int(dim)).unwrap_or(usize::MAX);
                sizes.shapes[*tensor] = dims.iter().map(size).collect();
            }
            Self::Divisor(by, _) => return sizes.int(by) > 0,
            Self::Step(step, _) => return sizes.int(step) != 0,
            Self::Reach { position, most, .. } => return sizes.reach(position) < *most,
            Self::Limit(limit) => return limit.holds(sizes.numbers),
        }
        true
    }

    #[cold]
    fn complaint(&self, program: &Program, sizes: &Sizes) -> String {
        let tensor = |id: &TensorId| &program.tensors[*id].name;
        let index = |id: &IndexId| match program.indices[*id].name.strip_prefix("..") {
            Some(axis) => format!("axis {axis} of `..`"),
            None => format!("index `{}`", program.indices[*id].name),
        };
        match self {
            Self::Declare(id, size) => {
                format!(
                    "the range of {} is too large: {}",
                    index(id),
                    sizes.int(size) as u64
                )
            }
            Self::Match {
                index: id,
                tensor: other,
                axis,
                source,
            } => {
                let (first, second) = (sizes.indices[*id], sizes.shapes[*other][*axis]);
                match source {
                    Some(source) => {
                        format!(
                            "{} is {first} in `{}` but {second} in `{}`",
                            index(id),
                            tensor(source),
                            tensor(other)
                        )
                    }
                    None => {
                        format!(
                            "{} has the range {first} but is {second} in `{}`",
                            index(id),
                            tensor(other)
                        )
                    }
                }
            }
            Self::Cover {
                members,
                size,
                tensor: id,
            } => {
                let names: Vec<_> = members
                    .iter()
                    .map(|&id| program.indices[id].name.as_str())
                    .collect();
                let counts: Vec<_> = members
                    .iter()
                    .map(|&id| sizes.indices[id].to_string())
                    .collect();
                let (names, counts, size) = (names.join(", "), counts.join(" * "), sizes.int(size));
                format!(
                    "group `({names})` is {counts}, but its axis of `{}` is {size}",
                    tensor(id)
                )
            }
            Self::Divisor(by, id) => {
                format!(
                    "a subscript of `{}` divides by {}, which is not positive",
                    tensor(id),
                    sizes.int(by)
                )
            }
            Self::Step(_, id) => {
                format!(
                    "a step of 0 would write one element of `{}` repeatedly",
                    tensor(id)
                )
            }
            Self::Reach {
                position,
                tensor: id,
                ..
            } => {
                format!(
                    "a subscript of `{}` overflows `i64`: its terms reach {}",
                    tensor(id),
                    sizes.reach(position)
                )
            }
            Self::Limit(limit) => limit.complaint(sizes.numbers),
            Self::Adopt { .. } | Self::Shape(..) => unreachable!("these rules cannot fail"),
        }
    }
}
