use indicial::{ErrorKind, einsum, prelude::*, trace};
use std::collections::BTreeMap;

fn flat<E: Element>(tensor: &AnyTensor) -> Vec<E> {
    tensor
        .reshape(&[tensor.layout().len()])
        .unwrap()
        .try_into_tensor::<(Dyn<'_'>,), E>()
        .unwrap()
        .to_vec()
}

fn counting(sizes: &[usize]) -> AnyTensor {
    AnyTensor::from_vec((0..sizes.iter().product::<usize>() as i64).collect(), sizes).unwrap()
}

#[test]
fn random_formulas_match_plain_loops() {
    for seed in 0..500 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let sizes: BTreeMap<_, _> = "abcXY"
            .chars()
            .map(|letter| (letter, rng.usize(usize::from(seed % 10 > 0)..5)))
            .collect();
        let letters: Vec<_> = sizes.keys().copied().collect();
        let terms: Vec<String> = (0..rng.usize(1..5))
            .map(|_| {
                (0..rng.usize(..4))
                    .map(|_| letters[rng.usize(..5)])
                    .collect()
            })
            .collect();
        let uses = |letter: char| terms.concat().matches(letter).count();
        let is_explicit = rng.bool();
        let mut kept: Vec<_> = letters
            .iter()
            .copied()
            .filter(|&it| {
                if is_explicit {
                    uses(it) > 0 && rng.bool()
                } else {
                    uses(it) == 1
                }
            })
            .collect();
        let mut formula = terms.join(", ");
        if is_explicit {
            rng.shuffle(&mut kept);
            formula = format!("{formula} -> {}", String::from_iter(&kept));
        }
        let layout = |letters: &mut dyn Iterator<Item = char>| {
            Layout::dense(
                &letters.map(|it| sizes[&it]).collect::<Vec<_>>(),
                Order::RowMajor,
            )
            .unwrap()
        };
        let layouts: Vec<_> = terms.iter().map(|term| layout(&mut term.chars())).collect();
        let values: Vec<Vec<f64>> = layouts
            .iter()
            .map(|it| (0..it.len()).map(|_| rng.i32(-4..5).into()).collect())
            .collect();

        let (used, result): (Vec<_>, _) = (
            letters.iter().copied().filter(|&it| uses(it) > 0).collect(),
            layout(&mut kept.iter().copied()),
        );
        let mut expected = vec![0.0; result.len()];
        for point in layout(&mut used.iter().copied()).indices() {
            let at = |layout: &Layout, letters: &str| {
                layout
                    .ravel(
                        &letters
                            .chars()
                            .map(|it| point[used.binary_search(&it).unwrap()])
                            .collect::<Vec<_>>(),
                    )
                    .unwrap()
            };
            expected[at(&result, &String::from_iter(&kept))] += (0..terms.len())
                .map(|n| values[n][at(&layouts[n], &terms[n])])
                .product::<f64>();
        }
        let operands: Vec<_> = values
            .into_iter()
            .zip(&layouts)
            .map(|(it, layout)| AnyTensor::from_vec(it, layout.sizes()).unwrap())
            .collect();
        let found = einsum(&formula, &operands).unwrap();
        assert_eq!(
            (found.sizes(), flat::<f64>(&found)),
            (result.sizes(), expected),
            "{formula} with {sizes:?}"
        );
    }
}

#[test]
fn an_ellipsis_stands_for_any_axes_and_units_broadcast() {
    let check = |formula, shapes: &[&[usize]], sizes: &[usize], values: &[i64]| {
        let found = einsum(
            formula,
            &shapes
                .iter()
                .map(|sizes| counting(sizes))
                .collect::<Vec<_>>(),
        )
        .unwrap();
        assert_eq!(
            (found.sizes(), &flat::<i64>(&found)[..]),
            (sizes, values),
            "{formula}"
        );
    };
    check(
        "...i,...i",
        &[&[2, 1, 2], &[3, 2]],
        &[2, 3],
        &[1, 3, 5, 3, 13, 23],
    );
    check("i...i->...i", &[&[2, 2, 2]], &[2, 2], &[0, 5, 2, 7]);
    check("i...", &[&[2, 3]], &[3, 2], &[0, 3, 1, 4, 2, 5]);
    check("ij,j->i", &[&[2, 1], &[3]], &[2], &[0, 3]);
    check("...i->i", &[&[2]], &[2], &[0, 1]);
    let flags = AnyTensor::from(Tensor::from([[true, false], [false, false]]));
    assert_eq!(
        flat::<bool>(&einsum("ij,jk", &[&flags, &flags]).unwrap()),
        [true, false, false, false]
    );
}

#[test]
fn thirty_operands_are_ordered_with_small_intermediates() {
    // A ring of matrices, in a shuffled order, each of which moves every position on by one.
    let (letters, mut order): (Vec<_>, Vec<_>) =
        (('a'..='z').chain('A'..='D').collect(), (0..30).collect());
    fastrand::Rng::with_seed(1).shuffle(&mut order);
    let terms: Vec<String> = order
        .iter()
        .map(|&n| [letters[n], letters[(n + 1) % 30]].iter().collect())
        .collect();
    let shift = AnyTensor::from(Tensor::<R2<10, 10>>::from_fn(|[i, j]| {
        f32::from((i + 1) % 10 == j)
    }));
    let (found, trace) = trace(|| einsum(&terms.join(","), &[&shift; 30]).unwrap());
    assert_eq!(flat::<f32>(&found), [10.0]);
    assert!(trace.allocated_bytes() <= 30 * 400, "{trace}");
}

#[test]
fn gradients_flow_through_it() {
    let square = |x: &Tensor<R2<3, 3>, f64>| {
        einsum("ij,jk,kk->i", &[(); 3].map(|()| AnyTensor::from(x.clone()))).unwrap()
    };
    indicial::gradcheck(
        |x| square(x).try_into_tensor::<R1<3>, f64>().unwrap(),
        &Tensor::normal(0.0, 1.0, &mut Rng::new(1)),
    )
    .unwrap();
}

#[test]
fn a_mistake_is_pointed_at() {
    let (a, b) = (counting(&[2, 3]), counting(&[4, 5]));
    for (formula, kind, at, what) in [
        (
            "ij,j1",
            ErrorKind::Syntax,
            4,
            "`1` is not a subscript; use a to z and A to Z",
        ),
        (
            "ié,jk",
            ErrorKind::Syntax,
            1,
            "`é` is not a subscript; use a to z and A to Z",
        ),
        (
            "i..,jk",
            ErrorKind::Syntax,
            1,
            "a `.` must be part of `...`",
        ),
        (
            "...i...,jk",
            ErrorKind::Syntax,
            4,
            "a second `...` in one operand",
        ),
        (
            "ij,kl-i",
            ErrorKind::Syntax,
            5,
            "a `-` must be part of `->`",
        ),
        ("ij,kl->i->", ErrorKind::Syntax, 8, "a second `->`"),
        (
            "ij,kl->i,j",
            ErrorKind::Syntax,
            8,
            "there is only one result",
        ),
        (
            "ij,kl->ii",
            ErrorKind::Syntax,
            8,
            "the result has `i` twice",
        ),
        ("ij,kl->iz", ErrorKind::Syntax, 8, "no operand has `z`"),
        (
            "ij,jk",
            ErrorKind::Shape,
            3,
            "`j` is 3 in operand 0 but 4 in operand 1",
        ),
        (
            "ii,jk",
            ErrorKind::Shape,
            1,
            "`i` is 2 in operand 0 but 3 in operand 0",
        ),
        (
            "ij,k",
            ErrorKind::Shape,
            3,
            "operand 1 has shape [4, 5] but 1 subscripts",
        ),
        (
            "...j,kl->j",
            ErrorKind::Shape,
            9,
            "`...` stands for 1 axes, so the result needs it too",
        ),
    ] {
        let error = einsum(formula, &[&a, &b]).unwrap_err();
        assert_eq!(
            (error.kind(), error.to_string()),
            (
                kind,
                format!(
                    "`einsum`: {what}, at character {at}\n  {formula}\n  {:at$}^",
                    ""
                )
            )
        );
    }
    assert!(
        einsum("ij", &[&a, &b])
            .unwrap_err()
            .to_string()
            .contains("has 1 operands, but 2")
    );
    assert_eq!(
        einsum("ij,kl", &[a, b.cast(DType::F32)])
            .unwrap_err()
            .kind(),
        ErrorKind::DType
    );
    assert!(einsum("", &[] as &[AnyTensor]).is_err());
}
