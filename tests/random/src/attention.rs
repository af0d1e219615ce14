//! Programs like attention: a product, reductions along one of its axes, and a product over that axis.

use super::Case;
use fastrand::Rng;
use indicial_ir::*;

const HEAD: usize = 0;
const QUERY: usize = 1;
const KEY: usize = 2;
const WIDTH: usize = 3;

/// Gives the weights, or the scores that they come from, at some indices of a head, a query and a key.
type Weights = Box<dyn Fn(&[IndexId]) -> Expr>;

fn read(tensor: TensorId, indices: &[IndexId]) -> Expr {
    Expr::Read(Access::whole(tensor, indices.iter().copied()))
}

fn softmax(scores: Expr, key: IndexId) -> Expr {
    Expr::Along(Along::Softmax, vec![key], scores.into())
}

impl Case {
    /// The classes are heads, queries, keys and widths. A seed gives the same program in every float type.
    pub fn attention(seed: u64, dtype: DType) -> Self {
        let mut case = Self::empty(Rng::with_seed(seed), dtype);
        let queries = case.one_in(3).then(|| {
            let indices = case.begin(&[HEAD, QUERY, WIDTH]);
            let value = Op::Tanh.of([case.read(&indices)]);
            case.define(value)
        });
        let weights = case.weights(queries);
        let mut result = case.mix(&weights, queries);
        if case.one_in(4) {
            let indices = case.begin(&[HEAD, QUERY, WIDTH]);
            let value = Op::Tanh.of([read(result, &indices)]) + case.read(&indices);
            result = case.define(value);
        } else if case.one_in(3) {
            case.merge_axes_of_last();
        }
        case.program.results.push(result);
        case
    }

    /// A new operand, which all heads may share.
    fn per_head(&mut self, indices: &[IndexId]) -> Expr {
        let first = usize::from(self.one_in(4));
        self.read(&indices[first..])
    }

    fn scores(&mut self, queries: Option<TensorId>) -> Expr {
        let [head, query, key] = self.begin(&[HEAD, QUERY, KEY])[..] else {
            unreachable!()
        };
        let width = self.index(WIDTH);
        let left = queries.map_or_else(
            || self.read(&[head, query, width]),
            |it| read(it, &[head, query, width]),
        );
        let mut scores = (left * self.per_head(&[head, key, width])).over(Reducer::Sum, &[width]);
        match self.rng.u32(..4) {
            0 => scores = scores * Expr::Number(super::CLASSES),
            1 => scores = scores + self.per_head(&[head, query, key]),
            _ => {}
        }
        // The first key is never hidden, so that no row is NaN.
        let [query_at, key_at] = [query, key].map(Expr::Index);
        let is_first = Op::Eq.of([key_at.clone(), Expr::int(0)]);
        let is_seen = match self.rng.u32(..6) {
            0 => Op::Le.of([key_at, query_at]),
            1 => Op::Le.of([key_at, query_at * Expr::int(2) + Expr::Index(head)]),
            2 => Op::Or.of([
                Op::Lt.of([Op::Abs.of([key_at - query_at]), Expr::int(5)]),
                is_first,
            ]),
            3 => {
                let flags = self.tensor(Role::Input, DType::Bool, self.plain_axes(&[query, key]));
                Op::Or.of([Expr::Read(flags), is_first])
            }
            _ => return scores,
        };
        let hidden = Expr::float(if self.one_in(4) {
            -2.0
        } else {
            f64::NEG_INFINITY
        });
        match self.one_in(3) {
            true => Op::Select.of([Op::Not.of([is_seen]), hidden, scores]),
            false => Op::Select.of([is_seen, scores, hidden]),
        }
    }

    fn weights(&mut self, queries: Option<TensorId>) -> Weights {
        let scores = self.scores(queries);
        let style = self.rng.u32(..7);
        if style == 0 {
            let weights = self.define(softmax(scores, self.scope[2]));
            return Box::new(move |at| read(weights, at));
        }
        let scores = self.define(scores);
        let weights: Weights = match style {
            1 => {
                let top = self.along_keys(Reducer::Max, scores);
                let at = self.begin(&[HEAD, QUERY, KEY]);
                let powers = self.define(Op::Exp.of([read(scores, &at) - read(top, &at[..2])]));
                let total = self.along_keys(Reducer::Sum, powers);
                Box::new(move |at| read(powers, at) / read(total, &at[..2]))
            }
            2 => {
                let total = self.along_keys(Reducer::LogSumExp, scores);
                Box::new(move |at| Op::Exp.of([read(scores, at) - read(total, &at[..2])]))
            }
            3 => Box::new(move |at| {
                Op::Exp.of([Expr::Along(
                    Along::LogSoftmax,
                    vec![at[2]],
                    read(scores, at).into(),
                )])
            }),
            _ => Box::new(move |at| softmax(read(scores, at), at[2])),
        };
        if self.one_in(3) {
            return weights;
        }
        let at = self.begin(&[HEAD, QUERY, KEY]);
        let value = if self.one_in(3) {
            weights(&at) * self.per_head(&at)
        } else {
            weights(&at)
        };
        let weights = self.define(value);
        Box::new(move |at| read(weights, at))
    }

    fn along_keys(&mut self, reducer: Reducer, tensor: TensorId) -> TensorId {
        let mut at = self.begin(&[HEAD, QUERY]);
        at.push(self.index(KEY));
        self.define(read(tensor, &at).over(reducer, &at[2..]))
    }

    fn mix(&mut self, weights: &Weights, queries: Option<TensorId>) -> TensorId {
        let at = self.begin(&[HEAD, QUERY, WIDTH]);
        let key = self.index(KEY);
        let terms = weights(&[at[0], at[1], key]) * self.per_head(&[at[0], key, at[2]]);
        let mixed = terms.over(Reducer::Sum, &[key]);
        let value = match (self.rng.u32(..6), queries) {
            (0, Some(queries)) => mixed * Op::Sigmoid.of([read(queries, &at)]),
            (0 | 1, _) => mixed * Op::Sigmoid.of([self.read(&at)]),
            (2, _) => Op::Tanh.of([mixed + self.read(&at[2..])]),
            _ => mixed,
        };
        self.define(value)
    }

    fn merge_axes_of_last(&mut self) {
        let [head, query, width] = self.scope[..] else {
            unreachable!()
        };
        let target = &mut self.program.statements.last_mut().unwrap().target;
        target.subscripts = vec![
            Subscript::Whole(query),
            Subscript::Group(vec![head, width], None),
        ];
        self.tensors[target.tensor].extents = vec![
            super::Extent::Class(QUERY),
            super::Extent::Product(HEAD, WIDTH),
        ];
    }
}
