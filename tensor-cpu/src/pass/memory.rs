//! The memory of a task.

use indicial_runtime::launch::{Arguments, Location, Origin};

/// All the memory that one task can name.
#[derive(Clone, Copy)]
pub struct TaskMemory<'a> {
    pub arguments: &'a Arguments<'a>,
    pub scratch: *mut u8,
}

impl TaskMemory<'_> {
    #[inline(always)]
    pub fn locate(self, origin: Origin) -> Location {
        match origin {
            Origin::Tensor(address) => self.arguments.locate(address),
            _ => Location {
                handle: self.pointer(origin),
                offset: 0,
            },
        }
    }

    #[inline(always)]
    pub fn pointer(self, origin: Origin) -> *mut u8 {
        match origin {
            Origin::Tensor(address) => self.arguments.locate(address).pointer(),
            Origin::Local(offset) => self.scratch.wrapping_offset(offset),
            Origin::Uniform(slot) => (&raw const self.arguments.uniforms[slot]).cast_mut().cast(),
        }
    }
}

/// Where the offsets of a form count from in one task.
#[derive(Clone, Copy)]
pub struct Base {
    pub start: *mut u8,
    pub buffer: *mut u8,
    pub element_bytes: isize,
}

impl Base {
    #[inline(always)]
    pub fn pointer(self, offset: i64) -> *mut u8 {
        self.start
            .wrapping_offset((offset as isize).wrapping_mul(self.element_bytes))
    }
}
