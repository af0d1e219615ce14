//! Formulas that arrive as text.

mod parse;

use crate::{AnyTensor, Error, ErrorKind, Result, site::Site};
use indicial_ir::*;
use parse::{Equation, Subscripts};
use std::{
    borrow::Borrow,
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

/// The planner orders contractions over at most this many indices, and NumPy takes this many operands.
const MOST: usize = order::Mask::BITS as usize;
/// How many formulas keep their plans.
const CACHED: usize = 64;

/// A letter, or an axis of `...`, counted from the last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Letter {
    Letter(char),
    Batch(usize),
}

/// A sum of products in NumPy's notation, for a formula that is not known until run time.
///
/// A letter that the result lacks is summed over, and one that an operand repeats takes a diagonal. Without
/// `->`, the result has the letters that appear once, in alphabetical order. `...` stands for any axes, and
/// axes of size 1 broadcast. Products are taken in the cheapest order, and gradients flow through them.
///
/// ```
/// # use indicial_core::{AnyTensor, Tensor, einsum};
/// let a = AnyTensor::from(Tensor::from([[1, 2], [3, 4]]));
/// assert_eq!(einsum("ij,jk->ik", &[&a, &a])?.to_string(), "[[ 7 10]\n [15 22]]");
/// assert_eq!(einsum("ii", &[&a])?.to_string(), "5");
/// # Ok::<(), indicial_core::Error>(())
/// ```
///
/// # Errors
/// If the formula is malformed or does not fit the operands, with a pointer to the character. Also if element
/// types or devices differ, or there are more than 64 operands or indices.
pub fn einsum(formula: &str, operands: &[impl Borrow<AnyTensor>]) -> Result<AnyTensor> {
    let operands: Vec<&AnyTensor> = operands.iter().map(Borrow::borrow).collect();
    let site = site(program(&Equation::parse(formula)?, &operands)?);
    let results = site.run(
        &operands
            .iter()
            .map(|operand| &operand.raw)
            .collect::<Vec<_>>(),
        &mut [],
        &[],
    );
    let raw = results
        .map_err(|error| Error::new(error.kind(), format!("`einsum`: {error}")))?
        .remove(0);
    Ok(AnyTensor { raw })
}

fn site(program: Program) -> Arc<Site> {
    static RECENT: Mutex<Vec<Arc<Site>>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let site = match recent.iter().position(|site| *site.program() == program) {
        Some(position) => recent.remove(position),
        None => Site::of(program).into(),
    };
    recent.truncate(CACHED - 1);
    recent.insert(0, site.clone());
    site
}

/// The label of each axis, with the character that stands for it.
fn labels(subscripts: &Subscripts, batch: usize) -> Vec<(Letter, usize)> {
    let mut labels: Vec<_> = subscripts
        .letters
        .iter()
        .map(|&(letter, at)| (Letter::Letter(letter), at))
        .collect();
    if let Some(before) = subscripts.ellipsis {
        labels.splice(
            before..before,
            (0..batch)
                .rev()
                .map(|axis| (Letter::Batch(axis), subscripts.start)),
        );
    }
    labels
}

fn program(formula: &Equation, operands: &[&AnyTensor]) -> Result<Program> {
    let refuse = |kind, what: String| Err(Error::new(kind, format!("`einsum`: {what}")));
    if formula.operands.len() != operands.len() {
        let (named, given) = (formula.operands.len(), operands.len());
        return refuse(
            ErrorKind::Shape,
            format!("the formula has {named} operands, but {given} were given"),
        );
    }
    let dtype = operands[0].dtype();
    if let Some(other) = operands.iter().position(|operand| operand.dtype() != dtype) {
        let theirs = operands[other].dtype();
        return refuse(
            ErrorKind::DType,
            format!("operand 0 holds {dtype} but operand {other} holds {theirs}"),
        );
    }
    let (axes, sizes) = match_sizes(formula, operands)?;
    if operands.len().max(sizes.len()) > MOST {
        let (operands, indices) = (operands.len(), sizes.len());
        return refuse(
            ErrorKind::Unsupported,
            format!("{operands} operands with {indices} indices; the limit of each is {MOST}"),
        );
    }
    let batch = sizes
        .keys()
        .filter(|label| matches!(label, Letter::Batch(_)))
        .count();
    if batch > 0 && formula.result.ellipsis.is_none() {
        let what = format!("`...` stands for {batch} axes, so the result needs it too");
        return Err(formula.error(ErrorKind::Shape, formula.result.start, &what));
    }

    let mut program = Program::default();
    let indices: BTreeMap<Letter, IndexId> = sizes
        .keys()
        .map(|&label| (label, program.add_index("", Range::Axis)))
        .collect();
    let read = |(number, (operand, axes)): (usize, (&&AnyTensor, &Vec<Letter>))| {
        let subscript = |(label, &size)| match sizes[label] == size {
            true => Subscript::Whole(indices[label]),
            false => Subscript::constant(Int::Literal(0)),
        };
        let tensor = program.add_tensor(format!("operand {number}"), Role::Input);
        Expr::Read(Access {
            tensor,
            subscripts: axes.iter().zip(operand.sizes()).map(subscript).collect(),
        })
    };
    // NumPy adds and multiplies `bool` by "or" and "and".
    let (times, reducer) = if dtype == DType::Bool {
        (Op::And, Reducer::Any)
    } else {
        (Op::Mul, Reducer::Sum)
    };
    let factors = operands.iter().zip(&axes).enumerate().map(read);
    let product = factors
        .reduce(|product, factor| times.of([product, factor]))
        .expect("a formula has an operand");
    let kept: Vec<_> = labels(&formula.result, batch)
        .iter()
        .map(|(label, _)| indices[label])
        .collect();
    let summed: Vec<_> = indices
        .into_values()
        .filter(|index| !kept.contains(index))
        .collect();
    let target = Access::whole(program.add_tensor("einsum", Role::Defined), kept);
    program.results.push(target.tensor);
    program.statements.push(Statement {
        target,
        mode: Mode::Define,
        value: product.over(reducer, &summed),
    });
    Ok(program)
}

type Labelled = (Vec<Vec<Letter>>, BTreeMap<Letter, usize>);

/// The labels of each operand's axes, and the size of each label.
fn match_sizes(formula: &Equation, operands: &[&AnyTensor]) -> Result<Labelled> {
    let (mut all, mut sizes) = (Vec::new(), BTreeMap::<Letter, (usize, usize)>::new());
    for (number, (subscripts, operand)) in formula.operands.iter().zip(operands).enumerate() {
        let (shape, count) = (operand.sizes(), subscripts.letters.len());
        let axes = labels(subscripts, shape.len().saturating_sub(count));
        if axes.len() != shape.len() {
            let what = format!("operand {number} has shape {shape:?} but {count} subscripts");
            return Err(formula.error(ErrorKind::Shape, subscripts.start, &what));
        }
        for (axis, (&(label, at), &size)) in axes.iter().zip(shape).enumerate() {
            let name = if let Letter::Letter(letter) = label {
                format!("`{letter}`")
            } else {
                "an axis of `...`".into()
            };
            let known = sizes.entry(label).or_insert((size, number));
            let diagonal = axes[..axis]
                .iter()
                .position(|(other, _)| *other == label)
                .map(|first| (shape[first], number));
            let broadcast = Some(*known).filter(|&(theirs, _)| theirs != 1 && size != 1);
            if let Some((theirs, source)) =
                diagonal.or(broadcast).filter(|&(theirs, _)| theirs != size)
            {
                let what = format!(
                    "{name} is {theirs} in operand {source} but {size} in operand {number}"
                );
                return Err(formula.error(ErrorKind::Shape, at, &what));
            }
            if known.0 == 1 {
                *known = (size, number);
            }
        }
        all.push(axes.into_iter().map(|(label, _)| label).collect());
    }
    Ok((
        all,
        sizes
            .into_iter()
            .map(|(label, (size, _))| (label, size))
            .collect(),
    ))
}
