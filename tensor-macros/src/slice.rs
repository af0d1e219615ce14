//! The `s!` macro: NumPy's subscripts as a value, with a type that tells what they do to a shape.

use crate::{bail, parse::is_punct};
use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{LitInt, Result};

type Tokens = [TokenTree];

/// The type of an item and its value.
type Item = (TokenStream, TokenStream);

pub fn call(input: TokenStream) -> Result<TokenStream> {
    let tokens: Vec<_> = input.into_iter().collect();
    let Some((root, tokens)) = tokens.split_first() else {
        bail!(Span::call_site(), "expected the crate's path")
    };
    let (mut before, mut after, mut values) = (Vec::new(), None, Vec::new());
    for item in tokens
        .split(|token| is_punct(token, ','))
        .filter(|item| !item.is_empty())
    {
        if item.len() == 3 && item.iter().all(|token| is_punct(token, '.')) {
            if after.replace(Vec::new()).is_some() {
                bail!(item[0].span(), "a slice has at most one `...`");
            }
            values.push(quote!(__indicial::Subscript::Ellipsis));
            continue;
        }
        let (kind, value) = subscript(item)?;
        after.as_mut().unwrap_or(&mut before).push(kind);
        values.push(value);
    }
    let link = |rest, kind: &TokenStream| quote!((__indicial::slice::#kind, #rest));
    let end = after.map_or(quote!(()), |after| {
        let backward = after.iter().fold(quote!(()), link);
        quote!(__indicial::slice::Ellipsis<#backward>)
    });
    let list = before.iter().rev().fold(end, link);
    Ok(quote!({
        use #root::__private as __indicial;
        #root::Slice::<#list>::new(&[#(#values),*])
    }))
}

/// The value of `3` or `-3`, also as a fragment of another macro.
fn literal(tokens: &Tokens) -> Option<i64> {
    match tokens {
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => {
            literal(&group.stream().into_iter().collect::<Vec<_>>())
        }
        [sign, rest @ ..] if is_punct(sign, '-') => literal(rest).map(|value| -value),
        [token @ TokenTree::Literal(_)] => syn::parse2::<LitInt>(token.clone().into())
            .ok()?
            .base10_parse()
            .ok(),
        _ => None,
    }
}

fn position(tokens: &Tokens) -> TokenStream {
    literal(tokens).map_or(
        quote!(__indicial::position(#(#tokens)*)),
        |value| quote!(#value),
    )
}

fn subscript(item: &Tokens) -> Result<Item> {
    let span = item[0].span();
    if matches!(item, [TokenTree::Ident(name)] if name == "None" || name == "NewAxis") {
        return Ok((quote!(NewAxis), quote!(__indicial::Subscript::NewAxis)));
    }
    let (range, step) = item
        .iter()
        .position(|token| is_punct(token, ';'))
        .map_or((item, None), |at| (&item[..at], Some(&item[at + 1..])));
    let Some(dots) = range
        .windows(2)
        .position(|pair| pair.iter().all(|token| is_punct(token, '.')))
    else {
        if step.is_some() {
            bail!(span, "a step belongs to a range, as in `..;2`");
        }
        let (needs, at) = (
            literal(range).map_or(0, |at| if at < 0 { -at } else { at + 1 }) as usize,
            position(range),
        );
        return Ok((quote!(At<#needs>), quote!(__indicial::Subscript::At(#at))));
    };
    let is_inclusive = range
        .get(dots + 2)
        .is_some_and(|token| is_punct(token, '='));
    let [start, end] = [
        &range[..dots],
        &range[dots + 2 + usize::from(is_inclusive)..],
    ]
    .map(|it| (!it.is_empty()).then_some(it));
    if step.is_some_and(|step| step.is_empty() || literal(step) == Some(0)) {
        bail!(span, "a step is a number other than 0");
    }
    let known =
        |tokens: Option<&Tokens>| tokens.map_or(Some(None), |tokens| literal(tokens).map(Some));
    let cut = match (known(start), known(end), step.map_or(Some(1), literal)) {
        (Some(start), Some(end), Some(step)) => cut(
            indicial_ir::slice::interval(start, end, is_inclusive, step),
            step,
            span,
        )?,
        _ => quote!(Unknown),
    };
    let [start, end] = [start, end].map(|tokens| {
        tokens.map(position).map_or(
            quote!(::core::option::Option::None),
            |at| quote!(::core::option::Option::Some(#at)),
        )
    });
    let step = step.map_or(quote!(1), position);
    let value = quote!(__indicial::Subscript::Range { start: #start, end: #end, is_inclusive: #is_inclusive, step: #step });
    Ok((quote!(Range<__indicial::slice::#cut>), value))
}

/// How a range of literals changes the dim of its axis.
fn cut(ends: [indicial_ir::slice::Edge; 2], step: i64, span: Span) -> Result<TokenStream> {
    use indicial_ir::slice::Edge::{FromEnd, FromStart};
    let step = step.unsigned_abs() as usize;
    Ok(match ends {
        [FromStart(0), FromEnd(0)] if step == 1 => quote!(Whole),
        [FromStart(near), FromStart(far)] | [FromEnd(far), FromEnd(near)] => {
            let Some(len) = far.checked_sub(near) else {
                bail!(span, "this range runs against its step")
            };
            let len = len.div_ceil(step);
            quote!(Fixed<#len, #far>)
        }
        [FromStart(low), FromEnd(high)] => {
            let cut = low.saturating_add(high);
            quote!(Trimmed<#cut, #step>)
        }
        [FromEnd(low), FromStart(high)] => {
            let sum = low.saturating_add(high);
            quote!(Crossed<#sum, #step>)
        }
    })
}
