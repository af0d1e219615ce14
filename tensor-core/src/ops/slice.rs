//! NumPy's subscripts as a view.

use super::{
    range_error,
    view::{self, Pick, View},
};
use crate::Result;
use indicial_ir::slice::interval;

/// One item of a slice.
#[derive(Clone, Copy, Debug)]
pub enum Subscript {
    At(i64),
    Range {
        start: Option<i64>,
        end: Option<i64>,
        is_inclusive: bool,
        step: i64,
    },
    NewAxis,
    Ellipsis,
}

/// The types have made sure that there are enough axes.
pub fn view(sizes: &[usize], subscripts: &[Subscript]) -> Result<View> {
    let named = subscripts
        .iter()
        .filter(|it| matches!(it, Subscript::At(_) | Subscript::Range { .. }))
        .count();
    let mut view = View::default();
    let keep = |view: &mut View, count: usize| {
        for _ in 0..count {
            view.sizes.push(sizes[view.picks.len()]);
            view.picks.push(Pick::along(view.sizes.len() - 1));
        }
    };
    for subscript in subscripts {
        let axis = view.picks.len();
        match *subscript {
            Subscript::At(position) => view
                .picks
                .push(Pick::at(view::resolve("slice", sizes, axis, position)?)),
            Subscript::NewAxis => view.sizes.push(1),
            Subscript::Ellipsis => keep(&mut view, sizes.len() - named),
            Subscript::Range {
                start,
                end,
                is_inclusive,
                step,
            } => {
                let edges =
                    interval(start, end, is_inclusive, step).map(|edge| edge.within(sizes[axis]));
                let (low, high) = match edges {
                    [Some(low), Some(high)] if low <= high && step != 0 => (low, high),
                    _ => {
                        let [start, end] =
                            [start, end].map(|at| at.map_or(String::new(), |at| at.to_string()));
                        let range = format!(
                            "{start}..{}{end};{step}",
                            if is_inclusive { "=" } else { "" }
                        );
                        return range_error(format!(
                            "`slice`: range {range} does not fit axis {axis} of {sizes:?}"
                        ));
                    }
                };
                let start = if step > 0 {
                    low
                } else {
                    high.saturating_sub(1)
                };
                view.picks.push(Pick {
                    start,
                    step: step as isize,
                    axis: Some(view.sizes.len()),
                });
                view.sizes
                    .push(((high - low) as u64).div_ceil(step.unsigned_abs()) as usize);
            }
        }
    }
    let rest = sizes.len() - view.picks.len();
    keep(&mut view, rest);
    Ok(view)
}
