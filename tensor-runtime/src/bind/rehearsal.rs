//! What a back end needs to try a launch on made-up memory, while it binds it.

use super::{frame::Frame, uniforms::Uniforms};
use crate::launch::Address;
use indicial_ir::DType;
use smallvec::SmallVec;

/// The part of a buffer that the frame's tensors show, and a place in it.
pub struct Footprint {
    pub buffer: usize,
    pub dtype: DType,
    pub bytes: usize,
    /// The bytes before the address. It has the alignment that the address has, and may lie outside.
    pub before: isize,
}

impl Frame<'_> {
    pub fn footprint(&self, address: Address) -> Footprint {
        let (mut low, mut high, mut found) = (isize::MAX, isize::MIN, DType::U8);
        for (tensor, (dtype, placement)) in self.tensors.iter().enumerate() {
            let Some(placement) = placement
                .as_ref()
                .filter(|it| it.origin.buffer == address.buffer)
            else {
                continue;
            };
            let size = dtype.size() as isize;
            let axes = self.shape(tensor).iter().zip(&placement.strides);
            let reaches = axes.map(|(&len, stride)| len.saturating_sub(1) as isize * stride * size);
            let start = placement.origin.offset;
            low = low.min(start + reaches.clone().filter(|&it| it < 0).sum::<isize>());
            high = high.max(start + reaches.filter(|&it| it > 0).sum::<isize>() + size);
            found = *dtype;
        }
        let start = Address {
            offset: low,
            ..address
        };
        low -= self
            .residue(start)
            .rem_euclid(self.target.device.backend().alignment() as isize);
        Footprint {
            buffer: address.buffer as usize,
            dtype: found,
            bytes: high.abs_diff(low),
            before: address.offset.wrapping_sub(low),
        }
    }

    /// The uniform values of the call that is being bound. The list does not come to depend on them.
    pub fn present_uniforms(&self) -> Vec<u64> {
        let uniforms = Uniforms::new(self.plan, |int| self.sizes.int(int));
        (uniforms.values(|slot| self.sizes.numbers[slot], &mut SmallVec::new())).to_vec()
    }
}
