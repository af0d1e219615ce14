//! Turns a scatter through `/` or `%` into a sum.
//!
//! The gradient of upsampling is `dx[i / 2] += dy[i]`. If `i` covers the axis just twice, that is
//! `dx[a] += sum[r < 2](dy[2 * a + r])`, in which no two points meet.

use super::Substitution;
use crate::{rewrite::Rewrite, sizes::Sizes, *};

/// The statements to turn, each with its axes.
#[derive(Clone, PartialEq)]
pub struct Splits(Vec<(usize, Vec<Split>)>);

#[derive(Clone, PartialEq)]
struct Split {
    axis: usize,
    index: IndexId,
    divisor: Int,
    /// For a remainder, how many quotients there are.
    turns: Option<usize>,
}

impl Split {
    fn of(Statement { target, value, .. }: &Statement, axis: usize, sizes: &Sizes) -> Option<Self> {
        let [
            Term {
                factor: Int::Literal(1),
                atom,
            },
        ] = target.subscripts[axis].terms()
        else {
            return None;
        };
        let (Atom::Quotient(inner, divisor) | Atom::Remainder(inner, divisor)) = atom else {
            return None;
        };
        let (index, 0) = inner.as_shifted()? else {
            return None;
        };
        let (len, size) = (sizes.indices[index], sizes.shapes[target.tensor][axis]);
        let by = usize::try_from(sizes.int(divisor)).ok()?;
        let turns = matches!(atom, Atom::Remainder(..)).then_some(len.checked_div(by)?);
        let covers = len.is_multiple_of(by) && size == turns.map_or(len / by, |_| by);

        let mut others = target.clone();
        others.subscripts.remove(axis);
        // A read of a whole axis ties the launches to the index's range.
        let (mut is_tied, mut is_plain) = (false, true);
        value.walk(&mut |expr| match expr {
            Expr::Read(read) => is_tied |= read.subscripts.contains(&Subscript::Whole(index)),
            Expr::Index(found) => is_plain &= *found != index,
            Expr::Reduce(..) | Expr::Along(..) | Expr::Keep(..) | Expr::Primitive(..) => {
                is_plain = false
            }
            _ => {}
        });
        (covers && is_tied && is_plain && !others.indices().contains(&index)).then(|| Self {
            axis,
            index,
            divisor: divisor.clone(),
            turns,
        })
    }

    /// Returns the index to sum over.
    fn apply(&self, program: &mut Program, statement: &mut Statement) -> IndexId {
        let range = self
            .turns
            .map_or(self.divisor.clone(), |it| Int::Literal(it as i64));
        let [kept, summed] = [Range::Axis, Range::Given(range)].map(|it| program.add_index("", it));
        let [quotient, remainder] = if self.turns.is_some() {
            [summed, kept]
        } else {
            [kept, summed]
        };
        let sum = [
            (self.divisor.clone(), quotient),
            (Int::Literal(1), remainder),
        ];
        let terms = sum.map(|(factor, index)| Term {
            factor,
            atom: Atom::Index(index),
        });
        statement.target.subscripts[self.axis] = Subscript::Whole(kept);
        statement.value = Substitution(self.index, terms.into()).expr(&statement.value);
        summed
    }
}

impl Splits {
    pub(super) fn find(typed: &Typed, sizes: &Sizes) -> Option<Self> {
        let statements = typed.program.statements.iter().enumerate();
        let splits = statements
            .filter(|it| it.1.mode == Mode::Update(Op::Add))
            .filter_map(|(at, statement)| {
                let axes = 0..statement.target.subscripts.len();
                let all = Vec::from_iter(axes.filter_map(|axis| Split::of(statement, axis, sizes)));
                (!all.is_empty()).then_some((at, all))
            });
        Some(Self(splits.collect())).filter(|it| !it.0.is_empty())
    }

    pub(super) fn apply(&self, typed: &mut Typed) {
        for (at, splits) in &self.0 {
            let mut statement = typed.program.statements[*at].clone();
            let summed = Vec::from_iter(
                splits
                    .iter()
                    .map(|it| it.apply(&mut typed.program, &mut statement)),
            );
            statement.value = statement.value.over(Reducer::Sum, &summed);
            typed.program.statements[*at] = statement;
        }
    }
}
