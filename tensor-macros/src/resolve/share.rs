//! Values that a user's function names.
//!
//! Most are written out at each use, and the planner computes equal parts once. A value that reduces, or whose copies
//! would make the formula large, becomes a statement of its own.

use indicial_ir::{function::Class, rewrite::Rewrite, *};
use std::collections::{BTreeSet, HashMap};

/// The most nodes that the copies of one value may have together.
const MOST_COPIED: usize = 96;

/// Where a value is evaluated.
pub struct Surroundings<'a> {
    pub scope: Vec<IndexId>,
    /// The conditions of the branches that it is in. `None` for one that has no formula.
    pub guards: &'a [Option<Expr>],
    /// The index of the loop that it is in.
    pub time: Option<IndexId>,
}

/// Adds a statement that defines the value and returns the read of it, if that is better than so many copies.
pub fn stored(
    program: &mut Program,
    value: &Expr,
    uses: usize,
    at: &Surroundings,
) -> Option<Access> {
    let mut size = 0;
    let mut reduces = false;
    let mut reads = false;
    value.walk(&mut |part| {
        size += 1;
        reduces |= matches!(part, Expr::Reduce(..) | Expr::Along(..));
        reads |= matches!(part, Expr::Read(_) | Expr::Pad(..));
    });
    let is_worth_it = match uses {
        // Its reads may be all that gives an index a range. The planner drops the rest.
        0 => reads,
        1 => false,
        _ => (reduces || (size > 1 && size * uses > MOST_COPIED)) && has_own_type(value),
    };
    is_worth_it.then_some(())?;

    let mut value = value.clone();
    if uses == 0 {
        let never = Expr::Literal(Scalar::Bool(false));
        value = Op::And.of([never, value.cast(DType::Bool)]);
    } else {
        for guard in at.guards.iter().rev() {
            value = match is_bool(&value)? {
                true => Op::And.of([guard.clone()?, value]),
                false => Op::Select.of([guard.clone()?, value, Expr::int(0)]),
            };
        }
    }
    let free = value.free_indices();
    let mut axes: Vec<_> = at
        .scope
        .iter()
        .copied()
        .filter(|it| free.contains(it))
        .collect();
    axes.sort_by_key(|&index| program.indices[index].range != Range::Leading);
    let read = Access::whole(program.add_tensor("argument", Role::Defined), axes);
    let statement = Statement {
        target: read.clone(),
        mode: Mode::Define,
        value,
    };
    let statement = match uses {
        0 => statement,
        _ => own_indices(program, &statement, at.time).statement(&statement),
    };
    program.statements.push(statement);
    Some(read)
}

/// Whether the value keeps its type whatever it meets, which a stored one does.
fn has_own_type(value: &Expr) -> bool {
    match value {
        Expr::Literal(_) | Expr::Number(_) => false,
        Expr::Call(op, _) if matches!(op.class(), Class::Compare | Class::Logic) => true,
        Expr::Call(Op::Select, arguments) => arguments[1..].iter().any(has_own_type),
        Expr::Call(..) | Expr::Reduce(..) | Expr::Along(..) => {
            value.children().iter().any(has_own_type)
        }
        _ => true,
    }
}

/// `None` if that depends on a tensor's type.
fn is_bool(value: &Expr) -> Option<bool> {
    match value {
        Expr::Literal(literal) => Some(literal.dtype() == DType::Bool),
        Expr::Cast(Type::Fixed(dtype), _) => Some(*dtype == DType::Bool),
        Expr::Call(Op::Select, arguments) => arguments[1..].iter().find_map(is_bool),
        Expr::Call(op, both) if op.class() == Class::Bitwise => both.iter().find_map(is_bool),
        Expr::Call(op, _) => Some(matches!(op.class(), Class::Compare | Class::Logic)),
        Expr::Reduce(reducer, ..) => Some(reducer.class() == Class::Logic),
        Expr::Index(_) | Expr::Along(..) => Some(false),
        _ => None,
    }
}

/// New indices for those on the left whose range the statement knows by itself.
fn own_indices(program: &mut Program, statement: &Statement, time: Option<IndexId>) -> Renaming {
    let mut whole = BTreeSet::new();
    statement.for_each_read(&mut |read| {
        let alone = read
            .subscripts
            .iter()
            .filter(|it| matches!(it, Subscript::Whole(_)));
        whole.extend(alone.flat_map(Subscript::members).copied());
    });
    let indices = statement.target.indices().into_iter();
    let own = indices.filter(|&index| whole.contains(&index) && Some(index) != time);
    let copy = |index: IndexId| {
        let Index { name, range } = program.indices[index].clone();
        (index, program.add_index(name, range))
    };
    Renaming(own.map(copy).collect())
}

struct Renaming(HashMap<IndexId, IndexId>);

impl Rewrite for Renaming {
    fn access(&mut self, access: &Access) -> Access {
        access.rename(&|index| self.index(index))
    }

    fn index(&self, index: IndexId) -> IndexId {
        self.0.get(&index).copied().unwrap_or(index)
    }

    fn int(&self, int: &Int) -> Int {
        int.clone()
    }
}
