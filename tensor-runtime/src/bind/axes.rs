//! Finds the indices that one loop can walk as if they were one.

use super::address::Form;
use smallvec::SmallVec;

/// What is known of one index of a loop nest.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Its place among the indices that the forms were made for.
    pub column: usize,
    /// The positions that the loops cover.
    pub len: usize,
    /// Whether the loops may stop short of that, so that no index outside can continue it.
    pub is_cut: bool,
    pub is_serial: bool,
}

#[derive(Clone)]
pub struct MergedAxis {
    /// Innermost first. The first gives the axis its steps.
    pub columns: SmallVec<[usize; 4]>,
    pub len: usize,
    pub is_serial: bool,
    is_cut: bool,
}

/// As few axes as all the forms allow, without those of one position. The last of the extents come first.
pub fn merge_axes(forms: &[Form], extents: &[Extent]) -> SmallVec<[MergedAxis; 4]> {
    let single = |&Extent {
                      column,
                      len,
                      is_cut,
                      is_serial,
                  }| MergedAxis {
        columns: [column][..].into(),
        len,
        is_serial,
        is_cut,
    };
    let mut axes: SmallVec<[_; 4]> = extents
        .iter()
        .rev()
        .filter(|extent| extent.len != 1)
        .map(single)
        .collect();
    while let Some((inner, outer)) = mergeable(forms, &axes) {
        let MergedAxis {
            columns,
            len,
            is_cut,
            ..
        } = axes[outer].clone();
        axes[inner].columns.extend(columns);
        axes[inner].len *= len;
        axes[inner].is_cut = is_cut;
        axes.remove(outer);
    }
    axes
}

fn mergeable(forms: &[Form], axes: &[MergedAxis]) -> Option<(usize, usize)> {
    let continues = |inner: &MergedAxis, outer: &MergedAxis| {
        let follows = |form: &Form| {
            form.step(inner.columns[0]).checked_mul(inner.len as i64)
                == Some(form.step(outer.columns[0]))
        };
        inner.is_serial == outer.is_serial
            && !inner.is_cut
            && inner
                .len
                .checked_mul(outer.len)
                .is_some_and(|len| i64::try_from(len).is_ok())
            && forms.iter().all(follows)
    };
    let mut pairs =
        (0..axes.len()).flat_map(|inner| (0..axes.len()).map(move |outer| (inner, outer)));
    pairs.find(|&(inner, outer)| inner != outer && continues(&axes[inner], &axes[outer]))
}
