//! The rules of `for t { … }`, which make sure that each step needs only those before it.

use super::{Number, Reach, Resolver};
use crate::{ast::*, bail};
use indicial_ir::{self as ir, IndexId, Int, Range, Role, TensorId};
use syn::Result;

pub struct OpenLoop<'a> {
    pub written: &'a ForLoop,
    pub time: IndexId,
    pub range: Option<Size>,
    /// What its statements define, in order.
    tensors: Vec<(TensorId, &'a Access)>,
    /// How many of those have been lowered.
    done: usize,
}

impl OpenLoop<'_> {
    /// The tensor of the statement at hand, which is then over.
    pub fn define(&mut self) -> TensorId {
        self.done += 1;
        self.tensors[self.done - 1].0
    }
}

fn time_axis(target: &Access, time: &str) -> Option<usize> {
    let is_time = |it: &Subscript| matches!(&it.form, Form::Whole(name) if name.text == time);
    target.subscripts.iter().position(is_time)
}

fn has_leading(access: &Access) -> bool {
    access
        .subscripts
        .first()
        .is_some_and(|it| it.text == LEADING)
}

pub fn check_left(written: &ForLoop, statements: &[Statement], hosts: &[Host]) -> Result<()> {
    let time = &written.time.text;
    let statements = &statements[written.statements.clone()];
    for (
        number,
        Statement {
            is_mut,
            target,
            value,
            ..
        },
    ) in statements.iter().enumerate()
    {
        let HostUse { id, span } = target.operand;
        let name = &hosts[id].text;
        if *is_mut {
            bail!(
                span,
                "a loop only defines new tensors: write to `{name}` after it"
            );
        }
        if time_axis(target, time).is_none() {
            bail!(
                target.brackets,
                "`{name}` is defined at each step, so `{time}` must stand alone among its subscripts; what no step changes goes before the loop"
            );
        }
        if statements[..number]
            .iter()
            .any(|it| it.target.operand.id == id)
        {
            bail!(
                span,
                "this loop defines `{name}` twice: give this one another name"
            );
        }
        let mut across = None;
        value.walk(&mut |expr| {
            if let Kind::Along(along, indices, _) = &expr.kind {
                let index = indices.iter().find(|it| it.text == *time);
                across = across.or(index.map(|index| (along.name(), index.span)));
            }
        });
        if let Some((function, span)) = across {
            bail!(
                span,
                "`{function}` along `{time}` needs other steps: put it before or after the loop"
            );
        }
    }
    Ok(())
}

impl<'a> Resolver<'a> {
    /// From here on, the names that the loop defines mean its tensors.
    pub(super) fn open(&mut self, written: &'a ForLoop, statements: &'a [Statement]) -> Result<()> {
        let statements = &statements[written.statements.clone()];
        let mut range = written.range;
        for (Name { text, span }, size) in statements.iter().flat_map(|it| &it.ranges) {
            if *text == written.time.text && range.replace(*size).is_some() {
                bail!(
                    *span,
                    "index `{text}` is given a range twice: it has one throughout the loop"
                );
            }
        }
        let declared = range.map_or(Range::Axis, |size| Range::Given(self.size(size)));
        let time = self.out.program.add_index(&written.time.text, declared);
        let declare = |it: &'a Statement| {
            (
                self.add_tensor(it.target.operand, Role::Defined),
                &it.target,
            )
        };
        let tensors: Vec<_> = statements.iter().map(declare).collect();
        self.of_loops.extend(tensors.iter().map(|it| it.0));
        self.out.loops.push((time, written.statements.clone()));
        self.open_loop = Some(OpenLoop {
            written,
            time,
            range,
            tensors,
            done: 0,
        });
        Ok(())
    }

    pub(super) fn size(&mut self, size: Size) -> Int {
        match size {
            Size::Literal(size) => Int::Literal(size),
            Size::Value(host) => Int::Number(self.out.slot(Number::Range(host))),
        }
    }

    /// Refuses a read of one of the open loop's tensors at a step that has not run.
    pub(super) fn check_step(
        &self,
        access: &ir::Access,
        written: &Access,
        reach: Reach,
    ) -> Result<()> {
        let Some(open) = &self.open_loop else {
            return Ok(());
        };
        let Some(number) = open.tensors.iter().position(|it| it.0 == access.tensor) else {
            return Ok(());
        };
        let name = &self.out.program.tensors[access.tensor].name;
        let time = &open.written.time.text;
        let target = open.tensors[number].1;
        let form = |access: &Access| (access.subscripts.len(), has_leading(access));
        if form(written) != form(target) {
            let subscripts: Vec<_> = target.subscripts.iter().map(|it| &it.text[..]).collect();
            bail!(
                written.brackets,
                "this loop defines `{name}[{}]`, so a read inside it has as many subscripts, and `..` only if that has",
                subscripts.join(", ")
            );
        }
        let axis = time_axis(target, time).expect("the left sides have been checked");
        let Subscript { span, text, .. } = &written.subscripts[axis];
        let (sign, back, edge) = match open.written.is_reversed {
            true => ('+', 1, "last"),
            false => ('-', -1, "first"),
        };
        let shifted = access.subscripts[axis].as_shifted();
        let Some((_, offset)) = shifted.filter(|(index, _)| *index == open.time) else {
            bail!(
                *span,
                "inside its loop, `{name}` is read at `{time}`, `{time} {sign} 1`, `{time} {sign} 2` and so on, but this is `{text}`"
            );
        };
        if offset.signum() == -back {
            let other = if open.written.is_reversed {
                ""
            } else {
                ".rev()"
            };
            bail!(
                *span,
                "`{name}` at `{text}` is a later step, which has not run: read it at `{time} {sign} 1`, or loop with `for {time}{other}`"
            );
        }
        if offset == 0 && number >= open.done {
            bail!(
                *span,
                "`{name}` has no value at `{time}` until its statement has run: read it at `{time} {sign} 1`, or in a later statement"
            );
        }
        if offset != 0 && reach == Reach::Everywhere {
            bail!(
                *span,
                "`{name}` has no value at `{text}` in the {edge} step: give it one, as in `pad({name}[…], 0.0)`, or read it under `if`"
            );
        }
        Ok(())
    }
}
