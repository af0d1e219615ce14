//! The ranks and element types of the tensors that a recurrence reads before it defines them.

use super::*;

impl Elaborator {
    /// Goes over the definitions until what is known of them no longer changes.
    pub(super) fn foresee(&mut self, program: &Program) -> Result<(), String> {
        let definitions = program.statements.iter();
        let definitions: Vec<_> = definitions.filter(|it| it.mode == Mode::Define).collect();
        let mut unranked: HashSet<_> = definitions.iter().map(|it| it.target.tensor).collect();
        self.guesses = unranked.iter().map(|&it| (it, Kind::UNKNOWN)).collect();
        for _ in 0..=definitions.len() {
            let before = (self.guesses.clone(), unranked.len());
            for statement in &definitions {
                self.guess_type(statement);
                self.guess_rank(statement, &mut unranked)?;
            }
            if before.0 == self.guesses && before.1 == unranked.len() {
                break;
            }
        }
        for (tensor, kind) in self.guesses.drain() {
            self.typed.dtypes[tensor] = kind.dtype;
        }
        Ok(())
    }

    fn guess_type(&mut self, Statement { target, value, .. }: &Statement) {
        let mut is_settled = true;
        value.for_each_access(&mut |access| {
            is_settled &= (self.guesses.get(&access.tensor)).is_none_or(|kind| kind.is_strong());
        });
        let mut kind = self.kind(value);
        if is_settled {
            kind = Kind::strong(kind.dtype);
        }
        self.guesses.insert(target.tensor, kind);
    }

    fn guess_rank(
        &mut self,
        Statement { target, value, .. }: &Statement,
        unranked: &mut HashSet<TensorId>,
    ) -> Result<(), String> {
        let mut reads = Vec::new();
        value.for_each_access(&mut |access| reads.push(access));
        for read in reads.iter().filter(|read| !unranked.contains(&read.tensor)) {
            self.match_axes(read)?;
        }
        let is_open = |index: &IndexId| {
            self.typed.program.indices[*index].range == Range::Leading
                && !self.leading.contains_key(index)
        };
        if !target.indices().iter().any(is_open) {
            self.ranks[target.tensor] = self.access(target).subscripts.len();
            unranked.remove(&target.tensor);
        }
        Ok(())
    }
}
