//! Formats that store floats in blocks of small integers, with scales.
//!
//! To the planner and the binder, each is an element type like `bf16`: stored so, and computed as `f32`. Its elements count
//! as one byte each, so an offset in bytes is the number of an element. Only a load looks for the block that holds it.

use crate::DType;
use std::fmt;

/// Hands a macro each format's name, the elements and the bytes of a block, and its documentation.
macro_rules! quantizations {
    ($then:ident $($more:tt)*) => {
        $then! {
            $($more)*
            Q8_0 32 34 "8 bits, and a scale for each 32 elements."
            Q4_0 32 18 "4 bits, and a scale for each 32 elements."
            Q5_0 32 22 "5 bits, and a scale for each 32 elements."
            Q4_K 256 144 "4 bits, and a scale and an offset for each 32 elements, in blocks of 256."
            Q5_K 256 176 "5 bits, and a scale and an offset for each 32 elements, in blocks of 256."
            Q6_K 256 210 "6 bits, and a scale for each 16 elements, in blocks of 256."
        }
    };
}
pub(crate) use quantizations;

macro_rules! define {
    ($($Format:ident $len:literal $bytes:literal $doc:literal)*) => {
        /// A way to store floats in blocks, under the name and in the layout that GGUF files give it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "everyone knows them by these names")]
        pub enum Quantization {
            $(#[doc = $doc] $Format,)*
        }

        impl Quantization {
            /// The elements in a block. A row of a matrix is a whole number of blocks.
            pub const fn block_len(self) -> usize {
                match self { $(Self::$Format => $len,)* }
            }

            /// The size of a block in bytes.
            pub const fn block_bytes(self) -> usize {
                match self { $(Self::$Format => $bytes,)* }
            }

            #[doc(hidden)]
            pub const fn dtype(self) -> DType {
                match self { $(Self::$Format => DType::$Format,)* }
            }
        }

        impl DType {
            #[doc(hidden)]
            #[inline]
            pub const fn quantization(self) -> Option<Quantization> {
                match self { $(Self::$Format => Some(Quantization::$Format),)* _ => None }
            }
        }
    };
}

quantizations!(define);

impl fmt::Display for Quantization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.dtype().name())
    }
}
