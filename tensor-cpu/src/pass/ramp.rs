//! Adds and compares positions without writing them out, as causal masks and the edges of `pad` do.

use crate::simd::{Isa, Lanes, WIDTH, positions};
use indicial_ir::Op;

/// As the `step` of [`Lanes`], says that `start` is a [`Ramp`].
pub const RAMP: usize = usize::MAX;

/// Below this, comparing every lane is quicker than finding where each row flips.
pub const LEAST_ROW: usize = 32;

/// The lanes of a run, in rows.
#[derive(Clone, Copy)]
pub struct Shape {
    pub len: usize,
    pub rows: usize,
}

/// `i64`s in even steps: the first, its change per lane and its change per row. None of them overflows.
#[derive(Clone, Copy)]
pub struct Ramp([i64; 3]);

impl Shape {
    pub fn line(len: usize) -> Self {
        Self { len, rows: 1 }
    }

    pub fn total(self) -> usize {
        self.len * self.rows
    }
}

impl Ramp {
    pub fn new(parts: [i64; 3], shape: Shape) -> Option<Self> {
        Self(parts).extremes(shape).map(|_| Self(parts))
    }

    /// The least and the greatest value.
    fn extremes(self, Shape { len, rows }: Shape) -> Option<[i64; 2]> {
        let [first, step, row_step] = self.0;
        let across = step.checked_mul(len as i64 - 1)?;
        let down = row_step.checked_mul(rows as i64 - 1)?;
        let least = first.checked_add(across.min(0))?.checked_add(down.min(0))?;
        Some([
            least,
            first.checked_add(across.max(0))?.checked_add(down.max(0))?,
        ])
    }

    /// # Safety
    /// The lanes must be `i64`.
    unsafe fn of(lanes: Lanes) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            match lanes.step {
                RAMP => Some(lanes.start.cast::<Self>().read()),
                0 => Some(Self([lanes.start.cast::<i64>().read(), 0, 0])),
                _ => None,
            }
        }
    }

    /// # Safety
    /// `register` must be one.
    pub unsafe fn keep_in(self, register: *mut u8) -> Lanes {
        // SAFETY: the caller's promise.
        unsafe { register.cast::<Self>().write(self) };
        Lanes {
            start: register,
            step: RAMP,
        }
    }

    /// Turns a ramp into its lanes.
    ///
    /// # Safety
    /// It must lie in a register.
    pub unsafe fn write_out(lanes: &mut Lanes, shape: Shape, isa: Isa) {
        let register = lanes.start.cast::<i64>().cast_mut();
        // SAFETY: the caller's promise.
        unsafe {
            let Self(parts) = register.cast::<Self>().read();
            positions::ramp(
                isa,
                std::slice::from_raw_parts_mut(register, shape.total()),
                shape.len,
                parts,
            );
        }
        lanes.step = 1;
    }

    fn combined(
        self,
        other: Self,
        op: impl Fn(i64, i64) -> Option<i64>,
        shape: Shape,
    ) -> Option<Self> {
        let [a, b, c] = [0, 1, 2].map(|n| op(self.0[n], other.0[n]));
        Self::new([a?, b?, c?], shape)
    }
}

pub fn takes_ramps(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Add | Sub | Mul | Neg | Abs | Lt | Le | Gt | Ge | Eq | Ne
    )
}

/// Applies such an operation to ramps and uniform values. `None` if it must be done lane by lane after all.
///
/// # Safety
/// The arguments must be `i64`, and `out` a register.
pub unsafe fn apply(op: Op, arguments: &[Lanes], shape: Shape, out: *mut u8) -> Option<Lanes> {
    // SAFETY: the caller's promise.
    let (left, right) = unsafe { (Ramp::of(arguments[0])?, Ramp::of(*arguments.last()?)?) };
    let times = |ramp: Ramp, factor| ramp.combined(Ramp([factor; 3]), i64::checked_mul, shape);
    let result = match (op, left.0, right.0) {
        (Op::Add, ..) => left.combined(right, i64::checked_add, shape)?,
        (Op::Mul, _, [factor, 0, 0]) => times(left, factor)?,
        (Op::Mul, [factor, 0, 0], _) => times(right, factor)?,
        (Op::Mul, ..) => return None,
        (Op::Neg, ..) => times(left, -1)?,
        (Op::Abs, ..) => match left.extremes(shape)? {
            [least, _] if least >= 0 => left,
            [_, most] if most <= 0 => times(left, -1)?,
            _ => return None,
        },
        _ => left.combined(right, i64::checked_sub, shape)?,
    };
    // SAFETY: the caller's promise.
    unsafe {
        match op {
            Op::Add | Op::Sub | Op::Mul | Op::Neg | Op::Abs => Some(result.keep_in(out)),
            _ => compare(op, result, shape, out),
        }
    }
}

/// Compares the difference of two ramps with zero.
///
/// # Safety
/// `flags` must be a register.
unsafe fn compare(op: Op, difference: Ramp, shape: Shape, flags: *mut u8) -> Option<Lanes> {
    let [below, at, above] = [
        matches!(op, Op::Lt | Op::Le | Op::Ne),
        matches!(op, Op::Le | Op::Ge | Op::Eq),
        matches!(op, Op::Gt | Op::Ge | Op::Ne),
    ]
    .map(u8::from);
    let [least, most] = difference.extremes(shape)?;
    let cases = [
        (least < 0, below),
        (least <= 0 && most >= 0, at),
        (most > 0, above),
    ];
    let mut outcomes = cases.iter().filter(|it| it.0).map(|it| it.1);
    let only = outcomes
        .next()
        .filter(|&first| outcomes.all(|it| it == first));
    // SAFETY: the caller's promise; a register holds a run, and at least a group.
    let all = unsafe { std::slice::from_raw_parts_mut(flags, shape.total().max(WIDTH)) };
    if let Some(only) = only {
        all[..WIDTH].fill(only);
        return Some(Lanes {
            start: flags,
            step: 0,
        });
    }
    let [first, step, row_step] = difference.0;
    if shape.len < LEAST_ROW || step.unsigned_abs() > 1 || least == i64::MIN {
        return None;
    }
    for (number, row) in all.chunks_exact_mut(shape.len).enumerate() {
        let first = first + row_step * number as i64;
        // The lane at which the difference is zero, and what comes before and after it.
        let (zero, before, after) = match step {
            1 => (-first, below, above),
            -1 => (first, above, below),
            _ => (-1, at, [below, at, above][(first.signum() + 1) as usize]),
        };
        let (early, late) = row.split_at_mut(zero.clamp(0, shape.len as i64) as usize);
        early.fill(before);
        late.fill(after);
        if let Some(lane) = late.first_mut().filter(|_| zero >= 0) {
            *lane = at;
        }
    }
    Some(Lanes {
        start: flags,
        step: 1,
    })
}
