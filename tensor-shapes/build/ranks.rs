//! The impls that exist once per rank, axis or pair of them.

use crate::QUIET;

const MOST_AXES: usize = 8;

fn names(letter: char, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{letter}{n}")).collect()
}

fn each(items: &[String], form: impl Fn(&String) -> String) -> String {
    items.iter().map(form).collect()
}

fn tuple(items: &[String]) -> String {
    format!("({})", each(items, |item| format!("{item}, ")))
}

fn generics(dims: &[String]) -> String {
    each(dims, |dim| format!("{dim}: Dim, "))
}

/// The tuple with `removed` dims from `at` on replaced by `added`.
fn spliced(dims: &[String], at: usize, removed: usize, added: &[&str]) -> String {
    let mut dims = dims.to_vec();
    dims.splice(at..at + removed, added.iter().map(|dim| dim.to_string()));
    tuple(&dims)
}

/// Each way to name one of `count` positions, with that position.
fn spellings(count: usize) -> impl Iterator<Item = (i64, usize)> + Clone {
    (0..count).flat_map(move |at| [(at as i64, at), (at as i64 - count as i64, at)])
}

pub fn impls() -> String {
    let mut out = String::new();
    for rank in 0..=MOST_AXES {
        let dims = names('A', rank);
        let (shape, bounds) = (tuple(&dims), generics(&dims));
        let mut add = |name: String, items: String| {
            out += &format!("{QUIET} impl<{bounds}> {name} for {shape} {{ {items} }}\n")
        };
        let product = |dims: &[String]| {
            dims.iter()
                .fold("One".to_string(), |all, dim| format!("Times<{all}, {dim}>"))
        };

        let (reversed, ones): (Vec<_>, Vec<_>) = dims
            .iter()
            .rev()
            .map(|dim| (dim.clone(), "One".to_string()))
            .unzip();
        add(
            "Reverse".into(),
            format!("type Out = {};", tuple(&reversed)),
        );
        add(
            "Visible".into(),
            format!(
                "type Ones = {}; type Count = {};",
                tuple(&ones),
                product(&dims)
            ),
        );
        for (axis, at) in spellings(rank) {
            let [reduced, kept, with] =
                [&[][..], &["One"], &["D"]].map(|added| spliced(&dims, at, 1, added));
            let items = format!(
                "type Dim = A{at}; type Reduced = {reduced}; type Kept = {kept}; type With<D: Dim> = {with};"
            );
            add(format!("Axis<{axis}>"), items);
            let merged = spliced(&dims, at, rank - at, &["D"]);
            add(
                format!("Tail<{axis}>"),
                format!(
                    "type Count = {}; type With<D: Dim> = {merged};",
                    product(&dims[at..])
                ),
            );
            for (other, to) in spellings(rank) {
                let mut swapped = dims.clone();
                swapped.swap(at, to);
                add(
                    format!("Transpose<{axis}, {other}>"),
                    format!("type Out = {};", tuple(&swapped)),
                );
            }
        }
        for (axis, at) in spellings(rank + 1).filter(|_| rank < MOST_AXES) {
            add(
                format!("Insert<{axis}>"),
                format!("type Out<D: Dim> = {};", spliced(&dims, at, 0, &["D"])),
            );
        }
        if rank > 0 {
            add(
                "First".into(),
                format!("type Head = A0; type Rest = {};", tuple(&dims[1..])),
            );
            out += &axis_lists(rank);
        }
        // Lower ranks on the left are written by hand, to take a generic shape on the right.
        (0..=MOST_AXES)
            .filter(|_| rank > 1)
            .for_each(|other| out += &broadcast(rank, other));
    }
    out
}

fn broadcast(left_rank: usize, right_rank: usize) -> String {
    let (left, right, shared) = (
        names('A', left_rank),
        names('B', right_rank),
        left_rank.min(right_rank),
    );
    let ((left_own, left_end), (right_own, right_end)) = (
        left.split_at(left_rank - shared),
        right.split_at(right_rank - shared),
    );
    let pairs = || left_end.iter().zip(right_end);
    let rules: String = pairs()
        .map(|(a, b)| format!("{a}: BroadcastDim<{b}>, "))
        .collect();
    let met: Vec<_> = pairs()
        .map(|(a, b)| format!("<{a} as BroadcastDim<{b}>>::Out"))
        .collect();
    let (bounds, result) = (
        generics(&[&left[..], &right].concat()),
        tuple(&[left_own, right_own, &met].concat()),
    );
    format!(
        "{QUIET} impl<{bounds}> Broadcast<{}> for {} where {rules} {{ type Out = {result}; }}\n",
        tuple(&right),
        tuple(&left)
    )
}

/// What a tuple of `count` axis numbers can do, each in terms of a shorter one.
fn axis_lists(count: usize) -> String {
    let (numbers, dims) = (names('I', count), names('D', count));
    let axes: Vec<_> = numbers
        .iter()
        .map(|number| format!("Ax<{number}>"))
        .collect();
    let (list, shorter, last) = (tuple(&axes), tuple(&axes[..count - 1]), &numbers[count - 1]);
    let consts = each(&numbers, |number| format!("const {number}: i32, "));
    let picks: String = (0..count)
        .map(|n| format!("+ Axis<I{n}, Dim = D{n}>"))
        .collect();
    let (bounds, permuted) = (generics(&dims), tuple(&dims));
    format!(
        "impl<{consts}> AxisList for {list} {{ const AXES: Option<&'static [i32]> = Some(&[{}]); }}
        {QUIET} impl<M, Before, {consts}> Mark<{list}> for M
            where M: Mark<{shorter}, Out = Before>, Before: Axis<{last}, Dim: Unit> {{ type Out = Before::With<Const<0>>; }}
        {QUIET} impl<S, R, {bounds} {consts}> Reorder<{list}> for S
            where S: Axes<{list}, Reduced = R> {picks}, R: Same<()> {{ type Out = {permuted}; }}\n",
        numbers.join(", ")
    )
}
