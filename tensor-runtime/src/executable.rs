//! A program, with all that has been prepared to run it.

use crate::{
    Array, Device, Error, ErrorKind, LaunchList, Result,
    bind::{self, Compiled, Given, Target},
    list::{Found, ListCache},
    memo::Memo,
};
use indicial_ir::{
    Int, Role, Scalar, Statement, Typed,
    plan::{Factors, Plan},
    rework::Rework,
    sizes::Sizes,
    stream::{Streamable, WideSet},
};
use std::{any::Any, panic::Location, sync::OnceLock};

pub struct Executable {
    plans: Plans,
    reworked: Memo<Rework, Plans>,
    places: usize,
    reports: Vec<Int>,
    hints: Box<dyn Any + Send + Sync>,
    /// See [`Target::halvings`].
    halvings: u8,
    lists: ListCache,
}

/// The plans of one program. Sizes decide among them.
struct Plans {
    typed: Typed,
    whole: Variant,
    streamable: OnceLock<Option<Streamable>>,
    others: Memo<(Option<WideSet>, Factors), Variant>,
}

/// One of the plans for a program, and its code for each device.
struct Variant {
    plan: Plan,
    code: Memo<Device, Compiled>,
}

impl From<Plan> for Variant {
    fn from(plan: Plan) -> Self {
        Self {
            plan,
            code: Memo::new(),
        }
    }
}

impl Plans {
    fn new(typed: Typed) -> Self {
        Self {
            whole: Plan::new(typed.clone()).into(),
            typed,
            streamable: OnceLock::new(),
            others: Memo::new(),
        }
    }

    /// The plan for these sizes.
    fn variant(&self, sizes: &Sizes, target: Target) -> &Variant {
        let thresholds = target.thresholds();
        let volume = |it: &Statement| {
            it.indices()
                .iter()
                .fold(1, |all: usize, &it| all.saturating_mul(sizes.indices[it]))
        };
        let is_large = self
            .typed
            .program
            .statements
            .iter()
            .any(|it| volume(it) > thresholds.least());
        let streamable =
            is_large.then(|| self.streamable.get_or_init(|| Streamable::new(&self.typed)));
        let streamable = streamable.and_then(Option::as_ref);
        let wide = streamable.and_then(|it| it.wide(sizes, thresholds));
        let factors = match is_large && self.typed.half.is_some() && thresholds.walked.is_some() {
            true => Factors::Rounded,
            false => Factors::Exact,
        };
        let key = (wide, factors);
        if key == (None, Factors::Exact) {
            return &self.whole;
        }
        let make = || {
            let plan = match streamable.zip(key.0.as_ref()) {
                Some((streamable, wide)) => Plan::streamed(streamable.streamed(wide), factors),
                None => Plan::with(self.typed.clone(), factors),
            };
            (key.clone(), plan.into())
        };
        self.others.find(|known| *known == key, make)
    }
}

impl Executable {
    pub fn new(typed: Typed) -> Self {
        Self::with(typed, Vec::new(), (), 0)
    }

    /// Each launch list will tell the values of `reports`. The `hints` go to [`Backend::compile`](crate::Backend::compile).
    pub fn with(
        typed: Typed,
        reports: Vec<Int>,
        hints: impl Any + Send + Sync,
        halvings: u8,
    ) -> Self {
        let plans = Plans::new(typed);
        let plan = &plans.whole.plan;
        let tensors = plan.program.tensors.iter();
        Self {
            places: tensors.filter(|tensor| tensor.role == Role::Place).count(),
            lists: ListCache::new(plan),
            plans,
            reworked: Memo::new(),
            reports,
            hints: Box::new(hints),
            halvings,
        }
    }

    /// How many of the operands are written.
    #[inline]
    pub fn places(&self) -> usize {
        self.places
    }

    /// The plan that stores every value whole.
    pub fn plan(&self) -> &Plan {
        &self.plans.whole.plan
    }

    /// Runs the plan, and hands over its results in order. The operands are the inputs and then the places.
    ///
    /// # Safety
    /// That of [`Self::list`] and of [`LaunchList::replay`].
    #[inline]
    #[track_caller]
    pub unsafe fn run(
        &self,
        device: Device,
        operands: &[&Array],
        numbers: &[Scalar],
        result: impl FnMut(Array),
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.list(device, operands, numbers)?.replay(
                operands,
                numbers,
                Location::caller(),
                result,
            )
        }
    }

    /// The launch list for these operands, which must all be on the device.
    ///
    /// # Safety
    /// The operands must have the types and ranks that the plan was made for.
    #[inline]
    pub unsafe fn list(
        &self,
        device: Device,
        operands: &[&Array],
        numbers: &[Scalar],
    ) -> Result<Found<'_>> {
        self.lists.find(device, operands, numbers, &|| {
            self.bind(device, operands, numbers)
        })
    }

    #[cold]
    fn bind(&self, device: Device, operands: &[&Array], numbers: &[Scalar]) -> Result<LaunchList> {
        let resolve = |Plan { program, rules, .. }: &Plan| {
            let shapes = operands.iter().map(|operand| operand.layout.sizes());
            let sizes = rules.resolve(program, shapes, numbers);
            sizes.map_err(|message| Error::new(ErrorKind::Shape, message))
        };
        let (program, mut sizes) = (&self.plan().program, resolve(self.plan())?);
        if let Some(stray) = operands.iter().position(|operand| operand.device != device) {
            let name =
                |position| &program.tensors[program.operands().nth(position).unwrap_or(0)].name;
            let (one, other, elsewhere) = (name(0), name(stray), operands[stray].device);
            let message = format!(
                "`{one}` is on {device} but `{other}` is on {elsewhere}; move one with `to`"
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
        let has_its_type =
            |(tensor, operand): (usize, &&Array)| self.plan().dtypes[tensor] == operand.dtype;
        assert!(
            program.operands().zip(operands).all(has_its_type),
            "an operand does not have its type"
        );
        let target = Target {
            device,
            halvings: self.halvings,
            is_task: false,
        };
        let mut plans = &self.plans;
        if let Some(rework) = Rework::find(&plans.typed, &sizes) {
            let make = || (rework.clone(), Plans::new(rework.apply(&self.plans.typed)));
            plans = self.reworked.find(|known| *known == rework, make);
            sizes = resolve(&plans.whole.plan)?;
        }
        let Variant { plan, code } = plans.variant(&sizes, target);
        if !std::ptr::eq(plan, &plans.whole.plan) {
            sizes = resolve(plan)?;
        }
        let code = code.find(
            |known| *known == device,
            || (device, Compiled::new(device.backend(), plan, &*self.hints)),
        );
        let given = operands.iter().map(|operand| Given {
            strides: operand.layout.strides(),
            offset: operand.origin().offset,
        });
        let bound = bind::bind(
            plan,
            code,
            sizes,
            &Vec::from_iter(given),
            target,
            &self.reports,
        )?;
        Ok(LaunchList::new(device, operands, bound))
    }
}
