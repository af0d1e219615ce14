//! Turns packed `f32`, which were `bf16`, into pairs of those along the depth. Each pair takes the place of the first
//! element that is free, and an odd element is paired with zero.

use super::{
    Isa,
    isa::{vectorised, with_target},
};

#[inline(always)]
fn pair(first: u32, second: u32) -> u32 {
    first >> 16 | second
}

/// For a panel whose `depth` rows have `width` elements each.
///
/// # Safety
/// All those must be valid.
pub unsafe fn join_rows(isa: Isa, panel: *mut u32, width: usize, depth: usize) {
    // SAFETY: the caller's promise. A row is written once it has been read.
    with_target!(isa, S => unsafe {
        vectorised!(S, for k in (0..depth).step_by(2) {
            for at in (0..width).step_by(16) {
                let row = |k: usize| panel.add(k * width + at).cast::<[u32; 16]>();
                let (first, second) = (row(k).read(), if k + 1 < depth { row(k + 1).read() } else { [0; 16] });
                row(k / 2).write(super::array(|n| pair(first[n], second[n])));
                super::prefetch(panel);
            }
        })
    })
}

/// For rows of `depth` elements, with room for a multiple of 16 each.
///
/// # Safety
/// All that room must be valid.
pub unsafe fn join_columns(isa: Isa, rows: *mut u32, pitch: usize, count: usize, depth: usize) {
    // SAFETY: the caller's promise. A group is written once it has been read.
    with_target!(isa, S => unsafe {
        vectorised!(S, for row in (0..count).map(|row| rows.add(row * pitch)) {
            if depth % 2 == 1 {
                row.add(depth).write(0);
            }
            for k in (0..depth).step_by(16) {
                let pairs = row.add(k).cast::<[[u32; 2]; 8]>().read();
                row.add(k / 2).cast::<[u32; 8]>().write(super::array(|n| pair(pairs[n][0], pairs[n][1])));
                super::prefetch(row);
            }
        })
    })
}
