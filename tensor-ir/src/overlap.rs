//! Turns a scatter of overlapping windows into a gather.
//!
//! The gradient of a convolution's input is `dx[i + p] += dy[i] * w[p]`. As it stands, that stores a term for each `i` and
//! `p`. With a stride of one it is the convolution `dx[a] += dy[a - p] * w[p]`, which stores none.

use crate::{rewrite::Rewrite, sizes::Sizes, *};

/// The statements to turn, each with the index that leaves each of its windows. Calls with the same ones share a plan.
#[derive(Clone, PartialEq)]
pub struct Gathers(Vec<(usize, Vec<IndexId>)>);

impl Gathers {
    /// `None` if there is nothing to turn. A gather reads outside its factor, so the program must check nothing.
    pub fn find(typed: &Typed, sizes: &Sizes) -> Option<Self> {
        let program = &typed.program;
        if typed.is_checked || sizes.indices.contains(&0) || recurrence::reads_early(program) {
            return None;
        }
        let statements = program.statements.iter().enumerate();
        let found: Vec<_> = statements
            .filter_map(|(at, it)| Some((at, leaving(it, sizes)?)))
            .collect();
        (!found.is_empty()).then_some(Self(found))
    }

    pub fn apply(&self, typed: &Typed) -> Typed {
        let mut typed = typed.clone();
        for (at, leaving) in &self.0 {
            let Statement {
                mut target,
                mode,
                mut value,
            } = typed.program.statements[*at].clone();
            let before = target.ordered_indices();
            for &index in leaving {
                let moves = |term: &Term| term.atom == Atom::Index(index);
                let mut subscripts = target.subscripts.iter_mut();
                let window = subscripts
                    .find(|it| it.terms().iter().any(moves))
                    .expect("the index was found there");
                let (own, rest): (Vec<_>, Vec<_>) = window.terms().iter().cloned().partition(moves);
                let position = typed.program.add_index("", Range::Axis);
                *window = Subscript::Whole(position);
                // The stride is 1, so this changes nothing. But it ties the launches to that value.
                let stride = own[0].factor.clone();
                let back = rest.into_iter().map(|Term { factor, atom }| Term {
                    factor: Int::Product(vec![Int::Literal(-1), factor]),
                    atom,
                });
                let sum = [Term {
                    factor: stride,
                    atom: Atom::Index(position),
                }]
                .into_iter()
                .chain(back);
                value = Substitution(index, sum.collect()).expr(&value);
            }
            let (mut bound, terms) = match value {
                Expr::Reduce(_, bound, terms) => (bound, *terms),
                terms => (vec![], terms),
            };
            let kept = target.indices();
            bound.extend(
                before
                    .iter()
                    .filter(|it| !kept.contains(it) && !leaving.contains(it)),
            );
            let value = terms.over(Reducer::Sum, &bound);
            typed.program.statements[*at] = Statement {
                target,
                mode,
                value,
            };
        }
        typed
    }
}

/// For each window of a scatter, its longest index, if one factor has them all and no other has any.
fn leaving(statement: &Statement, sizes: &Sizes) -> Option<Vec<IndexId>> {
    let Statement {
        target,
        mode,
        value,
    } = statement;
    let mut factors = Vec::new();
    collect_factors(
        match value {
            Expr::Reduce(Reducer::Sum, _, terms) => terms,
            terms => terms,
        },
        &mut factors,
    )?;
    if *mode != Mode::Update(Op::Add) || factors.len() < 2 || !target.is_affine() {
        return None;
    }
    let mut leaving = Vec::new();
    for (axis, window) in target.subscripts.iter().enumerate() {
        let moving = window.terms().iter().filter_map(|term| match term.atom {
            Atom::Index(index) => Some((index, &term.factor)),
            _ => None,
        });
        let moving: Vec<_> = moving.collect();
        let Some(&(index, stride)) = moving
            .iter()
            .rev()
            .max_by_key(|it| sizes.indices[it.0])
            .filter(|_| moving.len() > 1)
        else {
            continue;
        };
        let uses = |it: &&Subscript| {
            Access {
                tensor: 0,
                subscripts: vec![(*it).clone()],
            }
            .indices()
            .contains(&index)
        };
        let is_once = target.subscripts.iter().filter(uses).count() == 1
            && moving.iter().filter(|it| it.0 == index).count() == 1;
        // A gather visits all of the axis, and would be the slower if the windows cover little of it.
        let covers = 2 * sizes.indices[index] >= sizes.shapes[target.tensor][axis];
        (is_once && covers && sizes.int(stride) == 1).then_some(())?;
        leaving.push(index);
    }
    let mut with_some = factors
        .iter()
        .filter(|it| leaving.iter().any(|index| it.indices().contains(index)));
    let (only, None) = (with_some.next()?, with_some.next()) else {
        return None;
    };
    // It must read zero wherever one of them leaves its range.
    let bounds_it = |index: &IndexId| only.subscripts.contains(&Subscript::Whole(*index));
    leaving.iter().all(bounds_it).then_some(leaving)
}

/// `None` unless it is a product of affine reads.
fn collect_factors<'a>(product: &'a Expr, factors: &mut Vec<&'a Access>) -> Option<()> {
    match product {
        Expr::Call(Op::Mul, both) => both.iter().try_for_each(|it| collect_factors(it, factors)),
        Expr::Read(access) | Expr::Pad(access, _)
            if access.is_affine() && product.children().iter().all(Expr::is_zero) =>
        {
            factors.push(access);
            Some(())
        }
        Expr::Cast(Type::Fixed(to), inner) if to.is_float() => collect_factors(inner, factors),
        _ => None,
    }
}

/// Puts a sum in place of an index.
struct Substitution(IndexId, Vec<Term>);

impl Rewrite for Substitution {
    fn access(&mut self, access: &Access) -> Access {
        let subscripts = access
            .subscripts
            .iter()
            .map(|it| it.substituted(self.0, &self.1));
        Access {
            tensor: access.tensor,
            subscripts: subscripts.collect(),
        }
    }

    fn index(&self, index: IndexId) -> IndexId {
        index
    }

    fn int(&self, int: &Int) -> Int {
        int.clone()
    }
}
