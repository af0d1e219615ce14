//! Instruction sets, chosen at run time.

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Set);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Set {
    /// What every CPU of the architecture has: SSE2 on x86-64, NEON on AArch64.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// Worst first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let extensions = {
            use super::vector::{Avx2, Avx512};
            [
                Avx2::is_detected().then_some(Set::Avx2),
                Avx512::is_detected().then_some(Set::Avx512),
            ]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let extensions = [None];
        [Set::Baseline]
            .into_iter()
            .chain(extensions.into_iter().flatten())
            .map(Self)
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self(Set::Baseline))
    }

    /// Whether it has a fused multiply-add. Bodies are compiled only for those that do.
    pub fn has_fma(self) -> bool {
        with_target!(self, S => <S as super::vector::Vector>::FMA)
    }

    /// Whether it multiplies pairs of `bf16`.
    pub(crate) fn has_pairs(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        return self.0 == Set::Avx512 && super::vector::Pairs::is_detected();
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

    /// Whether it adds up products of 16-bit integers.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_integer_products(self) -> bool {
        self.0 == Set::Avx512 && super::vector::Vnni::is_detected()
    }

    #[inline(always)]
    pub(crate) fn set(self) -> Set {
        self.0
    }
}

/// Evaluates an expression with `$S` as the `Target` type of an [`Isa`].
macro_rules! with_target {
    ($isa:expr, $S:ident => $value:expr) => {
        match $isa.set() {
            $crate::simd::isa::Set::Baseline => {
                type $S = $crate::simd::vector::Baseline;
                $value
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::isa::Set::Avx2 => {
                type $S = $crate::simd::vector::Avx2;
                $value
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::isa::Set::Avx512 => {
                type $S = $crate::simd::vector::Avx512;
                $value
            }
        }
    };
}

/// Compiles a block with the instructions of the `Vector` `$S`, which the CPU must have.
macro_rules! vectorised {
    ($S:ty, $body:expr) => {
        <$S as $crate::simd::vector::Vector>::enter(
            #[inline(always)]
            move || $body,
        )
    };
}

pub(crate) use {vectorised, with_target};
