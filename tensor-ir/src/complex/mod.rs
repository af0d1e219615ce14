//! Turns a program on complex numbers into one on their real and imaginary parts.
//!
//! Planners and back ends therefore see only real types, and a complex product is four real ones. Differentiating the
//! real program gives `∂L/∂re + i ∂L/∂im`, which is PyTorch's convention.

mod functions;
mod pair;
mod reduce;

use crate::*;
use pair::Pair;
use std::collections::BTreeMap;

/// A value that is used twice is written out twice if it has no more nodes than this. The planner computes it once.
const MOST_COPIED: usize = 64;

/// Whether a program needs [`lower`].
pub fn is_used(typed: &Typed) -> bool {
    let mut found = typed
        .dtypes
        .iter()
        .chain(&typed.numbers)
        .any(|dtype| dtype.is_complex());
    for statement in &typed.program.statements {
        statement.value.walk(&mut |expr| {
            found |= matches!(expr, Expr::Call(Op::Complex, _))
                || matches!(expr, Expr::Cast(Type::Fixed(to), _) if to.is_complex());
        });
    }
    found
}

/// The real program.
///
/// - A complex input becomes its real part. The imaginary parts follow the other inputs.
/// - A complex place gains a last axis with the two parts.
/// - Each complex result becomes a further place of that form, which is overwritten.
/// - A complex number becomes its real part. The imaginary parts follow the other numbers, and then comes the range of
///   each of the original's indices.
pub fn lower(original: &Typed) -> Result<Typed, String> {
    let mut splitter = Splitter::new(original);
    for statement in &original.program.statements {
        splitter.statement(statement);
    }
    let (complex, real) = original
        .program
        .results
        .iter()
        .partition::<Vec<_>, _>(|&&result| original.dtypes[result].is_complex());
    complex
        .into_iter()
        .for_each(|result| splitter.interleave(result));
    let mut typed = splitter.typed;
    typed.program.results = real;
    recurrence::arrange(&mut typed.program);
    let nested = "`prod` and `cumprod` of complex numbers cannot be part of a recurrence";
    recurrence::cycles(&typed.program).map_err(|_| nested)?;
    Ok(typed)
}

struct Splitter<'a> {
    original: &'a Typed,
    typed: Typed,
    /// The imaginary part of each complex tensor that is not a place.
    imaginary_tensors: BTreeMap<TensorId, TensorId>,
    imaginary_numbers: BTreeMap<usize, usize>,
    /// The tensor that the current statement writes.
    target: TensorId,
    scope: Vec<IndexId>,
    /// The conditions of the branches that the current expression is in.
    guards: Vec<Expr>,
}

impl<'a> Splitter<'a> {
    fn new(original: &'a Typed) -> Self {
        let mut typed = original.clone();
        typed.program.statements.clear();
        let mut imaginary_tensors = BTreeMap::new();
        for (tensor, declared) in original.program.tensors.iter().enumerate() {
            let dtype = original.dtypes[tensor];
            typed.dtypes[tensor] = dtype.real();
            if dtype.is_complex() && declared.role != Role::Place {
                imaginary_tensors.insert(
                    tensor,
                    typed.add_tensor(&declared.name, declared.role, dtype.real()),
                );
            }
        }
        let mut imaginary_numbers = BTreeMap::new();
        for (slot, dtype) in original
            .numbers
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_complex())
        {
            typed.numbers[slot] = dtype.real();
            imaginary_numbers.insert(slot, typed.numbers.len());
            typed.numbers.push(dtype.real());
        }
        // An index may take its range from a tensor that its new statement does not read.
        for index in &mut typed.program.indices {
            if index.range == Range::Axis {
                index.range = Range::Given(Int::Number(typed.numbers.len()));
            }
            typed.numbers.push(DType::I64);
        }
        typed.program.numbers = typed.numbers.len();
        Self {
            original,
            typed,
            imaginary_tensors,
            imaginary_numbers,
            target: 0,
            scope: vec![],
            guards: vec![],
        }
    }

    fn is_complex(&self, expr: &Expr) -> bool {
        self.original.dtype(expr).is_complex()
    }

    fn push(&mut self, target: Access, mode: Mode, value: Expr) {
        self.typed.program.statements.push(Statement {
            target,
            mode,
            value,
        });
    }

    /// The accesses to both parts of a complex tensor.
    fn parts(&self, access: &Access) -> [Access; 2] {
        match self.imaginary_tensors.get(&access.tensor) {
            Some(&tensor) => [
                access.clone(),
                Access {
                    tensor,
                    ..access.clone()
                },
            ],
            None => [0, 1].map(|part| {
                let mut access = access.clone();
                access
                    .subscripts
                    .push(Subscript::constant(Int::Literal(part)));
                access
            }),
        }
    }

    fn statement(
        &mut self,
        Statement {
            target,
            mode,
            value,
        }: &Statement,
    ) {
        self.target = target.tensor;
        self.scope = target.ordered_indices();
        if !self.original.dtypes[target.tensor].is_complex() {
            let value = self.real(value);
            return self.push(target.clone(), *mode, value);
        }
        let (mode, value) = match *mode {
            Mode::Update(op @ (Op::Mul | Op::Div)) => (
                Mode::Assign,
                op.of([Expr::Read(target.clone()), value.clone()]),
            ),
            mode => (mode, value.clone()),
        };
        let mut reads_target = false;
        value.for_each_access(&mut |access| reads_target |= access.tensor == target.tensor);
        let mut parts = self.pair(&value).both();
        // The second part must not see what the first has written.
        if reads_target && mode != Mode::Define {
            parts = parts.map(|part| self.stored(part));
        }
        for (target, value) in self.parts(target).into_iter().zip(parts) {
            self.push(target, mode, value);
        }
    }

    /// Copies both parts of a result into a new place.
    fn interleave(&mut self, result: TensorId) {
        let mut statements = self.original.program.statements.iter();
        let definition =
            statements.find(|it| it.target.tensor == result && it.mode == Mode::Define);
        let whole = &definition.expect("a result is defined").target;
        let name = &self.original.program.tensors[result].name;
        let tensor = self
            .typed
            .add_tensor(name, Role::Place, self.typed.dtypes[result]);
        let targets = self.parts(&Access {
            tensor,
            ..whole.clone()
        });
        for (target, source) in targets.into_iter().zip(self.parts(whole)) {
            self.push(target, Mode::Assign, Expr::Read(source));
        }
    }

    /// The value where it is evaluated at all, and zero elsewhere.
    fn guarded(&self, value: Expr) -> Expr {
        let zero = Expr::constant(0.0, self.typed.dtype(&value));
        self.guards.iter().rev().fold(value, |value, guard| {
            Op::Select.of([guard.clone(), value, zero.clone()])
        })
    }

    /// A new tensor, with an axis for each index in scope that `is_axis` holds for.
    fn temporary(&mut self, dtype: DType, is_axis: impl Fn(&IndexId) -> bool) -> Access {
        let name = &self.original.program.tensors[self.target].name;
        Access::whole(
            self.typed.add_tensor(name, Role::Defined, dtype),
            self.scope.iter().copied().filter(is_axis),
        )
    }

    /// Computes a real value in a statement of its own.
    fn stored(&mut self, value: Expr) -> Expr {
        let value = self.guarded(value);
        let free = value.free_indices();
        let target = self.temporary(self.typed.dtype(&value), |index| free.contains(index));
        self.push(target.clone(), Mode::Define, value);
        Expr::Read(target)
    }

    /// A real value in a form that is cheap to repeat.
    fn shared(&mut self, value: Expr) -> Expr {
        let mut size = 0;
        value.walk(&mut |part| {
            size += if matches!(part, Expr::Reduce(..) | Expr::Along(..)) {
                MOST_COPIED
            } else {
                1
            }
        });
        if size > MOST_COPIED {
            self.stored(value)
        } else {
            value
        }
    }

    fn shared_pair(&mut self, pair: Pair) -> Pair {
        pair.map(|part| self.shared(part))
    }

    /// Lowers what counts only where `condition` is `expected`.
    fn branch<T>(
        &mut self,
        condition: &Expr,
        expected: bool,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.guards.push(if expected {
            condition.clone()
        } else {
            Op::Not.of([condition.clone()])
        });
        let value = lower(self);
        self.guards.pop();
        value
    }

    /// Lowers the fill of a padded read. Only outside the tensor do two different fills give different values.
    fn fill<T>(&mut self, access: &Access, lower: impl FnOnce(&mut Self) -> T) -> T {
        let dtype = self.typed.dtypes[access.tensor];
        let padded = |fill| Expr::Pad(access.clone(), Expr::constant(fill, dtype).into());
        self.branch(&Op::Lt.of([padded(0.0), padded(1.0)]), true, lower)
    }

    fn within<T>(&mut self, bound: &[IndexId], lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.len();
        self.scope.extend(bound);
        let value = lower(self);
        self.scope.truncate(outer);
        value
    }

    /// Lowers an expression whose own value is not complex.
    fn real(&mut self, expr: &Expr) -> Expr {
        match expr {
            Expr::Cast(Type::Fixed(DType::Bool), inner) if self.is_complex(inner) => {
                Op::Or.of(self.pair(inner).both().map(|part| part.cast(DType::Bool)))
            }
            Expr::Cast(to, inner) if self.is_complex(inner) => {
                let [re, _] = self.pair(inner).both();
                Expr::Cast(*to, re.into())
            }
            Expr::Call(op, arguments) if self.is_complex(&arguments[0]) => {
                self.real_function(*op, arguments)
            }
            Expr::Call(op @ (Op::Select | Op::And | Op::Or), arguments) => {
                let mut lowered = vec![self.real(&arguments[0])];
                for (position, argument) in arguments.iter().enumerate().skip(1) {
                    let value = self.branch(&lowered[0], position == 1 && *op != Op::Or, |this| {
                        this.real(argument)
                    });
                    lowered.push(value);
                }
                Expr::Call(*op, lowered)
            }
            Expr::Pad(access, fill) => Expr::Pad(
                access.clone(),
                self.fill(access, |this| this.real(fill)).into(),
            ),
            Expr::Reduce(reducer, bound, body) => Expr::Reduce(
                *reducer,
                bound.clone(),
                self.within(bound, |this| this.real(body)).into(),
            ),
            _ => {
                let mut lowered = expr.clone();
                lowered
                    .children_mut()
                    .iter_mut()
                    .for_each(|child| *child = self.real(child));
                lowered
            }
        }
    }

    /// Lowers a complex expression.
    fn pair(&mut self, expr: &Expr) -> Pair {
        let dtype = self.original.dtype(expr).real();
        let whole = |parts: [Expr; 2]| Pair::new(dtype, parts);
        match expr {
            Expr::Literal(value) => whole([value.to_f64(), value.imaginary()].map(Expr::float)),
            Expr::Number(slot) => whole([*slot, self.imaginary_numbers[slot]].map(Expr::Number)),
            Expr::Read(access) => whole(self.parts(access).map(Expr::Read)),
            Expr::Pad(access, fill) => {
                let [re, im] = self.parts(access);
                let [fill_re, fill_im] = self.fill(&re, |this| this.pair(fill)).both();
                whole([Expr::Pad(re, fill_re.into()), Expr::Pad(im, fill_im.into())])
            }
            Expr::Cast(_, inner) if self.is_complex(inner) => self.pair(inner).cast(dtype),
            Expr::Cast(_, inner) => Pair::of_real(dtype, self.real(inner).cast(dtype)),
            Expr::Call(Op::Complex, parts) => whole([0, 1].map(|part| self.real(&parts[part]))),
            Expr::Call(Op::Select, arguments) => {
                let condition = self.real(&arguments[0]);
                let yes = self.branch(&condition, true, |this| this.pair(&arguments[1]));
                let no = self.branch(&condition, false, |this| this.pair(&arguments[2]));
                Pair::select(&condition, yes, no)
            }
            Expr::Call(op, arguments) => self.function(*op, arguments),
            Expr::Reduce(reducer, bound, body) => self.reduce(*reducer, bound, body),
            Expr::Along(along, indices, body) => self.along(*along, indices, body),
            Expr::Index(_) | Expr::Keep(..) | Expr::Primitive(..) => {
                unreachable!("such a value is never complex")
            }
        }
    }
}
