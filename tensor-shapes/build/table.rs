//! The size table: the two-way map between `Const<N>` and typenum's numbers.

use crate::QUIET;
use std::{collections::BTreeSet, fmt::Write};

/// The reverse table has one self type per value of this many low bits. Coherence compares only the
/// impls of one self type, so this divides a quadratic cost.
const LOW_BITS: u32 = 6;
const BUCKETS: u64 = 1 << LOW_BITS;

fn sizes() -> BTreeSet<u64> {
    let multiples = |step: u64, count: u64| (1..=count).map(move |k| k * step);
    (0..=4096)
        .chain(multiples(64, 512))
        .chain(multiples(1000, 256))
        .chain(multiples(1024, 256))
        .chain((0..32).map(|power| 1 << power))
        .collect()
}

fn number(n: u64) -> String {
    if n == 0 {
        "UTerm".into()
    } else {
        format!("UInt<{}, B{}>", number(n >> 1), n & 1)
    }
}

pub fn impls() -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    for low in 0..BUCKETS {
        let bits: String = (0..LOW_BITS)
            .map(|bit| format!("B{}, ", low >> bit & 1))
            .collect();
        writeln!(
            out,
            "pub struct Bucket{low}; impl LowBits for ({bits}) {{ type Bucket = Bucket{low}; }}"
        )?;
    }
    for n in sizes() {
        writeln!(
            out,
            "{QUIET} impl ToNumber for Const<{n}> {{ type Number = {}; }}",
            number(n)
        )?;
        let head = if n < BUCKETS {
            format!("ToDim for {}", number(n))
        } else {
            format!(
                "HighBits<{}> for Bucket{}",
                number(n >> LOW_BITS),
                n % BUCKETS
            )
        };
        writeln!(out, "{QUIET} impl {head} {{ type Dim = Const<{n}>; }}")?;
    }
    Ok(out)
}
