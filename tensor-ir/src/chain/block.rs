//! The programs that run a chain, and its gradient, on one block.

use super::{Chain, Class};
use crate::{
    gradient::{Derivative, Wiring, differentiate},
    rewrite::Rewrite,
    *,
};

/// A chain that is a whole program, cut to one block of its slots and its depth.
///
/// Its numbers are the program's, then the whole range of each index, and then the start and the length of the
/// block along each slot and along the depth. It runs no checks.
pub struct Blocked {
    /// Defines the block of the result, with one axis for each of `axes`.
    typed: Typed,
    pub axes: Vec<IndexId>,
}

/// The gradient of one block, added to those of the operands.
pub struct Backward {
    /// Computes again what `backward` needs.
    pub forward: Typed,
    /// Takes what was kept and the gradient of the result's block. Its places are the gradients in
    /// [`Wiring::gradients`].
    pub backward: Typed,
    pub wiring: Wiring,
}

struct BlockShift<'a> {
    cut: Vec<&'a Class>,
    inner: Vec<TensorId>,
    /// The slots of the first whole range and of the first start.
    ranges: usize,
    starts: usize,
}

impl BlockShift<'_> {
    fn start(&self, index: IndexId) -> Option<usize> {
        self.cut
            .iter()
            .position(|class| class.contains(&index))
            .map(|class| self.starts + 2 * class)
    }
}

impl Rewrite for BlockShift<'_> {
    fn access(&mut self, access: &Access) -> Access {
        if self.inner.contains(&access.tensor) {
            return access.clone();
        }
        Access {
            tensor: access.tensor,
            subscripts: access
                .subscripts
                .iter()
                .map(|it| self.subscript(it))
                .collect(),
        }
    }

    fn index(&self, index: IndexId) -> IndexId {
        index
    }

    fn int(&self, int: &Int) -> Int {
        int.clone()
    }

    fn leaf(&self, leaf: &Expr) -> Expr {
        let start = if let Expr::Index(index) = leaf {
            self.start(*index)
        } else {
            None
        };
        start.map_or(leaf.clone(), |start| leaf.clone() + Expr::Number(start))
    }

    fn subscript(&mut self, subscript: &Subscript) -> Subscript {
        if subscript.terms().is_empty()
            && subscript
                .members()
                .iter()
                .all(|&index| self.start(index).is_none())
        {
            return subscript.clone();
        }
        let mut terms = Vec::new();
        for term in subscript.as_terms(&|index| Int::Number(self.ranges + index)) {
            if let Atom::Index(index) = term.atom {
                let offset = |start| Int::Product(vec![term.factor.clone(), Int::Number(start)]);
                terms.extend(self.start(index).map(|start| Term {
                    factor: offset(start),
                    atom: Atom::One,
                }));
            }
            terms.push(self.term(&term));
        }
        Subscript::Sum(terms)
    }
}

impl Blocked {
    pub fn new(whole: &Typed, chain: &Chain) -> Self {
        let (mut typed, ranges) = (
            Typed {
                is_checked: false,
                ..whole.clone()
            },
            whole.program.numbers,
        );
        let program = &mut typed.program;
        let last = program
            .statements
            .last_mut()
            .expect("a chain has statements");
        let axes: Vec<_> = last
            .target
            .subscripts
            .iter()
            .flat_map(Subscript::members)
            .copied()
            .collect();
        last.target = Access::whole(last.target.tensor, axes.iter().copied());
        let mut shift = BlockShift {
            cut: chain.slots.iter().chain([&chain.depth]).collect(),
            inner: program
                .statements
                .iter()
                .map(|statement| statement.target.tensor)
                .collect(),
            ranges,
            starts: ranges + program.indices.len(),
        };
        for (number, index) in program.indices.iter_mut().enumerate() {
            index.range = Range::Given(Int::Number(
                shift
                    .start(number)
                    .map_or(ranges + number, |start| start + 1),
            ));
        }
        program
            .statements
            .iter_mut()
            .for_each(|statement| *statement = shift.statement(statement));
        program.numbers = shift.starts + 2 * shift.cut.len();
        typed.numbers.resize(program.numbers, DType::I64);
        Self { typed, axes }
    }

    /// The program that writes the block of the result, which is its one place.
    pub fn forward(&self) -> Typed {
        let mut typed = self.typed.clone();
        let result = typed.program.results.remove(0);
        typed.program.tensors[result].role = Role::Place;
        typed
            .program
            .statements
            .last_mut()
            .expect("a chain has statements")
            .mode = Mode::Assign;
        typed
    }

    pub fn backward(&self, tracked: &[bool]) -> Backward {
        let Derivative {
            mut forward,
            mut backward,
            mut wiring,
            ..
        } = differentiate(&self.typed, tracked);
        // The result is needed again only if it is kept. Otherwise any other result holds its position, and the
        // planner leaves out what only the result needed. The statements stay: they give sizes and kept values.
        let results = &mut forward.program.results;
        if results.len() > 1
            && !wiring
                .kept
                .iter()
                .any(|kept| matches!(kept, gradient::Kept::Result(0)))
        {
            results[0] = results[1];
        }
        let mut gradients: Vec<_> = std::mem::take(&mut backward.program.results)
            .into_iter()
            .zip(wiring.gradients)
            .collect();
        gradients.sort_unstable();
        for &(gradient, _) in &gradients {
            backward.program.tensors[gradient].role = Role::Place;
            let zero = Expr::constant(0.0, backward.dtypes[gradient]);
            backward.program.statements.retain_mut(|statement| {
                let starts = statement.target.tensor == gradient && statement.mode == Mode::Define;
                statement.mode = if starts {
                    Mode::Update(Op::Add)
                } else {
                    statement.mode
                };
                !(starts && statement.value == zero)
            });
        }
        wiring.gradients = gradients.into_iter().map(|(_, operand)| operand).collect();
        Backward {
            forward,
            backward,
            wiring,
        }
    }
}

/// Whether different positions of a slot always meet different elements of an operand.
fn separates(program: &Program, slot: &Class, operand: TensorId) -> bool {
    let mut found = Vec::new();
    for statement in &program.statements {
        statement.value.for_each_access(&mut |access| {
            let bare =
                |subscript: &Subscript| matches!(subscript, Subscript::Whole(index) if slot.contains(index));
            found.extend((access.tensor == operand).then(|| access.subscripts.iter().position(bare)));
        });
    }
    found.iter().all(|axis| axis.is_some() && *axis == found[0])
}

impl Chain {
    /// For each slot, whether blocks that differ along it add to different elements of every gradient.
    pub fn independent(&self, program: &Program, tracked: &[bool]) -> Vec<bool> {
        let operands = || {
            program
                .operands()
                .zip(tracked)
                .filter(|(_, is_tracked)| **is_tracked)
        };
        self.slots
            .iter()
            .map(|slot| operands().all(|(operand, _)| separates(program, slot, operand)))
            .collect()
    }
}
