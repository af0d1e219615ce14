//! The meaning of a program, computed one element at a time in `f64`. It shares no lowering with the
//! engine, so tests use it as an oracle.

use crate::{sizes::*, *};

/// A row-major tensor.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DenseValues {
    pub sizes: Vec<usize>,
    pub values: Vec<Scalar>,
}

type Evaluation<T> = Result<T, String>;

/// Runs the program and returns the final value of every tensor in it.
pub fn evaluate(
    typed: &Typed,
    operands: &[DenseValues],
    numbers: &[Scalar],
) -> Evaluation<Vec<DenseValues>> {
    let program = &typed.program;
    if recurrence::reads_early(program) {
        return Err("the evaluator takes a recurrence only unrolled".into());
    }
    let sizes = SizeRules::new(program).resolve(
        program,
        operands.iter().map(|array| &array.sizes[..]),
        numbers,
    )?;
    let mut tensors = vec![DenseValues::default(); program.tensors.len()];
    for (tensor, array) in program.operands().zip(operands) {
        tensors[tensor] = array.clone();
    }
    let mut evaluator = Evaluator {
        typed,
        sizes,
        tensors,
        point: vec![0; program.indices.len()],
    };
    program
        .statements
        .iter()
        .try_for_each(|statement| evaluator.statement(statement))?;
    Ok(evaluator.tensors)
}

struct Evaluator<'a> {
    typed: &'a Typed,
    sizes: Sizes<'a>,
    tensors: Vec<DenseValues>,
    point: Vec<i64>,
}

impl Evaluator<'_> {
    fn statement(
        &mut self,
        Statement {
            target,
            mode,
            value,
        }: &Statement,
    ) -> Evaluation<()> {
        let dtype = self.typed.dtypes[target.tensor];
        if *mode == Mode::Define {
            let sizes = self.sizes.shapes[target.tensor].to_vec();
            self.tensors[target.tensor] = DenseValues {
                values: vec![Scalar::Int(0); sizes.iter().product()],
                sizes,
            };
        }
        let indices: Vec<_> = target.indices().into_iter().collect();
        let writes = self.each(&indices, &mut |this| {
            Ok((this.value(value)?, this.required(target)?))
        })?;
        for (value, element) in writes {
            let element = &mut self.tensors[target.tensor].values[element];
            *element = match mode {
                Mode::Update(op) => apply(*op, dtype, &[*element, value])?,
                _ => value,
            };
        }
        Ok(())
    }

    /// The results of `at` over all values of `indices`, in row-major order.
    fn each<T>(
        &mut self,
        indices: &[IndexId],
        at: &mut dyn FnMut(&mut Self) -> Evaluation<T>,
    ) -> Evaluation<Vec<T>> {
        let Some((&index, rest)) = indices.split_first() else {
            return Ok(vec![at(self)?]);
        };
        let (outer, mut all) = (self.point[index], Vec::new());
        for position in 0..self.sizes.indices[index] {
            self.point[index] = position as i64;
            all.extend(self.each(rest, at)?);
        }
        self.point[index] = outer;
        Ok(all)
    }

    fn flat_position(&self, indices: &[IndexId]) -> i64 {
        indices.iter().fold(0, |flat, &index| {
            flat * self.sizes.indices[index] as i64 + self.point[index]
        })
    }

    fn position(&self, subscript: &Subscript) -> Evaluation<i64> {
        match subscript {
            Subscript::Whole(index) => Ok(self.point[*index]),
            Subscript::Group(members, _) => Ok(self.flat_position(members)),
            Subscript::Sum(terms) => terms.iter().try_fold(0i64, |sum, term| {
                let atom = match &term.atom {
                    Atom::One => 1,
                    Atom::Index(index) => self.point[*index],
                    Atom::Lookup(access) => {
                        self.tensors[access.tensor].values[self.required(access)?].to_i64()
                    }
                    Atom::Quotient(inner, by) => {
                        self.position(inner)?.div_euclid(self.sizes.int(by))
                    }
                    Atom::Remainder(inner, by) => {
                        self.position(inner)?.rem_euclid(self.sizes.int(by))
                    }
                };
                Ok(sum.saturating_add(atom.saturating_mul(self.sizes.int(&term.factor))))
            }),
        }
    }

    fn element(&self, access: &Access) -> Evaluation<Option<usize>> {
        let mut flat = Some(0);
        for (subscript, &size) in access
            .subscripts
            .iter()
            .zip(&self.tensors[access.tensor].sizes)
        {
            let position = usize::try_from(self.position(subscript)?)
                .ok()
                .filter(|&position| position < size);
            flat = flat
                .zip(position)
                .map(|(flat, position)| flat * size + position);
        }
        Ok(flat)
    }

    fn required(&self, access: &Access) -> Evaluation<usize> {
        let name = &self.typed.program.tensors[access.tensor].name;
        self.element(access)?
            .ok_or_else(|| format!("a subscript of `{name}` is out of range"))
    }

    fn value(&mut self, expr: &Expr) -> Evaluation<Scalar> {
        Ok(match expr {
            Expr::Literal(value) => *value,
            Expr::Keep(_, inner) => self.value(inner)?,
            Expr::Primitive(..) => unreachable!("the notation has no primitives"),
            Expr::Number(slot) => self.sizes.numbers[*slot],
            Expr::Index(index) => Scalar::Int(self.point[*index]),
            Expr::Read(access) => self.tensors[access.tensor].values[self.required(access)?],
            Expr::Pad(access, fill) => match self.element(access)? {
                Some(element) => {
                    self.tensors[access.tensor].values[element].cast(self.typed.dtype(fill))
                }
                None => self.value(fill)?,
            },
            Expr::Cast(Type::Fixed(dtype), inner) => self.value(inner)?.cast(*dtype),
            Expr::Cast(Type::OfNumber(slot), inner) => {
                self.value(inner)?.cast(self.typed.numbers[*slot])
            }
            Expr::Call(op @ (Op::Select | Op::And | Op::Or), arguments) => {
                match (op, self.value(&arguments[0])?.to_bool()) {
                    (Op::Select | Op::And, true) | (Op::Or, false) => self.value(&arguments[1])?,
                    (Op::Select, false) => self.value(&arguments[2])?,
                    (_, settled) => Scalar::Bool(settled),
                }
            }
            Expr::Call(op, arguments) => {
                let values = arguments
                    .iter()
                    .map(|argument| self.value(argument))
                    .collect::<Evaluation<Vec<_>>>()?;
                apply(*op, self.typed.dtype(&arguments[0]), &values)?
            }
            Expr::Reduce(reducer, bound, body) => reduce(
                *reducer,
                self.typed.dtype(body),
                &self.each(bound, &mut |this| this.value(body))?,
            )?,
            Expr::Along(along, indices, body) => {
                let values = self.each(indices, &mut |this| this.value(body))?;
                let here = self.flat_position(indices) as usize;
                if let Some(reducer) = along.running() {
                    return reduce(reducer, self.typed.dtype(body), &values[..=here]);
                }
                let top = fold(
                    Op::Maximum,
                    DType::F64,
                    Scalar::Float(f64::NEG_INFINITY),
                    &values,
                )
                .to_f64();
                let total: f64 = values
                    .iter()
                    .map(|value| (value.to_f64() - top).exp())
                    .sum();
                match along {
                    Along::Softmax => Scalar::Float((values[here].to_f64() - top).exp() / total),
                    _ => Scalar::Float(values[here].to_f64() - top - total.ln()),
                }
            }
        })
    }
}

fn apply(op: Op, dtype: DType, values: &[Scalar]) -> Evaluation<Scalar> {
    if matches!(op, Op::Div | Op::Rem) && matches!(values[1], Scalar::Int(0) | Scalar::Unsigned(0))
    {
        return Err("integer division by zero".into());
    }
    Ok(op.apply(dtype, values))
}

fn fold(op: Op, dtype: DType, start: Scalar, values: &[Scalar]) -> Scalar {
    values
        .iter()
        .fold(start, |all, &value| op.apply(dtype, &[all, value]))
}

fn reduce(reducer: Reducer, dtype: DType, values: &[Scalar]) -> Evaluation<Scalar> {
    if values.is_empty() && reducer.needs_elements() {
        return Err(format!("`{}` of an empty range", reducer.name()));
    }
    let from = |op, start| fold(op, dtype, Scalar::Int(start).cast(dtype), values);
    let extreme = |op| fold(op, dtype, values[0], values);
    let first = |best: Scalar| {
        let is_best = |value: &Scalar| {
            value.to_f64().is_nan() || Op::Eq.apply(dtype, &[*value, best]).to_bool()
        };
        Scalar::Int(values.iter().take_while(|value| !is_best(value)).count() as i64)
    };
    Ok(match reducer {
        Reducer::Sum => from(Op::Add, 0),
        Reducer::Prod => from(Op::Mul, 1),
        Reducer::Any => from(Op::Or, 0),
        Reducer::All => from(Op::And, 1),
        Reducer::Mean => Scalar::Float(from(Op::Add, 0).to_f64() / values.len() as f64),
        Reducer::Max => extreme(Op::Maximum),
        Reducer::Min => extreme(Op::Minimum),
        Reducer::ArgMax => first(extreme(Op::Maximum)),
        Reducer::ArgMin => first(extreme(Op::Minimum)),
        Reducer::LogSumExp => {
            let top = fold(Op::Maximum, dtype, Scalar::Float(f64::NEG_INFINITY), values).to_f64();
            let shift = if top.is_finite() { top } else { 0.0 };
            Scalar::Float(
                shift
                    + values
                        .iter()
                        .map(|value| (value.to_f64() - shift).exp())
                        .sum::<f64>()
                        .ln(),
            )
        }
    })
}
