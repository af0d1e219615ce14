use indicial::prelude::*;
use std::collections::BTreeSet;

#[test]
fn every_property_agrees_with_the_addresses() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let sizes: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..4)).collect();
        let (strides, offset) = (
            sizes.iter().map(|_| rng.isize(-3..7)).collect::<Vec<_>>(),
            rng.usize(..8),
        );
        let all = |sizes: &[usize]| {
            sizes.iter().fold(vec![vec![]], |all, &size| {
                all.iter()
                    .flat_map(|index| (0..size).map(move |at| [&index[..], &[at]].concat()))
                    .collect()
            })
        };
        let address = |index: &Vec<usize>| {
            offset as isize
                + index
                    .iter()
                    .zip(&strides)
                    .map(|(&at, stride)| at as isize * stride)
                    .sum::<isize>()
        };
        let (indices, addresses): (_, Vec<_>) =
            (all(&sizes), all(&sizes).iter().map(address).collect());
        let Ok(layout) = Layout::new(&sizes, &strides, offset) else {
            assert!(addresses.iter().any(|&address| address < 0));
            continue;
        };
        assert_eq!(layout.indices().collect::<Vec<_>>(), indices);
        for (linear, index) in indices.iter().enumerate() {
            assert_eq!(
                (layout.ravel(index), layout.address(index)),
                (Some(linear), Some(addresses[linear] as usize))
            );
        }
        assert_eq!(
            (
                layout.unravel(indices.len()),
                layout.address(&[&sizes[..], &[0]].concat())
            ),
            (None, None)
        );

        let counts_up =
            |addresses: &[isize]| addresses.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let mut by_column = indices.clone();
        by_column.sort_by_key(|index| index.iter().rev().copied().collect::<Vec<_>>());
        let distinct: Vec<_> = addresses
            .iter()
            .copied()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        assert_eq!(layout.is_row_major(), counts_up(&addresses));
        assert_eq!(
            layout.is_column_major(),
            counts_up(&by_column.iter().map(address).collect::<Vec<_>>())
        );
        assert_eq!(
            layout.is_dense(),
            distinct.len() == addresses.len() && counts_up(&distinct),
            "{layout:?}"
        );
        assert!(layout.may_alias() || distinct.len() == addresses.len());
        assert!(
            !(layout.is_dense() && layout.may_alias())
                && (!layout.is_broadcast() || distinct.len() < addresses.len())
        );
        assert_eq!(
            layout.required_len() as isize,
            distinct.last().map_or(0, |last| last + 1)
        );
    }
}

#[test]
fn the_validator_names_the_fault() {
    let fault = |sizes: &[usize], strides: &[isize]| {
        Layout::new(sizes, strides, 1).unwrap_err().to_string()
    };
    assert!(fault(&[2, 3], &[1]).ends_with("each axis needs one stride"));
    assert!(fault(&[3], &[-1]).ends_with("it reaches the address -1"));
    assert!(fault(&[3], &[isize::MAX]).contains("it reaches the address"));
    assert!(fault(&[1 << 40, 0, 1 << 40], &[0; 3]).contains("too large"));
    assert!(Layout::new(&[2, 3], &[0, 1], 0).unwrap().is_broadcast());
}
