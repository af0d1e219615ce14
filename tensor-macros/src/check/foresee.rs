//! The dims that a loop needs before its statements can be checked in order: that of its index, and those of the tensors
//! that it reads before it defines them. They come from any axis that they are tied to, and are compared later.

use super::shapes::{Shapes, view};
use crate::{
    ast::Form,
    bail,
    resolve::{Located, Use},
};
use indicial_ir::{IndexId, Subscript};
use std::collections::HashMap;
use syn::Result;

impl<'a> Shapes<'a> {
    pub(super) fn foresee(&mut self, time: IndexId, statements: &[Located]) -> Result<()> {
        let program = self.program;
        let definitions: Vec<_> = statements.iter().flat_map(|it| &it.definition).collect();
        let is_own = |used: &Use| {
            definitions
                .iter()
                .any(|it| it.access.tensor == used.access.tensor)
        };
        let mut indices = HashMap::new();
        for &(index, _, size) in statements.iter().flat_map(|it| &it.indices) {
            indices.extend(size.map(|size| (index, self.size(size))));
        }
        let mut axes = HashMap::new();
        let mut ties = Vec::new();
        for used in statements
            .iter()
            .flat_map(|it| it.uses.iter().chain(&it.definition))
        {
            let tensor = used.access.tensor;
            let given = (!is_own(used)).then(|| self.dims_of(used));
            for (axis, subscript) in used.access.subscripts.iter().enumerate() {
                match (subscript, &given, &used.written.subscripts[axis].form) {
                    (&Subscript::Whole(index), Some(dims), _) if !indices.contains_key(&index) => {
                        indices.insert(index, dims[axis]);
                        if index == time {
                            self.sources.insert(time, &program.tensors[tensor].name);
                        }
                    }
                    (&Subscript::Whole(index), None, _) => ties.push((index, (tensor, axis))),
                    (_, _, &Form::Group(_, Some(size))) => {
                        _ = axes.insert((tensor, axis), self.size(size))
                    }
                    _ => {}
                }
            }
        }
        while let Some(&(index, axis)) = (ties.iter())
            .find(|(index, axis)| indices.contains_key(index) != axes.contains_key(axis))
        {
            let dim = *indices.get(&index).unwrap_or_else(|| &axes[&axis]);
            indices.insert(index, dim);
            axes.insert(axis, dim);
        }

        let name = &program.indices[time].name;
        let Some(&steps) = indices.get(&time) else {
            let span = statements[0].indices[0].1;
            bail!(
                span,
                "nothing gives index `{name}` a range: declare it, as in `for {name} < n`"
            );
        };
        self.dims.insert(time, steps);
        for (number, definition) in definitions.iter().enumerate() {
            let tensor = definition.access.tensor;
            let mut uses = statements[..=number].iter().flat_map(|it| &it.uses);
            if uses.all(|used| used.access.tensor != tensor) {
                continue;
            }
            let mut dims = Vec::new();
            for (axis, written) in definition.written.subscripts.iter().enumerate() {
                let Some(&dim) = axes.get(&(tensor, axis)) else {
                    let name = &program.tensors[tensor].name;
                    let text = &written.text;
                    bail!(
                        written.span,
                        "`{name}` is read before this, so the size of `{text}` must be known by then: declare it, as in `{text} < n`"
                    );
                };
                dims.push(dim);
            }
            self.views.insert(view(definition), dims);
        }
        Ok(())
    }
}
