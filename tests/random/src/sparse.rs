//! Sums with a sparse factor, under conditions that keep their other factors in range.

use super::{Case, Extent, term};
use fastrand::Rng;
use indicial_ir::*;

const ROW: usize = 0;
const OUTPUT: usize = 1;
const DEPTH: usize = 2;

impl Case {
    pub fn sparse(seed: u64, dtype: DType) -> Self {
        let mut case = Self::empty(Rng::with_seed(seed), dtype);
        let kept = case.begin(&[ROW, OUTPUT]);
        let guarded = case.pick(&kept).unwrap();
        let sum = case.sparse_sum(guarded);
        let is_inside = Op::Gt.of([Expr::Index(guarded), Expr::int(0)]);
        let other = case.value(1, false);
        let value = match case.rng.u32(..4) {
            0 => Op::Select.of([Op::Not.of([is_inside]), other, sum]),
            1 => Op::Select.of([Op::And.of([case.condition(1), is_inside]), sum, other]),
            2 => {
                let inner = Op::Select.of([case.condition(1), case.leaf(false), sum]);
                Op::Select.of([is_inside, inner, other])
            }
            _ => Op::Select.of([is_inside, sum, other]),
        };
        let result = case.define(value);
        case.program.results.push(result);
        case
    }

    /// One factor reads the position before `guarded`.
    fn sparse_sum(&mut self, guarded: IndexId) -> Expr {
        let [row, output] = self.scope[..] else {
            unreachable!()
        };
        let depth = self.index(DEPTH);
        let axes = if self.one_in(3) {
            [depth, row]
        } else {
            [row, depth]
        };
        let matrix = self.tensor(Role::Input, self.dtype, self.plain_axes(&axes));
        self.tensors[matrix.tensor].is_sparse = true;

        let before = Subscript::Sum(vec![term(1, Atom::Index(guarded)), term(-1, Atom::One)]);
        let mut axes = vec![(before, Extent::Class(self.classes[guarded]))];
        if !self.one_in(4) {
            axes.extend(self.plain_axes(&[depth]));
        }
        self.rng.shuffle(&mut axes);
        let mut product =
            Expr::Read(matrix) * Expr::Read(self.tensor(Role::Input, self.dtype, axes));
        if self.one_in(2) {
            let other = self.pick(&[row, output]).unwrap();
            product = product * self.read(&[depth, other]);
        }
        product.over(Reducer::Sum, &[depth])
    }
}
