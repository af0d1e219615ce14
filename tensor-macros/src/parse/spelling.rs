//! Errors for what the notation does not have, with the nearest thing that it does.

use indicial_ir::{Along, Op, Reducer};
use proc_macro2::{Delimiter, Group, Span, TokenTree};
use syn::{Error, Token, parse::ParseStream};

/// What other libraries call some of the functions.
const SYNONYMS: [(&str, &str); 24] = [
    ("max", "maximum"),
    ("min", "minimum"),
    ("log", "ln"),
    ("log1p", "ln_1p"),
    ("silu", "swish"),
    ("clip", "clamp"),
    ("signum", "sign"),
    ("reciprocal", "recip"),
    ("power", "pow"),
    ("powf", "pow"),
    ("powi", "pow"),
    ("exp_m1", "expm1"),
    ("arcsin", "asin"),
    ("arccos", "acos"),
    ("arctan", "atan"),
    ("arctan2", "atan2"),
    ("arcsinh", "asinh"),
    ("arccosh", "acosh"),
    ("arctanh", "atanh"),
    ("gammaln", "lgamma"),
    ("isfinite", "is_finite"),
    ("real", "re"),
    ("imag", "im"),
    ("arg", "angle"),
];

fn reducers() -> impl Iterator<Item = &'static str> {
    Reducer::ALL
        .iter()
        .map(|reducer| reducer.name())
        .chain(Along::ALL.iter().map(|along| along.name()))
}

pub fn unknown_function(name: &str, span: Span, arguments: &Group) -> Error {
    let functions = Op::ALL
        .iter()
        .filter(|op| op.is_named())
        .map(|op| op.name())
        .chain(["index", "pad"]);
    let synonym = SYNONYMS
        .iter()
        .find(|(theirs, _)| *theirs == name)
        .map(|&(_, ours)| ours);
    let message = match (reducers().any(|reducer| reducer == name), synonym) {
        (true, Some(ours)) => {
            format!(
                "write `{name}[k](…)` to reduce over an index, or `{ours}(a, b)` for two values"
            )
        }
        (true, None) => format!("`{name}` needs an index, as in `{name}[k](…)`"),
        (false, _) => match synonym.or_else(|| nearest(name, functions)) {
            Some(ours) => format!("unknown function `{name}`; did you mean `{ours}`?"),
            // Rust can give a number, but it cannot be called for each element.
            None if has_subscripts(arguments) => {
                format!(
                    "unknown function `{name}`; the documentation of `tensor!` lists the built-in ones, and one that you define with `function!` is called as `{{{name}}}(…)`"
                )
            }
            None => format!(
                "unknown function `{name}`; to call Rust, put it in braces: `{{{name}(…)}}`; one from `function!` is called as `{{{name}}}(…)`"
            ),
        },
    };
    Error::new(span, message)
}

fn has_subscripts(group: &Group) -> bool {
    let is_inside = |token| matches!(token, TokenTree::Group(inner) if has_subscripts(&inner));
    group.delimiter() == Delimiter::Bracket || group.stream().into_iter().any(is_inside)
}

pub fn unknown_reducer(name: &str, span: Span) -> Error {
    let hint = match nearest(name, reducers()) {
        Some(ours) => format!("did you mean `{ours}`?"),
        None => format!("there are {}", reducers().collect::<Vec<_>>().join(", ")),
    };
    Error::new(span, format!("unknown reducer `{name}`; {hint}"))
}

/// For a token that cannot continue what came before it.
pub fn unexpected(input: ParseStream) -> Error {
    input.error(if input.peek(Token![.]) {
        "the notation has no methods: write `exp(x[i])`, not `x[i].exp()`"
    } else {
        "expected an operator, or the `,` or `;` that ends this"
    })
}

/// A candidate that the name is a slip of the fingers away from.
///
/// Mathematics makes new functions by the same small changes: `acos`, `sinh`, `cot`, `elu`. So neither name may hold
/// the other, and in a short one only swapped letters count.
fn nearest(name: &str, mut candidates: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    const SHORT: usize = 4;
    let name = name.to_lowercase();
    candidates.find(|&candidate| {
        let is_extended = name.contains(candidate) || candidate.contains(&name);
        let is_swapped = strsim::levenshtein(&name, candidate) == 2;
        let is_slip = strsim::osa_distance(&name, candidate) == 1
            && !is_extended
            && (name.len() > SHORT || is_swapped);
        is_slip || name == candidate
    })
}
