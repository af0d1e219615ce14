//! The quickest path: a small call that is one loop over its operands where they lie.
//!
//! A call site remembers a few of these, and then finds one by the operands alone.

use super::{Address, MOST_LANES, Points, Product, Shortcut, Step};
use crate::{
    DType, Layout,
    cpu::{
        Code, Settings,
        pass::OneLoop,
        simd::{Lanes, Matmul},
    },
    raw::RawTensor,
    storage::Reserve,
    trace::Stopwatch,
};
use smallvec::SmallVec;
use std::sync::OnceLock;

pub struct Lones([OnceLock<Box<Lone>>; 4]);

pub struct Lone {
    settings: Settings,
    layouts: Vec<Layout>,
    result: Layout,
    work: Work,
}

enum Work {
    Map(OneLoop, SmallVec<[Address; MOST_LANES]>, usize),
    Product([Address; 2], Product),
}

impl Lones {
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; 4])
    }

    /// Whether a call with these operands needs nothing done but its arithmetic.
    #[inline]
    fn is_plain(operands: &[&RawTensor]) -> bool {
        operands
            .iter()
            .all(|operand| operand.dtype() == DType::F32 && operand.track.is_none() && operand.is_on_host())
            && !Reserve::is_open()
            && !Stopwatch::is_wanted()
    }

    #[inline(always)]
    pub fn find(&self, operands: &[&RawTensor]) -> Option<&Lone> {
        for slot in &self.0 {
            let lone = slot.get()?;
            if operands.len() == lone.layouts.len()
                && operands
                    .iter()
                    .zip(&lone.layouts)
                    .all(|(operand, layout)| operand.layout().is_same_but_offset(layout))
                && lone.settings == Settings::current()
            {
                return Self::is_plain(operands).then_some(lone);
            }
        }
        None
    }

    /// Keeps what `make` gives for these operands, if there is room.
    pub fn learn(&self, operands: &[&RawTensor], make: impl FnOnce() -> Option<Lone>) {
        if let Some(slot) = self.0.iter().find(|slot| slot.get().is_none())
            && Self::is_plain(operands)
            && let Some(lone) = make()
        {
            _ = slot.set(lone.into());
        }
    }
}

impl Lone {
    pub(super) fn of(shortcut: &Shortcut, code: &Code, layouts: &[Layout]) -> Option<Self> {
        let ([result], [(steps, _)]) = (&shortcut.results[..], &shortcut.kernels[..]) else { return None };
        let operand = |address: &Address| (address.base < layouts.len()).then_some(*address);
        let is_result = |address: &Address| (address.base, address.offset) == (layouts.len(), 0);
        let work = match &steps[..] {
            [Step::Map { routine: (step, pass), len, inputs, outputs, copies }]
                if copies.is_empty() && matches!(&outputs[..], [Some(out)] if is_result(out)) =>
            {
                let adjacent = |points: &Points| {
                    if let Points::Adjacent(first) = points { operand(first) } else { None }
                };
                let inputs = inputs.iter().map(adjacent).collect::<Option<_>>()?;
                Work::Map(code.routine(*step, *pass).as_one_loop()?, inputs, *len)
            }
            [Step::Product([left, right, out], product)] if is_result(out) => {
                Work::Product([operand(left)?, operand(right)?], *product)
            }
            _ => return None,
        };
        Some(Self { settings: Settings::current(), layouts: layouts.into(), result: result.clone(), work })
    }

    /// `None` if memory is short, which the long way reports.
    ///
    /// # Safety
    /// [`Lones::find`] must have given it for these operands.
    #[inline(always)]
    pub unsafe fn run(&self, operands: &[&RawTensor]) -> Option<RawTensor> {
        let at =
            |address: &Address| operands[address.base].origin().cast::<f32>().wrapping_offset(address.offset);
        // SAFETY: the addresses were proved for operands with these layouts, and the loop defines the whole result.
        unsafe {
            RawTensor::filled_by(DType::F32, &self.result, |out| match &self.work {
                Work::Map(run, inputs, len) => {
                    let mut lanes = [Lanes { step: 1, ..Lanes::UNUSED }; MOST_LANES];
                    lanes.iter_mut().zip(inputs).for_each(|(lanes, first)| lanes.start = at(first).cast());
                    run.call(&lanes, out, *len);
                    true
                }
                Work::Product([left, right], Product(form)) => {
                    Product(Matmul { left: at(left), right: at(right), out: out.cast(), ..*form })
                        .run(self.settings.isa)
                        .is_ok()
                }
            })
        }
    }
}
