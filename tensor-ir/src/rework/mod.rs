//! Other ways to say a program, which are quicker at some sizes.

mod band;
mod overlap;
mod split;

use crate::{rewrite::Rewrite, sizes::Sizes, *};

/// Calls with the same one share a plan.
#[derive(Clone, PartialEq)]
pub enum Rework {
    Gathers(overlap::Gathers),
    Bands(band::Bands),
    Splits(split::Splits),
}

impl Rework {
    pub fn find(typed: &Typed, sizes: &Sizes) -> Option<Self> {
        if sizes.indices.contains(&0) || recurrence::reads_early(&typed.program) {
            return None;
        }
        let gathers = overlap::Gathers::find(typed, sizes).map(Self::Gathers);
        gathers
            .or_else(|| band::Bands::find(typed, sizes).map(Self::Bands))
            .or_else(|| split::Splits::find(typed, sizes).map(Self::Splits))
    }

    pub fn apply(&self, typed: &Typed) -> Typed {
        let mut typed = typed.clone();
        match self {
            Self::Gathers(gathers) => gathers.apply(&mut typed),
            Self::Bands(bands) => bands.apply(&mut typed),
            Self::Splits(splits) => splits.apply(&mut typed),
        }
        typed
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
