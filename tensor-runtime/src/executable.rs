//! A plan, with all that has been prepared to run it.

use crate::{
    Array, Device, Error, ErrorKind, LaunchList, Result,
    bind::{self, Compiled, Given},
    list::{Found, ListCache},
    memo::Memo,
};
use indicial_ir::{Int, Role, Scalar, plan::Plan};
use std::{any::Any, panic::Location};

pub struct Executable {
    plan: Plan,
    places: usize,
    reports: Vec<Int>,
    hints: Box<dyn Any + Send + Sync>,
    code: Memo<Device, Compiled>,
    lists: ListCache,
}

impl Executable {
    /// Each launch list will tell the values of `reports`. The `hints` go to [`Backend::compile`](crate::Backend::compile).
    pub fn new(plan: Plan, reports: Vec<Int>, hints: impl Any + Send + Sync) -> Self {
        let places = plan
            .program
            .tensors
            .iter()
            .filter(|tensor| tensor.role == Role::Place)
            .count();
        Self {
            places,
            lists: ListCache::new(&plan),
            plan,
            reports,
            hints: Box::new(hints),
            code: Memo::new(),
        }
    }

    /// How many of the operands are written.
    #[inline]
    pub fn places(&self) -> usize {
        self.places
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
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
        let Plan { program, rules, .. } = &self.plan;
        let sizes = rules.resolve(
            program,
            operands.iter().map(|operand| operand.layout.sizes()),
            numbers,
        );
        let sizes = sizes.map_err(|message| Error::new(ErrorKind::Shape, message))?;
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
            |(tensor, operand): (usize, &&Array)| self.plan.dtypes[tensor] == operand.dtype;
        assert!(
            program.operands().zip(operands).all(has_its_type),
            "an operand does not have its type"
        );
        let backend = device.backend();
        let code = self.code.find(
            |known| *known == device,
            || (device, Compiled::new(backend, &self.plan, &*self.hints)),
        );
        let given = operands.iter().map(|operand| Given {
            strides: operand.layout.strides(),
            offset: operand.origin().offset,
        });
        let bound = bind::bind(
            &self.plan,
            code,
            sizes,
            &Vec::from_iter(given),
            backend.alignment(),
            &self.reports,
        )?;
        Ok(LaunchList::new(device, operands, bound))
    }
}
