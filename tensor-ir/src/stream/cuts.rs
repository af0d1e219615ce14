//! The axes along which the statements of a stream can be tiled.

use super::{Cut, Mask, Partition, Tiling, as_shift, contains, mask, plain_indices, reads, uncast};
use crate::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The indices that meet on the axes of a stream's own tensors, and so move together.
pub type Class = usize;

pub struct Classes {
    /// For each statement, the class of each of its indices.
    pub of: Vec<BTreeMap<IndexId, Class>>,
    /// One index of each class.
    pub examples: Vec<IndexId>,
}

pub struct Cuts {
    pub classes: Classes,
    /// The class of each of the tiling's cuts.
    pub cut: Vec<Class>,
    /// The sums that must be scaled down when a shift grows, each with the statement of that shift.
    pub rescaled: HashMap<TensorId, usize>,
    pub tiling: Tiling,
}

/// The statements of a stream, and what is known of them.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub typed: &'a Typed,
    pub statements: &'a [Statement],
    pub outputs: &'a BTreeSet<TensorId>,
    pub classes: &'a Classes,
}

/// The reduction at the top of a statement, with that of a shift.
pub fn reduction<'a>(typed: &Typed, statement: &'a Statement) -> Option<(Reducer, &'a [IndexId])> {
    match &statement.value {
        Expr::Reduce(reducer, bound, _) => Some((*reducer, bound)),
        value => as_shift(typed, value).map(|(_, along)| (Reducer::Max, along)),
    }
}

impl Classes {
    /// Also returns the classes that cannot be cut at all.
    fn new(statements: &[Statement]) -> (Self, BTreeSet<Class>) {
        let mut nodes = Vec::new();
        let mut of: Vec<BTreeMap<IndexId, Class>> = Vec::new();
        for statement in statements {
            let number = |index| {
                nodes.push(index);
                (index, nodes.len() - 1)
            };
            of.push(statement.indices().into_iter().map(number).collect());
        }
        let mut partition = Partition::new(nodes.len());
        let mut axes = HashMap::new();
        let mut fixed = Vec::new();
        for (statement, of) in statements.iter().zip(&of) {
            let nodes_in = |subscript: &Subscript| {
                let mut indices = BTreeSet::new();
                subscript.collect_indices(&mut indices);
                Vec::from_iter(indices.iter().map(|it| of[it]))
            };
            let own = (statement.mode == Mode::Define).then_some(&statement.target);
            for (access, is_definition) in
                (reads(statement).into_iter().map(|it| (it, false))).chain(own.map(|it| (it, true)))
            {
                for (axis, subscript) in access.subscripts.iter().enumerate() {
                    let (key, ours) = ((access.tensor, axis), nodes_in(subscript));
                    let is_bare = matches!(subscript, Subscript::Whole(_));
                    if is_definition {
                        axes.insert(key, (ours.clone(), is_bare));
                    }
                    match axes.get(&key) {
                        Some((theirs, true)) if is_bare => partition.join(ours[0], theirs[0]),
                        Some((theirs, _)) => fixed.extend(ours.iter().chain(theirs)),
                        None => {}
                    }
                }
            }
            statement.value.walk(&mut |expr| {
                if let Expr::Along(_, along, _) = expr {
                    fixed.extend(along.iter().map(|it| of[it]));
                }
            });
        }
        let mut fixed: BTreeSet<_> = fixed.into_iter().map(|it| partition.find(it)).collect();
        for of in &mut of {
            let mut seen = BTreeSet::new();
            for class in of.values_mut() {
                *class = partition.find(*class);
                fixed.extend((!seen.insert(*class)).then_some(*class));
            }
        }
        let examples = nodes;
        (Self { of, examples }, fixed)
    }

    /// A statement's index of a class.
    pub fn index(&self, statement: usize, class: Class) -> Option<IndexId> {
        let mut all = self.of[statement].iter();
        all.find(|it| *it.1 == class).map(|it| *it.0)
    }

    pub fn named(
        &self,
        statement: usize,
        indices: impl IntoIterator<Item = IndexId>,
    ) -> Vec<Class> {
        let indices = indices.into_iter();
        indices.map(|it| self.of[statement][&it]).collect()
    }
}

impl Members<'_> {
    /// The classes that a statement reduces over.
    pub fn reduced(&self, at: usize) -> Vec<Class> {
        let statement = &self.statements[at];
        let bound = match reduction(self.typed, statement) {
            Some((_, bound)) => bound.to_vec(),
            None if statement.mode == Mode::Define => vec![],
            // Different points of a scatter surely differ only along an index that has an axis to itself.
            None => {
                let subscripts = &statement.target.subscripts;
                let may_collide = |it: &IndexId| !subscripts.contains(&Subscript::Whole(*it));
                statement
                    .indices()
                    .into_iter()
                    .filter(may_collide)
                    .collect()
            }
        };
        self.classes.named(at, bound)
    }

    pub fn is_read_inside(&self, tensor: TensorId) -> bool {
        (self.statements.iter().flat_map(reads)).any(|it| it.tensor == tensor)
    }

    /// The sums that depend on the shift of a statement, if scaling them is all that a change of it takes.
    fn scaled_by(&self, shift: usize) -> Option<Vec<TensorId>> {
        let tensor = self.statements[shift].target.tensor;
        let along = self.reduced(shift);
        let rows = (self.classes).named(shift, self.statements[shift].target.ordered_indices());
        let (mut scaled, mut sums) = (BTreeSet::new(), Vec::new());
        for (at, statement) in self.statements.iter().enumerate().skip(shift + 1) {
            let Statement { target, value, .. } = statement;
            let reads = reads(statement);
            let terms = match value {
                Expr::Reduce(Reducer::Sum | Reducer::Mean, _, terms) => terms,
                _ => value,
            };
            if reads.iter().any(|it| it.tensor == tensor) {
                self.is_weight(value, tensor).then_some(())?;
            } else if reads.iter().any(|it| scaled.contains(&it.tensor)) {
                self.is_linear(terms, &scaled).then_some(())?;
            } else {
                continue;
            }
            plain_indices(target).filter(|_| statement.mode == Mode::Define)?;
            let kept = self.classes.named(at, target.indices());
            rows.iter().all(|it| kept.contains(it)).then_some(())?;
            match along.iter().filter(|it| kept.contains(it)).count() {
                0 => sums.push(target.tensor),
                count if count == along.len() && !self.outputs.contains(&target.tensor) => {
                    scaled.insert(target.tensor);
                }
                _ => return None,
            }
        }
        Some(sums)
    }

    /// Whether the value is `exp(x - shift)` for an `x` that does not read the shift.
    fn is_weight(&self, value: &Expr, shift: TensorId) -> bool {
        matches!(value, Expr::Call(Op::Exp, exponent)
            if matches!(&exponent[0], Expr::Call(Op::Sub, both)
                if matches!(&both[..], [Expr::Read(x), Expr::Read(by)]
                    if x.tensor != shift && by.tensor == shift && x.is_affine())))
    }

    /// Whether the value is one of the `scaled` tensors times something that depends on none.
    fn is_linear(&self, value: &Expr, scaled: &BTreeSet<TensorId>) -> bool {
        let is_free = |expr: &Expr| {
            let is_scaled = |it: &Expr| matches!(it, Expr::Read(read) | Expr::Pad(read, _) if scaled.contains(&read.tensor));
            !contains(expr, is_scaled)
        };
        let is_linear = |expr| self.is_linear(expr, scaled);
        match uncast(self.typed, value) {
            Expr::Read(read) => scaled.contains(&read.tensor),
            Expr::Call(Op::Neg, inner) => is_linear(&inner[0]),
            Expr::Call(Op::Mul, both) if is_free(&both[0]) => is_linear(&both[1]),
            Expr::Call(Op::Mul | Op::Div, both) => is_free(&both[1]) && is_linear(&both[0]),
            Expr::Call(Op::Select, parts) => {
                is_free(&parts[0]) && parts[2].is_zero() && is_linear(&parts[1])
            }
            _ => false,
        }
    }
}

impl Cuts {
    /// `None` if no axis can be cut.
    pub fn find(
        typed: &Typed,
        wide: &BTreeSet<TensorId>,
        statements: &[Statement],
        outputs: &BTreeSet<TensorId>,
    ) -> Option<Self> {
        let (classes, mut fixed) = Classes::new(statements);
        let members = Members {
            typed,
            statements,
            outputs,
            classes: &classes,
        };
        let all = || statements.iter().enumerate();
        let (first, principal) = all().find(|(_, it)| wide.contains(&it.target.tensor))?;
        let widest = principal.target.ordered_indices();

        // A tile must have all of an axis along which something inside waits for a reduction.
        let (mut whole, mut serial) = (BTreeSet::new(), BTreeSet::new());
        let mut rescaled = HashMap::new();
        for (at, statement) in all() {
            let (tensor, reduced) = (statement.target.tensor, members.reduced(at));
            serial.extend(reduced.iter().copied());
            let is_read = members.is_read_inside(tensor);
            match reduction(typed, statement) {
                Some((Reducer::ArgMax | Reducer::ArgMin, bound)) if is_read || bound.len() > 1 => {
                    fixed.extend(reduced)
                }
                Some(_)
                    if as_shift(typed, &statement.value).is_some()
                        && let Some(sums) = members.scaled_by(at)
                        && sums.iter().all(|it| !rescaled.contains_key(it)) =>
                {
                    rescaled.extend(sums.into_iter().map(|sum| (sum, at)))
                }
                _ if is_read => whole.extend(reduced),
                _ => {}
            }
        }
        let mut candidates = classes.named(first, widest.iter().rev().copied());
        candidates.retain(|it| !fixed.contains(it));
        let is_everywhere = |&class: &Class| all().all(|it| classes.index(it.0, class).is_some());
        whole.extend(candidates.iter().filter(|it| !is_everywhere(it)));

        // Tiles are wide along the axes that share operands, and the first is the one that they go along.
        let operands = reads(principal)
            .into_iter()
            .map(|it| classes.named(first, it.indices()));
        let operands: Vec<_> = operands.filter(|it| !it.is_empty()).collect();
        let is_paired =
            |class: &Class| operands.is_empty() || operands.iter().any(|it| !it.contains(class));
        candidates.sort_by_key(|it| (!is_paired(it), !whole.contains(it), !serial.contains(it)));
        let masked =
            (candidates.iter()).find_map(|&class| Some((class, mask::find(members, class)?)));
        let (trimmed, mask): (Option<Class>, Option<Mask>) = masked.unzip();
        let mut cut: Vec<_> = trimmed.into_iter().collect();
        cut.extend(
            candidates
                .iter()
                .filter(|&it| !whole.contains(it) && Some(*it) != trimmed),
        );

        // A value that one statement takes point by point passes in registers, so only a mask is a reason to tile it.
        let is_stored = |it: &Statement| {
            let mut uses = Vec::new();
            for reader in statements {
                let own = reads(reader)
                    .into_iter()
                    .filter(|read| read.tensor == it.target.tensor);
                uses.extend(own.map(|read| (reader, read)));
            }
            let is_taken = |&(reader, read): &(&Statement, &Access)| {
                (reader, read) == uses[0]
                    && plain_indices(read).is_some()
                    && read.indices() == reader.indices()
            };
            let reduces = contains(&it.value, |it| {
                matches!(it, Expr::Reduce(..) | Expr::Along(..))
            });
            wide.contains(&it.target.tensor) && (reduces || !uses.iter().all(is_taken))
        };
        if !statements.iter().any(is_stored) {
            let mask = mask.as_ref()?;
            cut.retain(|it| mask.involves(*it) || !is_paired(it));
        }
        cut.iter().find(|it| !whole.contains(it))?;

        let uncut = |at: usize, indices: BTreeSet<IndexId>| {
            Vec::from_iter(
                indices
                    .into_iter()
                    .filter(|it| !cut.contains(&classes.of[at][it])),
            )
        };
        let describe = |class: &Class| Cut {
            index: classes.examples[*class],
            is_serial: serial.contains(class) && !whole.contains(class),
            is_whole: whole.contains(class),
            is_in_mask: mask.as_ref().is_some_and(|it| it.involves(*class)),
        };
        let stored = all().filter(|it| is_stored(it.1));
        let tiling = Tiling {
            cuts: cut.iter().map(describe).collect(),
            has_columns: mask.is_some() || cut.iter().filter(|it| is_paired(it)).count() > 1,
            stored: stored
                .map(|(at, it)| uncut(at, it.target.indices()))
                .collect(),
            computed: all().map(|(at, it)| uncut(at, it.indices())).collect(),
            widest,
            mask: mask.map(|mask| mask.along(&cut, &classes)),
        };
        Some(Self {
            classes,
            cut,
            rescaled,
            tiling,
        })
    }
}
