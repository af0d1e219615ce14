//! Ranks, the agreement of axes that share an index, and the shapes of new tensors.

use super::{Checks, Complaint, Demand, Known, Var, ranges};
use crate::{
    ast::{Form, LEADING, Size},
    bail,
    resolve::{Located, Number, Reach, Resolved, Use},
};
use indicial_ir::{IndexId, Program, Subscript, TensorId};
use quote::quote;
use std::collections::HashMap;
use syn::Result;

/// One subscript of an existing tensor. For `..`, the dim is a shape.
pub struct Axis<'a> {
    pub tensor: &'a str,
    pub dim: Var,
    pub subscript: &'a Subscript,
    pub written: &'a crate::ast::Subscript,
    pub reach: Reach,
}

/// Sets the shape of each defined tensor, and returns the dims of the indices whose range was inferred.
pub(super) fn check(
    checks: &mut Checks,
    resolved: &Resolved,
    known: &Known,
    tensors: &mut [(Var, Var)],
) -> Result<Vec<(IndexId, Var)>> {
    let mut shapes = Shapes {
        checks,
        program: &resolved.program,
        known,
        tensors,
        views: HashMap::new(),
        dims: HashMap::new(),
        sources: HashMap::new(),
    };
    let mut inferred = Vec::new();
    for (number, statement) in resolved.statements.iter().enumerate() {
        if let Some((time, range)) = resolved.loops.iter().find(|it| it.1.start == number) {
            shapes.foresee(*time, &resolved.statements[range.clone()])?;
        }
        let axes = shapes.axes(statement);
        shapes.agree(statement, &axes);
        inferred.extend(ranges::settle(
            shapes.checks,
            shapes.program,
            &mut shapes.dims,
            &axes,
        )?);
        shapes.require_ranges(statement)?;
        if let Some(definition) = &statement.definition {
            shapes.define(definition);
        }
    }
    Ok(inferred)
}

pub(super) struct Shapes<'a> {
    checks: &'a mut Checks,
    pub program: &'a Program,
    known: &'a Known,
    tensors: &'a mut [(Var, Var)],
    /// A tensor's dims for a number of subscripts, with or without `..`.
    pub views: HashMap<(TensorId, usize, bool), Vec<Var>>,
    pub dims: HashMap<IndexId, Var>,
    /// The tensor that gave an index its dim.
    pub sources: HashMap<IndexId, &'a str>,
}

pub fn view(used: &Use) -> (TensorId, usize, bool) {
    let subscripts = &used.written.subscripts;
    (
        used.access.tensor,
        subscripts.len(),
        subscripts
            .first()
            .is_some_and(|first| first.text == LEADING),
    )
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl<'a> Shapes<'a> {
    pub fn size(&mut self, size: Size) -> Var {
        match size {
            Size::Literal(size) => self.checks.constant(size.into()),
            Size::Value(host) => self.known.of(Number::Range, host),
        }
    }

    fn axes(&mut self, statement: &'a Located) -> Vec<Axis<'a>> {
        let mut axes = Vec::new();
        for used @ Use {
            access,
            written,
            reach,
        } in &statement.uses
        {
            let dims = self.dims_of(used);
            let tensor = &self.program.tensors[access.tensor].name;
            for ((subscript, written), &dim) in
                access.subscripts.iter().zip(&written.subscripts).zip(&dims)
            {
                axes.push(Axis {
                    tensor,
                    dim,
                    subscript,
                    written,
                    reach: *reach,
                });
            }
        }
        axes
    }

    /// The dim of each subscript of a tensor that has its shape.
    pub fn dims_of(&mut self, used: &Use) -> Vec<Var> {
        let dims = self.views.get(&view(used)).cloned();
        let dims = dims.unwrap_or_else(|| self.split(used));
        self.views.insert(view(used), dims.clone());
        dims
    }

    /// Checks the rank, which also yields a dim for each subscript.
    fn split(&mut self, used: &Use) -> Vec<Var> {
        let ((tensor, count, has_leading), span) = (view(used), used.written.brackets);
        let (name, mut shape) = (&self.program.tensors[tensor].name, self.tensors[tensor].0);
        let dims: Vec<_> = (usize::from(has_leading)..count)
            .map(|_| self.checks.unknown())
            .collect();
        if !has_leading {
            let message = format!(
                "`{name}` has #N axes but is given {}",
                counted(count, "index", "indices")
            );
            let arguments = vec![shape, self.checks.tuple(&dims)];
            let demand = Demand {
                rule: quote!(rules::Is),
                arguments,
                ranked: Some(shape),
                ..Demand::default()
            };
            self.checks.require(
                "Rank",
                demand,
                &Complaint::new(span, message, "its shape is `#0`"),
            );
            return dims;
        }
        let message = format!(
            "`{name}` needs at least {} after `..`, but its shape is `#0`",
            counted(dims.len(), "axis", "axes")
        );
        let bound = if dims.len() == 1 { "Last" } else { "Last2" };
        let complaint = Complaint::new(span, message, "too few axes")
            .note(format!("in generic code, add the bound `S: {bound}`"));
        for last in dims.rchunks(2) {
            let (leading, last) = (self.checks.unknown(), self.checks.tuple(last));
            let (arguments, shown) = (vec![shape, leading, last], vec![self.tensors[tensor].0]);
            self.checks.require(
                "Leading",
                Demand {
                    rule: quote!(rules::Splits),
                    arguments,
                    shown,
                    ..Demand::default()
                },
                &complaint,
            );
            shape = leading;
        }
        [shape].into_iter().chain(dims).collect()
    }

    fn agree(&mut self, statement: &Located, axes: &[Axis<'a>]) {
        for &(index, _, size) in &statement.indices {
            if let Some(size) = size {
                let dim = self.size(size);
                self.dims.insert(index, dim);
            }
        }
        for Axis {
            tensor,
            dim,
            subscript,
            written,
            ..
        } in axes
        {
            let &&Subscript::Whole(index) = subscript else {
                continue;
            };
            let Some(&first) = self.dims.get(&index) else {
                self.dims.insert(index, *dim);
                self.sources.insert(index, tensor);
                continue;
            };
            let name = &self.program.indices[index].name;
            let subject = if name == LEADING {
                "`..`".into()
            } else {
                format!("index `{name}`")
            };
            let complaint = match self.sources.get(&index) {
                Some(source) => Complaint::new(
                    written.span,
                    format!("{subject} is `#0` in `{source}` but `#1` in `{tensor}`"),
                    "sizes differ",
                ),
                None => Complaint::new(
                    written.span,
                    format!("{subject} has the range `#0` but is `#1` in `{tensor}`"),
                    "sizes differ",
                )
                .note(format!(
                    "an index that stands alone covers its whole axis; `0 + {name}` covers a part"
                )),
            };
            self.checks.agree_sizes(first, *dim, &complaint);
        }
    }

    fn require_ranges(&self, statement: &Located) -> Result<()> {
        let Some(&(index, span, _)) = statement
            .indices
            .iter()
            .find(|(index, ..)| !self.dims.contains_key(index))
        else {
            return Ok(());
        };
        match &self.program.indices[index].name[..] {
            LEADING => bail!(
                span,
                "`..` takes its axes from a tensor, but no tensor that this statement reads has it"
            ),
            name => bail!(
                span,
                "nothing gives index `{name}` a range: declare it, as in `{name} < n`"
            ),
        }
    }

    fn define(&mut self, definition: &Use) {
        let Use {
            access, written, ..
        } = definition;
        let name = &self.program.tensors[access.tensor].name;
        let mut dims = Vec::new();
        for (subscript, written) in access.subscripts.iter().zip(&written.subscripts) {
            let members: Vec<_> = subscript
                .members()
                .iter()
                .map(|index| self.dims[index])
                .collect();
            dims.push(match written.form {
                Form::Group(_, Some(size)) => {
                    let dim = self.size(size);
                    let axis = Axis {
                        tensor: name,
                        dim,
                        subscript,
                        written,
                        reach: Reach::Everywhere,
                    };
                    ranges::require_cover(self.checks, self.program, &self.dims, &axis);
                    dim
                }
                Form::Group(..) => {
                    let product = ranges::product(self.checks, &members);
                    let (group, factors) = (&written.text, ranges::factors(0..members.len()));
                    let complaint = Complaint::new(
                        written.span,
                        format!("cannot compute the size of `{group}`, which is {factors}"),
                        "not in the size table",
                    )
                    .note(format!("name the size, as in `{group} < n`"));
                    self.checks.compute(product, members, &complaint)
                }
                _ => members[0],
            });
        }
        self.tensors[access.tensor].0 = if view(definition).2 {
            let message = format!("`{name}` may have more than 8 axes: `..` is `#0`");
            let complaint = Complaint::new(written.brackets, message, "too many axes").note(
                "in generic code, add the bound `S: Lead` for one more axis, or `S: Lead2` for two",
            );
            dims[1..].chunks(2).fold(dims[0], |leading, last| {
                let (last, whole) = (self.checks.tuple(last), self.checks.unknown());
                let demand = Demand {
                    rule: quote!(rules::Joins),
                    arguments: vec![leading, last, whole],
                    shown: vec![dims[0]],
                    ..Demand::default()
                };
                self.checks.require("Room", demand, &complaint);
                whole
            })
        } else {
            self.checks.tuple(&dims)
        };
        let foreseen = self.views.insert(view(definition), dims.clone());
        for ((read, dim), written) in foreseen
            .into_iter()
            .flatten()
            .zip(dims)
            .zip(&written.subscripts)
        {
            let message = format!("`{name}` is read with `#0` on this axis but defined with `#1`");
            self.checks.agree_sizes(
                read,
                dim,
                &Complaint::new(written.span, message, "sizes differ"),
            );
        }
    }
}
