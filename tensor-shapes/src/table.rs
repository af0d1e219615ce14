//! The size table, written by `build.rs`: 0 to 4096, multiples of 64 to 32768, multiples of 1000 and
//! 1024 to 256 times that, and powers of two.

use crate::{Const, Dim, One};
use typenum::{B0, B1, U1, UInt, UTerm};

#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Const` in the size table")]
pub trait ToNumber {
    type Number;
}

#[diagnostic::on_unimplemented(message = "the result is not in the size table")]
pub trait ToDim {
    type Dim: Dim;
}

pub trait LowBits {
    type Bucket;
}

pub trait HighBits<High> {
    type Dim: Dim;
}

#[diagnostic::do_not_recommend]
impl ToNumber for One {
    type Number = U1;
}

#[diagnostic::do_not_recommend]
impl<Top, G, F, E, D, C, B, A, Bucket> ToDim
    for UInt<UInt<UInt<UInt<UInt<UInt<UInt<Top, G>, F>, E>, D>, C>, B>, A>
where
    (A, B, C, D, E, F): LowBits<Bucket = Bucket>,
    Bucket: HighBits<UInt<Top, G>>,
{
    type Dim = Bucket::Dim;
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
