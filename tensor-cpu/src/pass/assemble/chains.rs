//! Finds the operations of a formula that each only feed the next, and makes one instruction of them.

use super::{Assembler, Interpreted, Invocation, Slot};
use crate::{
    pass::routine::cost,
    simd::{Link, chain_loop},
};
use indicial_ir::{DType, formula::Instruction};
use smallvec::SmallVec;

/// A longer chain is cut, so that its arguments fit on the stack.
pub const MOST_LINKS: usize = 15;

/// Steps, each with its link and the side on which it takes the one before.
pub(super) type Chain = Vec<(usize, Link, usize)>;

impl Assembler<'_> {
    fn link(&self, position: usize, side: usize) -> Option<Link> {
        match &self.formula.steps[position] {
            (Instruction::Call(op, _), dtype) => Link::of(*op, side, *dtype),
            _ => None,
        }
    }

    /// Those that end in one of the `sums` add it up.
    pub(super) fn find_chains(&mut self, sums: u32) {
        for last in (0..self.formula.steps.len()).rev() {
            let (mut chain, mut position) = (Chain::new(), last);
            while let Some(first) = self.link(position, 0).filter(|_| !self.is_linked[last]) {
                let mut operands = self.formula.steps[position].0.operands().iter().enumerate();
                let earlier = operands.find_map(|(side, &operand)| {
                    // A link that is an output too is followed by one that keeps it.
                    let suits = self.uses[operand] == 1
                        && self.link(operand, 0).is_some()
                        && 2 * (chain.len() + 2) <= MOST_LINKS + 1;
                    Some((self.link(position, side).filter(|_| suits)?, side, operand))
                });
                let Some((link, side, operand)) = earlier else {
                    chain.push((position, first, 0));
                    break;
                };
                chain.push((position, link, side));
                (self.is_linked[operand], position) = (true, operand);
            }
            let bit = match self.output(last) {
                Some(Slot::Output(number)) if !chain.is_empty() && self.uses[last] == 0 => {
                    1u32.unbounded_shl(number as u32)
                }
                _ => 0,
            };
            let is_summed = sums & bit != 0;
            self.assembly.sums |= sums & bit;
            chain.reverse();
            self.chains[last] = Some(chain).filter(|it| it.len() > 1 || is_summed);
        }
    }

    /// Returns the steps that it reads.
    pub(super) fn chain(&mut self, chain: &Chain, result: Slot) -> SmallVec<[usize; 3]> {
        let steps = &self.formula.steps;
        let ((first, ..), (last, ..)) = (chain[0], chain[chain.len() - 1]);
        let mut operands = SmallVec::from_elem(steps[first].0.operands()[0], 1);
        let (mut links, mut arguments) =
            (Vec::new(), SmallVec::from_elem(self.slot(operands[0]), 1));
        for &(position, link, side) in chain {
            let other = steps[position].0.operands().get(1 - side).copied();
            operands.extend(other);
            links.push(link);
            arguments.push(other.map_or(arguments[0], |it| self.slot(it)));
            if let Some(kept) = self.output(position).filter(|_| position != last) {
                links.push(Link::Keep);
                arguments.push(kept);
            }
        }
        let (dtype, costs) = (steps[last].1, chain.iter().map(|it| cost(&steps[it.0].0)));
        let sums = matches!(result, Slot::Output(it) if self.assembly.is_summed(it));
        self.assembly.instructions.push(Invocation {
            run: Interpreted::Chain(chain_loop(dtype, self.isa), links, sums),
            by_uniform: None,
            on_ramps: None,
            weight: if dtype == DType::F32 { costs.sum() } else { 0 },
            arguments,
            result,
        });
        operands
    }
}
