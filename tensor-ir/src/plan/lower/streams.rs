//! The statements of a stream as one stage.

use super::*;
use crate::{
    plan::{Course, Loop, Plan},
    stream::{Region, Route, TileBody},
};

/// The statements that are not lowered by themselves.
#[derive(Default)]
pub(super) struct Streams {
    regions: Vec<Region>,
    routes: Vec<Option<Route>>,
    /// For each tensor that some regions write, those.
    writers: HashMap<TensorId, Vec<usize>>,
    unused: HashSet<TensorId>,
}

impl Streams {
    pub(super) fn new(
        (regions, unused): (Vec<Region>, HashSet<TensorId>),
        routes: Vec<Option<Route>>,
    ) -> Self {
        let mut writers = HashMap::<_, Vec<_>>::new();
        for (number, region) in regions.iter().enumerate() {
            for statement in &region.statements {
                writers
                    .entry(statement.target.tensor)
                    .or_default()
                    .push(number);
            }
        }
        Self {
            regions,
            routes,
            writers,
            unused,
        }
    }
}

impl Lowering {
    /// Returns whether the statement needs no stage of its own. A stream is lowered at its first statement.
    pub(super) fn takes_as_streamed(&mut self, statement: &Statement) -> bool {
        let streams = std::mem::take(&mut self.streams);
        let tensor = statement.target.tensor;
        let writers = streams.writers.get(&tensor).into_iter().flatten();
        let region = (writers.map(|&it| (it, &streams.regions[it])))
            .find(|it| it.1.statements.contains(statement));
        if let Some((number, region)) = region.filter(|it| it.1.statements[0] == *statement) {
            self.widen_hidden(&region.statements);
            match streams.routes.get(number) {
                Some(Some(route)) => self.walks(region, route),
                _ => self.stream(region),
            }
        }
        let is_taken = region.is_some() || streams.unused.contains(&tensor);
        self.streams = streams;
        is_taken
    }

    fn stream(&mut self, region: &Region) {
        let outer = Typed {
            dtypes: self.draft.dtypes.clone(),
            ..Typed::empty(self.draft.program.clone(), self.numbers.clone(), false)
        };
        let TileBody {
            typed,
            operands,
            outputs,
            starts,
            tiling,
        } = region.body(&outer, &mut |dtype, axes| {
            self.draft.temporary(dtype, axes.iter().copied())
        });
        for (access, first) in starts {
            let first = self
                .draft
                .values
                .constant(first, self.draft.dtypes[access.tensor]);
            self.store(StageKind::Pass, &access, first);
        }
        let half = self.draft.rounding;
        self.push_loop(Loop {
            body: Plan::with(Typed { half, ..typed }, Factors::Rounded),
            operands,
            outputs,
            ranges: outer.program.indices.len(),
            course: Course::Tiles(tiling.into()),
        });
    }
}
