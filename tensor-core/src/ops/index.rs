//! Reads and writes at positions that a tensor holds.

use super::{
    Call, Key,
    join::concat,
    order::{Side, search},
    read,
    reshape::reshape,
    shape_error,
    view::View,
    whole,
};
use crate::{Result, fallible, raw::RawTensor, site::Argument};
use indicial_ir::*;

/// How a tensor of positions lines up with the tensor that it indexes.
#[derive(Clone, Copy, PartialEq)]
pub enum Positions {
    /// One for each element of the other side.
    PerElement,
    /// A list that serves every line along the axis.
    List,
}

/// The access to `tensor` at the positions in tensor 1.
fn looked_up(tensor: TensorId, indices: &[IndexId], axis: usize, positions: Positions) -> Access {
    let own = if positions == Positions::List {
        &indices[axis..=axis]
    } else {
        indices
    };
    let mut access = Access::whole(tensor, indices.iter().copied());
    let atom = Atom::Lookup(Access::whole(1, own.iter().copied()));
    access.subscripts[axis] = Subscript::Sum(vec![Term {
        factor: Int::Literal(1),
        atom,
    }]);
    access
}

#[track_caller]
pub fn gather(
    x: &RawTensor,
    axis: usize,
    ids: &RawTensor,
    positions: Positions,
) -> Result<RawTensor> {
    let (name, rank) = (
        if positions == Positions::List {
            "index_select"
        } else {
            "gather"
        },
        x.sizes().len(),
    );
    Call {
        name,
        key: Key::from_slice(&[rank as u8, axis as u8]),
        inputs: &[x, ids],
        ..Call::default()
    }
    .value(|recipe| {
        recipe.program.tensors[1].name = "positions".into();
        let indices = recipe.axes(rank);
        recipe.result(
            whole(&indices),
            Expr::Read(looked_up(0, &indices, axis, positions)),
        );
    })
}

#[track_caller]
pub fn scatter_add(
    place: &mut RawTensor,
    axis: usize,
    ids: &RawTensor,
    source: &RawTensor,
    positions: Positions,
) -> Result<()> {
    let (name, rank) = (
        if positions == Positions::List {
            "index_add"
        } else {
            "scatter_add"
        },
        place.sizes().len(),
    );
    let call = Call {
        name,
        key: Key::from_slice(&[rank as u8, axis as u8]),
        inputs: &[source, ids],
        place: Some(place),
        arguments: &[],
    };
    let outcome = call.run(|recipe| {
        recipe.program.tensors[1].name = "positions".into();
        let indices = recipe.axes(rank);
        recipe.write(
            looked_up(2, &indices, axis, positions),
            Mode::Update(Op::Add),
            read(0, &indices),
        );
    });
    outcome.map(drop)
}

#[track_caller]
pub fn one_hot(ids: &RawTensor, classes: usize) -> Result<RawTensor> {
    let (rank, arguments) = (ids.sizes().len(), [Argument::new(classes)]);
    Call {
        name: "one_hot",
        key: Key::from_slice(&[rank as u8]),
        inputs: &[ids],
        place: None,
        arguments: &arguments,
    }
    .value(|recipe| {
        // The detour through a table makes a class out of range an error, not a row of zeros.
        let class = recipe.ranged(0);
        let table = recipe.temporary(whole(&[class]), Expr::Index(class));
        let (mut indices, class) = (recipe.axes(rank), recipe.ranged(0));
        let position = Term {
            factor: Int::Literal(1),
            atom: Atom::Lookup(Access::whole(0, indices.iter().copied())),
        };
        let checked = Expr::Read(Access {
            tensor: table,
            subscripts: vec![Subscript::Sum(vec![position])],
        });
        indices.push(class);
        recipe.result(whole(&indices), Op::Eq.of([checked, Expr::Index(class)]));
    })
}

/// The elements of `x` where `mask` is true, in row-major order.
#[track_caller]
pub fn masked_select(x: &RawTensor, mask: &RawTensor) -> Result<RawTensor> {
    if x.sizes() != mask.sizes() {
        return shape_error(format!(
            "`masked_select`: the tensor is {:?}, but the mask is {:?}",
            x.sizes(),
            mask.sizes()
        ));
    }
    let ids = set_positions(&reshape(mask, &[mask.layout().len()], true)?)?;
    gather(
        &reshape(x, &[x.layout().len()], true)?,
        0,
        &ids,
        Positions::List,
    )
}

/// The positions where a vector is true.
#[track_caller]
pub fn set_positions(mask: &RawTensor) -> Result<RawTensor> {
    if mask.device().is_cpu() {
        let set = (0i64..)
            .zip(mask.to_vec::<bool>()?)
            .filter(|&(_, is_set)| is_set);
        let ids = fallible::collected(set.map(|(at, _)| at), "selected positions")?;
        let count = ids.len();
        return RawTensor::from_vec(ids, &[count]);
    }
    // The n-th of them is where the running count first exceeds n.
    let call = |step, inputs, arguments| Call {
        name: "masked_select",
        key: Key::from_slice(&[step]),
        inputs,
        place: None,
        arguments,
    };
    let inputs = [mask];
    let counts = call(0, &inputs, &[]).value(|recipe| {
        let all = recipe.axes(1);
        recipe.result(
            whole(&all),
            Expr::Along(
                Along::CumSum,
                all.clone(),
                read(0, &all).cast(DType::I64).into(),
            ),
        );
    })?;
    let last = mask
        .layout()
        .len()
        .checked_sub(1)
        .map(|last| counts.view(&[], &[], last)?.to_vec::<i64>());
    let arguments = [Argument::new(last.transpose()?.map_or(0, |last| last[0]))];
    let ranks = call(1, &inputs, &arguments).value(|recipe| {
        let rank = recipe.ranged(0);
        recipe.result(whole(&[rank]), Expr::Index(rank));
    })?;
    search("masked_select", &counts, &ranks, Side::Right, false)
}

/// Zeroes each matrix above its `diagonal`, or below it.
#[track_caller]
pub fn triangle(x: &RawTensor, diagonal: isize, keeps_lower: bool) -> Result<RawTensor> {
    let (name, compare) = if keeps_lower {
        ("tril", Op::Le)
    } else {
        ("triu", Op::Ge)
    };
    let (rank, dtype, arguments) = (x.sizes().len(), x.dtype(), [Argument::new(diagonal)]);
    Call {
        name,
        key: Key::from_slice(&[rank as u8, dtype as u8]),
        inputs: &[x],
        place: None,
        arguments: &arguments,
    }
    .value(|recipe| {
        let indices = recipe.axes(rank);
        let is_kept = compare.of([
            Expr::Index(indices[rank - 1]) - Expr::Index(indices[rank - 2]),
            Expr::Number(0),
        ]);
        recipe.result(
            whole(&indices),
            Op::Select.of([is_kept, read(0, &indices), Expr::int(0).cast(dtype)]),
        );
    })
}

/// Moves each element `shift` positions on along an axis. Those that leave it come back at its start.
#[track_caller]
pub fn roll(x: &RawTensor, axis: usize, shift: isize) -> Result<RawTensor> {
    let size = x.sizes()[axis];
    let moved = shift.checked_rem_euclid(size as isize).unwrap_or(0) as usize;
    let part = |start, len| View::narrowed("roll", x.sizes(), axis, start, len)?.of(x);
    concat(
        "roll",
        &[&part(size - moved, moved)?, &part(0, size - moved)?],
        axis,
    )
}

/// Each position of an axis `count` times in a row.
#[track_caller]
pub fn repeat(x: &RawTensor, axis: usize, count: usize) -> Result<RawTensor> {
    let rank = x.sizes().len();
    let call = Call {
        name: "repeat",
        key: Key::from_slice(&[rank as u8, axis as u8]),
        inputs: &[x],
        place: None,
        arguments: &[Argument::new(count)],
    };
    call.value(|recipe| {
        let indices = recipe.axes(rank);
        let mut target = whole(&indices);
        target[axis] = Subscript::Group(vec![indices[axis], recipe.ranged(0)], None);
        recipe.result(target, read(0, &indices));
    })
}
