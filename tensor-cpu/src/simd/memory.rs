//! Reads, writes and hints to the caches.

/// Debug builds check each `read_unaligned` and `write_unaligned` at a cost of several vector operations, but not
/// the field of a packed struct.
#[repr(C, packed)]
struct Unaligned<T>(T);

/// # Safety
/// That of [`std::ptr::read_unaligned`].
#[inline(always)]
pub unsafe fn read<T: Copy>(from: *const T) -> T {
    // SAFETY: the caller's promise.
    unsafe { (*from.cast::<Unaligned<T>>()).0 }
}

/// # Safety
/// That of [`std::ptr::write_unaligned`].
#[inline(always)]
pub unsafe fn write<T: Copy>(to: *mut T, value: T) {
    // SAFETY: the caller's promise.
    unsafe { (*to.cast::<Unaligned<T>>()).0 = value }
}

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction never faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

/// [`prefetch`] into the first-level cache, for a line that is needed very soon.
#[inline(always)]
pub fn prefetch_near<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

/// Copies memory past the caches where the CPU can, which spares it reading the lines that it overwrites.
///
/// # Safety
/// `runs` must give ranges as for `copy_nonoverlapping`, none of which reads or writes what another writes.
pub unsafe fn copy_past_caches(runs: impl Iterator<Item = (*const u8, *mut u8)>, bytes: usize) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: the caller's promise. Streamed stores are aligned, and the fence comes before any other access.
    unsafe {
        use std::arch::x86_64::{_mm_sfence, _mm_stream_si128};
        for (from, to) in runs {
            // Only whole lines are worth streaming.
            let start = (to.addr().wrapping_neg() % 64).min(bytes);
            let end = bytes - (bytes - start) % 64;
            from.copy_to_nonoverlapping(to, start);
            for line in (start..end).step_by(64) {
                for at in [line, line + 16, line + 32, line + 48] {
                    _mm_stream_si128(to.add(at).cast(), read(from.add(at).cast()));
                }
            }
            from.add(end)
                .copy_to_nonoverlapping(to.add(end), bytes - end);
        }
        _mm_sfence();
    }
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    // SAFETY: the caller's promise.
    runs.for_each(|(from, to)| unsafe { from.copy_to_nonoverlapping(to, bytes) });
}
