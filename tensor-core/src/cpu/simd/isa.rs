//! Instruction sets, chosen at run time.

use fearless_simd::{Level, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    /// What every CPU of the architecture has: SSE2 on x86-64, NEON on AArch64.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// Those that this CPU has, worst first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let extensions =
            [Level::new().as_avx2().map(|_| Self::Avx2), Level::new().as_avx512().map(|_| Self::Avx512)];
        #[cfg(not(target_arch = "x86_64"))]
        let extensions = [None];
        [Self::Baseline].into_iter().chain(extensions.into_iter().flatten())
    }

    /// Whether it has a fused multiply-add. Bodies are compiled only for those that do.
    pub fn has_fma(self) -> bool {
        with_target!(self, S => S::FMA)
    }

    pub fn best() -> Self {
        Self::available().last().unwrap_or(Self::Baseline)
    }
}

/// An instruction set as a type. A value of it proves that the CPU has the set.
pub trait Target: Simd {
    const FMA: bool;
    /// The set for loops that matter too little to be compiled for the widest vectors as well.
    type Modest: Target;

    /// # Panics
    /// If the CPU does not have the set.
    fn token() -> Self;
}

macro_rules! targets {
    ($(#[$cfg:meta] $Type:ty, $fma:literal, $Modest:ty, $token:expr;)*) => {$(
        #[$cfg]
        impl Target for $Type {
            const FMA: bool = $fma;
            type Modest = $Modest;

            #[inline(never)]
            fn token() -> Self {
                let token: fn(Level) -> Option<Self> = $token;
                token(Level::new()).expect("the CPU has the instruction set")
            }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
pub use fearless_simd::{Avx2, Avx512, Sse2 as Baseline};

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub use fearless_simd::Fallback as Baseline;
#[cfg(target_arch = "aarch64")]
pub use fearless_simd::Neon as Baseline;

targets! {
    #[cfg(target_arch = "x86_64")] Baseline, false, Self, Level::as_sse2;
    #[cfg(target_arch = "x86_64")] Avx2, true, Self, Level::as_avx2;
    #[cfg(target_arch = "x86_64")] Avx512, true, Avx2, Level::as_avx512;
    #[cfg(target_arch = "aarch64")] Baseline, true, Self, Level::as_neon;
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))] Baseline, false, Self, |_| Some(Self::new());
}

/// Evaluates an expression with `$S` as the [`Target`] type of an [`Isa`].
macro_rules! with_target {
    ($isa:expr, $S:ident => $value:expr) => {
        match $isa {
            $crate::cpu::Isa::Baseline => {
                type $S = $crate::cpu::simd::isa::Baseline;
                $value
            }
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::Isa::Avx2 => {
                type $S = $crate::cpu::simd::isa::Avx2;
                $value
            }
            #[cfg(target_arch = "x86_64")]
            $crate::cpu::Isa::Avx512 => {
                type $S = $crate::cpu::simd::isa::Avx512;
                $value
            }
        }
    };
}

/// Compiles a block with the instructions of the [`Target`] `$S`.
macro_rules! vectorised {
    ($S:ty, $simd:pat => $body:expr) => {{
        let token = <$S as $crate::cpu::simd::isa::Target>::token();
        let $simd = token;
        fearless_simd::Simd::vectorize(
            token,
            #[inline(always)]
            move || $body,
        )
    }};
}

pub(crate) use {vectorised, with_target};
