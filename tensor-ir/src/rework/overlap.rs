//! Turns a scatter of overlapping windows into a gather.
//!
//! The gradient of a convolution's input is `dx[i + p] += dy[i] * w[p]`. As it stands, that stores a term for each `i` and
//! `p`. With a stride of one it is the convolution `dx[a] += dy[a - p] * w[p]`, which stores none. With a stride
//! `s` and a dilation `d`, each *phase* `r` below `s` is a convolution of its own:
//! `dx[s * a + d * r] += dy[a - d * m] * w[s * m + r]`.

use super::Substitution;
use crate::{rewrite::Rewrite, sizes::Sizes, *};
use std::collections::BTreeSet;

/// Beyond this many phases, their kernels would be too short.
const MOST_PHASES: usize = 16;
/// A strided scatter with fewer channels on either side is quicker as it stands.
const LEAST_CHANNELS: usize = 8;

/// The statements to turn, each with its windows.
#[derive(Clone, PartialEq)]
pub struct Gathers(Vec<(usize, Vec<Window>)>);

#[derive(Clone, PartialEq)]
struct Window {
    /// The index that leaves it.
    leaving: IndexId,
    stride: usize,
    /// With a stride above one: the other index, and its range.
    taps: Option<(IndexId, usize)>,
}

impl Window {
    fn phases(&self) -> usize {
        self.taps.map_or(1, |it| it.1.min(self.stride))
    }

    /// Rewrites the statement for one phase. Returns the index that takes the place of the taps, if one does.
    fn turn(
        &self,
        program: &mut Program,
        statement: &mut Statement,
        phase: usize,
    ) -> Option<IndexId> {
        let term = |factor, index| Term {
            factor,
            atom: Atom::Index(index),
        };
        let moves = |term: &Term| term.atom == Atom::Index(self.leaving);
        let mut subscripts = statement.target.subscripts.iter_mut();
        let window = subscripts
            .find(|it| it.terms().iter().any(moves))
            .expect("the index was found there");
        let (own, mut rest): (Vec<_>, Vec<_>) = window.terms().iter().cloned().partition(moves);
        // Where a factor is known to be 1 it is kept all the same, since that ties the launches to its value.
        let stride = own[0].factor.clone();
        let Some((taps, len)) = self.taps else {
            let position = program.add_index("", Range::Axis);
            *window = Subscript::Whole(position);
            let back = rest.into_iter().map(|Term { factor, atom }| Term {
                factor: Int::Product(vec![Int::Literal(-1), factor]),
                atom,
            });
            let sum = [term(stride, position)].into_iter().chain(back);
            statement.value = Substitution(self.leaving, sum.collect()).expr(&statement.value);
            return None;
        };
        let Range::Given(windows) = program.indices[self.leaving].range.clone() else {
            unreachable!("only such a window has phases")
        };
        let count = (len - phase).div_ceil(self.stride) as i64;
        let dilation = rest
            .remove(rest.iter().position(|it| it.atom == Atom::Index(taps))?)
            .factor;
        let dilated = |factor: i64| dilation.times(&Int::Literal(factor));
        let position = program.add_index(
            "",
            Range::Given(Int::Sum(vec![windows, dilated(count - 1)])),
        );
        let tap = program.add_index("", Range::Given(Int::Literal(count)));
        let offset = |factor| Term {
            factor,
            atom: Atom::One,
        };
        rest.extend([
            term(stride.clone(), position),
            offset(dilated(phase as i64)),
        ]);
        *window = Subscript::Sum(rest);
        for (index, sum) in [
            (
                self.leaving,
                [term(Int::Literal(1), position), term(dilated(-1), tap)],
            ),
            (
                taps,
                [term(stride, tap), offset(Int::Literal(phase as i64))],
            ),
        ] {
            statement.value = Substitution(index, sum.into()).expr(&statement.value);
        }
        Some(tap)
    }
}

impl Gathers {
    /// `None` if there is nothing to turn. A gather reads outside its factor, so the program must check nothing.
    pub(super) fn find(typed: &Typed, sizes: &Sizes) -> Option<Self> {
        let program = &typed.program;
        if typed.is_checked {
            return None;
        }
        let statements = program.statements.iter().enumerate();
        let found: Vec<_> = statements
            .filter_map(|(at, it)| Some((at, windows(program, it, sizes)?)))
            .collect();
        (!found.is_empty()).then_some(Self(found))
    }

    pub(super) fn apply(&self, typed: &mut Typed) {
        for (at, windows) in self.0.iter().rev() {
            let mut whole = typed.program.statements[*at].clone();
            let (bound, terms) = match whole.value {
                Expr::Reduce(_, bound, terms) => (bound, *terms),
                terms => (vec![], terms),
            };
            let all = [bound, whole.target.ordered_indices()].concat();
            whole.value = terms;
            let is_gone = |index| {
                windows
                    .iter()
                    .any(|it| it.leaving == index || it.taps.is_some_and(|taps| taps.0 == index))
            };
            let turned = (0..windows.iter().map(Window::phases).product()).map(|mut phases| {
                let (mut statement, mut taps) = (whole.clone(), Vec::new());
                for window in windows {
                    taps.extend(window.turn(
                        &mut typed.program,
                        &mut statement,
                        phases % window.phases(),
                    ));
                    phases /= window.phases();
                }
                let kept = statement.target.indices();
                let summed = all
                    .iter()
                    .copied()
                    .filter(|&it| !kept.contains(&it) && !is_gone(it));
                statement.value = statement
                    .value
                    .over(Reducer::Sum, &Vec::from_iter(summed.chain(taps)));
                statement
            });
            let turned = Vec::from_iter(turned);
            typed.program.statements.splice(at..=at, turned);
        }
    }
}

/// The windows of a scatter. The longest index of each leaves it, if one factor has them all and no other has any.
fn windows(program: &Program, statement: &Statement, sizes: &Sizes) -> Option<Vec<Window>> {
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
    let mut windows = Vec::new();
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
        let is_once = |index: IndexId| {
            let uses = |it: &&Subscript| {
                Access {
                    tensor: 0,
                    subscripts: vec![(*it).clone()],
                }
                .indices()
                .contains(&index)
            };
            target.subscripts.iter().filter(uses).count() == 1
                && moving.iter().filter(|it| it.0 == index).count() == 1
        };
        let stride = usize::try_from(sizes.int(stride)).ok()?;
        // A gather visits all of the axis, and would be the slower if the windows cover little of it.
        let covers =
            stride.saturating_mul(2 * sizes.indices[index]) >= sizes.shapes[target.tensor][axis];
        (is_once(index) && covers).then_some(())?;
        let &(taps, dilation) = moving.iter().find(|it| it.0 != index)?;
        let has_phases = moving.len() == 2
            && is_once(taps)
            && (1..=sizes.indices[index] as i64).contains(&sizes.int(dilation))
            && matches!(program.indices[index].range, Range::Given(_));
        (stride == 1 || has_phases).then_some(())?;
        windows.push(Window {
            leaving: index,
            stride,
            taps: (stride > 1).then_some((taps, sizes.indices[taps])),
        });
    }
    let leaving = Vec::from_iter(windows.iter().map(|it| it.leaving));
    let mut with_some = factors
        .iter()
        .filter(|it| leaving.iter().any(|index| it.indices().contains(index)));
    let (only, None) = (with_some.next()?, with_some.next()) else {
        return None;
    };
    if windows.iter().any(|it| it.taps.is_some()) {
        let volume = |all: BTreeSet<IndexId>| {
            all.iter()
                .fold(1usize, |all, &it| all.saturating_mul(sizes.indices[it]))
        };
        let (kept, spread) = (target.indices(), only.indices());
        let own: BTreeSet<_> = target
            .subscripts
            .iter()
            .flat_map(Subscript::members)
            .copied()
            .collect();
        let channels = volume(&spread - &kept).min(volume(&own - &spread));
        let phases = windows
            .iter()
            .fold(1usize, |all, it| all.saturating_mul(it.phases()));
        let overlaps = windows
            .iter()
            .any(|it| it.taps.is_some_and(|taps| taps.1 > it.stride));
        (overlaps && phases <= MOST_PHASES && channels >= LEAST_CHANNELS).then_some(())?;
    }
    // It must read zero wherever one of them leaves its range.
    let bounds_it = |index: &IndexId| only.subscripts.contains(&Subscript::Whole(*index));
    leaving.iter().all(bounds_it).then_some(windows)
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
