//! Shortens a sum whose condition keeps it near a diagonal.
//!
//! `sum[j](if i - 2 <= j && j <= i + 2 { x[j] } else { 0 })` becomes `sum[k < 5](x[i - 2 + k])`, without the terms whose
//! position leaves the range of `j`.

use super::Substitution;
use crate::{rewrite::Rewrite, sizes::Sizes, *};
use std::collections::BTreeMap;

/// A band that is a larger share of its sum is quicker in tiles.
const LEAST_SHORTENING: usize = 8;
/// With parts no larger than this, no side of a comparison wraps.
const LARGEST: u64 = 1 << 24;

/// The statements whose sum is shortened.
#[derive(Clone, PartialEq)]
pub struct Bands(Vec<(usize, Band)>);

#[derive(Clone, PartialEq)]
struct Band {
    index: IndexId,
    /// Its first and last position, which differ by a constant.
    ends: [Linear; 2],
    /// The numbers of the conditions that say so.
    conditions: [usize; 2],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    One,
    Number(usize),
    Index(IndexId),
}

/// The factor of each unit.
#[derive(Clone, Default, PartialEq)]
struct Linear(BTreeMap<Unit, i64>);

impl Linear {
    fn unit(unit: Unit) -> Self {
        Self([(unit, 1)].into())
    }

    fn plus(mut self, times: i64, other: &Self) -> Self {
        for (&unit, factor) in &other.0 {
            *self.0.entry(unit).or_default() += times * factor;
        }
        self.0.retain(|_, factor| *factor != 0);
        self
    }

    /// Takes an `i64`.
    fn of(expr: &Expr, sizes: &Sizes) -> Option<Self> {
        let small =
            |value: Scalar| matches!(value, Scalar::Int(it) if it.unsigned_abs() <= LARGEST);
        match expr {
            Expr::Literal(value) if small(*value) => {
                Some(Self::default().plus(value.to_i64(), &Self::unit(Unit::One)))
            }
            Expr::Number(slot) if small(sizes.numbers[*slot]) => {
                Some(Self::unit(Unit::Number(*slot)))
            }
            Expr::Index(index) => Some(Self::unit(Unit::Index(*index))),
            Expr::Cast(Type::Fixed(DType::I64), inner) => Self::of(inner, sizes),
            Expr::Call(Op::Neg, only) => {
                Some(Self::default().plus(-1, &Self::of(&only[0], sizes)?))
            }
            Expr::Call(op @ (Op::Add | Op::Sub), both) => {
                let sign = if *op == Op::Add { 1 } else { -1 };
                Some(Self::of(&both[0], sizes)?.plus(sign, &Self::of(&both[1], sizes)?))
            }
            _ => None,
        }
    }

    fn terms(&self) -> Vec<Term> {
        let term = |(&unit, &factor): (&Unit, &i64)| match (unit, Int::Literal(factor)) {
            (Unit::One, factor) => Term {
                factor,
                atom: Atom::One,
            },
            (Unit::Number(slot), factor) => Term {
                factor: Int::Product(vec![factor, Int::Number(slot)]),
                atom: Atom::One,
            },
            (Unit::Index(index), factor) => Term {
                factor,
                atom: Atom::Index(index),
            },
        };
        self.0.iter().map(term).collect()
    }

    fn expr(&self) -> Expr {
        self.0.iter().fold(Expr::int(0), |sum, (&unit, &factor)| {
            let unit = match unit {
                Unit::One => Expr::int(1),
                Unit::Number(slot) => Expr::Number(slot).cast(DType::I64),
                Unit::Index(index) => Expr::Index(index),
            };
            Op::Add.of([sum, Op::Mul.of([unit, Expr::int(factor)])])
        })
    }
}

/// The conditions that must all hold. A bound on a magnitude counts as two.
fn conjuncts(condition: &Expr, typed: &Typed) -> Vec<Expr> {
    match condition {
        Expr::Call(Op::And, both) => both.iter().flat_map(|it| conjuncts(it, typed)).collect(),
        Expr::Call(op @ (Op::Lt | Op::Le), both)
            if let Expr::Call(Op::Abs, inner) = &both[0]
                && typed.dtype(&both[0]) == DType::I64 =>
        {
            let sides = [inner[0].clone(), Op::Neg.of([inner[0].clone()])];
            sides.map(|it| op.of([it, both[1].clone()])).into()
        }
        _ => vec![condition.clone()],
    }
}

/// What a comparison of `i64`s says is not negative.
fn not_negative(condition: &Expr, typed: &Typed, sizes: &Sizes) -> Option<Linear> {
    let Expr::Call(op @ (Op::Lt | Op::Le | Op::Gt | Op::Ge), both) = condition else {
        return None;
    };
    (typed.dtype(&both[0]) == DType::I64).then_some(())?;
    let greater = usize::from(matches!(op, Op::Lt | Op::Le));
    let gap = Linear::of(&both[greater], sizes)?.plus(-1, &Linear::of(&both[1 - greater], sizes)?);
    Some(gap.plus(
        -i64::from(matches!(op, Op::Lt | Op::Gt)),
        &Linear::unit(Unit::One),
    ))
}

/// The indices, the condition and the terms of a sum that has a condition, and nothing but elementwise work inside.
fn as_conditional_sum(expr: &Expr) -> Option<(&[IndexId], &Expr, &Expr)> {
    let Expr::Reduce(Reducer::Sum, bound, body) = expr else {
        return None;
    };
    let Expr::Call(Op::Select, parts) = &**body else {
        return None;
    };
    let mut suits = parts[2].is_zero();
    body.walk(&mut |it| {
        suits &= !matches!(
            it,
            Expr::Reduce(..) | Expr::Along(..) | Expr::Keep(..) | Expr::Primitive(..)
        )
    });
    suits.then(|| (&bound[..], &parts[0], &parts[1]))
}

/// A read that has the index alone on an axis, and no computed subscripts.
fn plain_read(terms: &Expr, index: IndexId) -> Option<Access> {
    let mut found = None;
    terms.for_each_access(&mut |read| {
        if read.subscripts.contains(&Subscript::Whole(index))
            && read
                .subscripts
                .iter()
                .all(|it| matches!(it, Subscript::Whole(_)))
        {
            found = Some(read.clone());
        }
    });
    found
}

impl Band {
    fn of(sum: &Expr, typed: &Typed, sizes: &Sizes) -> Option<Self> {
        let (bound, condition, terms) = as_conditional_sum(sum)?;
        let gaps = Vec::from_iter(
            conjuncts(condition, typed)
                .iter()
                .map(|it| not_negative(it, typed, sizes)),
        );
        let mut usable = bound.iter().filter(|&&it| plain_read(terms, it).is_some());
        usable.find_map(|&index| {
            let own = Linear::unit(Unit::Index(index));
            let ends = |sign: i64| {
                let gaps = gaps
                    .iter()
                    .enumerate()
                    .filter_map(|(at, gap)| Some((at, gap.as_ref()?)));
                let own = own.clone();
                gaps.filter(move |it| it.1.0.get(&Unit::Index(index)) == Some(&sign))
                    .map(move |(at, gap)| (at, own.clone().plus(-sign, gap)))
            };
            let pairs = ends(1).flat_map(|first| ends(-1).map(move |last| (first.clone(), last)));
            let bands = pairs.map(|(first, last)| Self {
                index,
                ends: [first.1, last.1],
                conditions: [first.0, last.0],
            });
            let most = (sizes.indices[index] / LEAST_SHORTENING) as i64;
            { bands }.find(|it| {
                it.width()
                    .is_some_and(|width| (1..=most).contains(&sizes.int(&width)))
            })
        })
    }

    /// It names every number of both ends, so that the launches are tied to their values.
    fn width(&self) -> Option<Int> {
        let [first, last] = &self.ends;
        let difference = last.clone().plus(-1, first);
        difference
            .0
            .keys()
            .all(|it| !matches!(it, Unit::Index(_)))
            .then_some(())?;
        let both = [
            Linear::unit(Unit::One).plus(-1, first).terms(),
            last.terms(),
        ]
        .concat();
        Some(Int::Sum(
            both.into_iter()
                .filter(|it| it.atom == Atom::One)
                .map(|it| it.factor)
                .collect(),
        ))
    }

    /// Returns the statements that must come before the sum.
    fn shorten(&self, typed: &mut Typed, sum: &mut Expr) -> Option<[Statement; 2]> {
        let (bound, condition, terms) = as_conditional_sum(sum)?;
        let (index, read) = (self.index, plain_read(terms, self.index)?);
        let step = typed.program.add_index("", Range::Given(self.width()?));
        let position = self.ends[0]
            .clone()
            .plus(1, &Linear::unit(Unit::Index(step)));
        let define = |target, value| Statement {
            target,
            mode: Mode::Define,
            value,
        };
        // The first only gives the index its range, and the second is true just there.
        let view = Access::whole(
            typed.add_tensor("", Role::Defined, typed.dtypes[read.tensor].compute()),
            read.ordered_indices(),
        );
        let is_inside = Access::whole(typed.add_tensor("", Role::Defined, DType::Bool), [index]);

        let others = conjuncts(condition, typed)
            .into_iter()
            .enumerate()
            .filter(|it| !self.conditions.contains(&it.0));
        let condition = others.fold(Expr::Read(is_inside.clone()), |all, it| {
            Op::And.of([all, it.1])
        });
        let mut body = Op::Select.of([
            condition,
            terms.clone(),
            Expr::constant(0.0, typed.dtype(terms)),
        ]);
        body.rewrite(&mut |expr| match expr {
            Expr::Index(found) if *found == index => *expr = position.expr(),
            Expr::Read(read)
                if read.indices().contains(&index)
                    && read.subscripts.iter().all(|it| it.terms().is_empty()) =>
            {
                *expr = Expr::Pad(
                    read.clone(),
                    Expr::constant(0.0, typed.dtypes[read.tensor]).into(),
                )
            }
            _ => {}
        });
        let bound = Vec::from_iter(bound.iter().map(|&it| if it == index { step } else { it }));
        *sum = Substitution(index, position.terms())
            .expr(&body)
            .over(Reducer::Sum, &bound);
        Some([
            define(view, Expr::Read(read)),
            define(is_inside, Expr::constant(1.0, DType::Bool)),
        ])
    }
}

impl Bands {
    pub(super) fn find(typed: &Typed, sizes: &Sizes) -> Option<Self> {
        let mut found = Vec::new();
        for (at, statement) in typed.program.statements.iter().enumerate() {
            let mut sums = Vec::new();
            statement
                .value
                .walk(&mut |it| sums.extend(as_conditional_sum(it).map(|_| it)));
            if let [only] = sums[..] {
                found.extend(Band::of(only, typed, sizes).map(|it| (at, it)));
            }
        }
        (!found.is_empty()).then_some(Self(found))
    }

    pub(super) fn apply(&self, typed: &mut Typed) {
        for (at, band) in self.0.iter().rev() {
            let (mut statement, mut all) = (typed.program.statements[*at].clone(), Vec::new());
            statement
                .value
                .rewrite(&mut |it| all.extend(band.shorten(typed, it).into_iter().flatten()));
            all.push(statement);
            typed.program.statements.splice(at..=at, all);
        }
    }
}
