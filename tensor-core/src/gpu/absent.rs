//! Without the back end there is no GPU, so these types have no values.

use crate::{Device, Result};
use indicial_runtime::Array;

pub enum Gpu {}
pub enum Graph {}
pub enum Bundle {}

#[expect(dead_code, reason = "only a GPU reads it")]
pub enum Seed<'a> {
    Known(u64),
    Stored(&'a Array),
}

type StepFunction<'a> = &'a mut dyn FnMut(&mut Vec<Array>, Vec<Array>) -> Vec<Array>;

pub fn of(_: &Device) -> Option<&'static Gpu> {
    None
}

impl Gpu {
    pub fn fixes_draws(&self, _: &Seed) -> bool {
        match *self {}
    }

    pub fn fetch_seed(&self, _: &Array, _: indicial_runtime::Device) -> Result<Array> {
        match *self {}
    }

    pub fn draw_flags(&self, _: Seed, _: &[usize], _: [u64; 2]) -> Result<[Array; 2]> {
        match *self {}
    }
}

impl Graph {
    pub fn capture(gpu: &Gpu, _: &[Array], _: &[Array], _: StepFunction) -> Result<Self> {
        match *gpu {}
    }

    pub fn capture_in_place(
        gpu: &Gpu,
        _: &mut [Array],
        _: &[Array],
        _: StepFunction,
    ) -> Result<Self> {
        match *gpu {}
    }

    pub fn resume(&self, _: usize, _: &mut Array) -> Result<bool> {
        match *self {}
    }

    pub fn state_len(&self) -> usize {
        match *self {}
    }

    pub fn replay(&mut self, _: &[Array]) -> Result<Vec<Array>> {
        match *self {}
    }

    pub fn state(&self) -> Result<Vec<Array>> {
        match *self {}
    }
}

impl Bundle {
    pub fn open(gpu: &Gpu) -> Option<Self> {
        match *gpu {}
    }

    pub fn next_task(&mut self) -> Result<()> {
        match *self {}
    }

    pub fn close(self) -> Result<()> {
        match self {}
    }
}
