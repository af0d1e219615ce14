//! Puts one call together: its static data, the caller's values, the checks, and the run.

use crate::{
    ast::{Block, Host},
    bodies,
    check::{self, Proof, blame},
    parse,
    resolve::{self, Number, Resolved},
};
use indicial_ir::{
    Role,
    body::{LIBRARY, REAL},
};
use proc_macro2::{Ident, Literal, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use std::collections::HashSet;
use syn::{Error, Result};

pub fn call(input: TokenStream) -> Result<TokenStream> {
    let mut input = input.into_iter();
    let root = input.next();
    let mode = input.next();
    let (definitions, notation) = parse::Definitions::take(input.collect());
    parse::check_nesting(notation.clone())?;
    if let Some(path) = definitions.first_missing(notation.clone()) {
        let again = quote!(#root::__private::expand);
        return Ok(definitions.fetch(&path, &again, &quote!(#root #mode), &notation));
    }
    let may_fail = mode.is_some_and(|mode| mode.to_string() == "try");
    let mut block = parse::block(notation, definitions)?;
    resolve::elaborate(&mut block)?;
    let mut resolved = resolve::resolve(&block)?;
    let proof = check::prove(&block, &mut resolved)?;
    indicial_ir::verify(&resolved.program).map_err(|fault| Error::new(Span::call_site(), fault))?;

    let library = format_ident!("{LIBRARY}");
    let program = Literal::byte_string(&resolved.program.to_bytes());
    let bodies = compiled_bodies(&resolved, &proof)?;
    let (numbers, arguments) = numbers(&block, &resolved, &proof);
    let (inputs, borrowed) = inputs(&block, &resolved, &proof);
    let (places, lent) = places(&block, &resolved, &proof);
    let checks = &proof.code;

    let (borrowed, arguments) = (quote!(&[#(#borrowed),*]), quote!(&[#(#arguments),*]));
    let value = match resolved.program.results[..] {
        [tensor]
            if !may_fail && !block.is_tuple && !block.results.is_empty() && lent.is_empty() =>
        {
            typed(
                &block,
                &resolved,
                &proof,
                tensor,
                quote!(__INDICIAL_SITE.call_for_one(#borrowed, #arguments, #bodies)),
            )
        }
        _ => {
            let take = results(&block, &resolved, &proof);
            let outcome = quote!(__INDICIAL_SITE.call(#borrowed, &mut [#(#lent),*], #arguments, #bodies).map(#take));
            if may_fail {
                outcome
            } else {
                quote!(#library::or_panic(#outcome))
            }
        }
    };
    let name = local("value", 0, Span::call_site());
    Ok(quote!({
        use #root::__private as #library;
        use #library::methods::*;
        static __INDICIAL_SITE: #library::Site = #library::Site::new(#program);
        #numbers #inputs #places #checks
        // Through a variable, a wrong annotation on the result is a plain mismatch of two tensor types.
        let #name = #value;
        #name
    }))
}

/// An expression of type `Bodies`. Only those for the operands' float type are ever compiled.
fn compiled_bodies(resolved: &Resolved, proof: &Proof) -> Result<TokenStream> {
    let Some(list) = bodies::likely(&resolved.program) else {
        return Ok(quote!(__indicial::no_bodies));
    };
    let (list, real): (TokenStream, _) = (list.parse()?, format_ident!("{REAL}"));
    let elements = resolved
        .program
        .operands()
        .fold(quote!(()), |rest, tensor| {
            let element = proof.tensors[tensor].1;
            quote!((#element, #rest))
        });
    Ok(quote!({
        struct __IndicialFormulas;
        impl __indicial::Formulas for __IndicialFormulas {
            const IS_WANTED: __indicial::types::bool = !::core::cfg!(debug_assertions) || __indicial::BODIES_IN_DEBUG_BUILDS;
            fn bodies<#real: __indicial::Real>() -> &'static [__indicial::Body] {
                const { #list }
            }
        }
        __indicial::bodies(__IndicialFormulas, #elements)
    }))
}

fn local(kind: &str, number: usize, span: Span) -> Ident {
    format_ident!("__indicial_{kind}{number}", span = blame(span))
}

fn span_of(host: &Host) -> Span {
    host.tokens
        .clone()
        .into_iter()
        .last()
        .map_or_else(Span::call_site, |token| token.span())
}

/// Numbers are read first, so that they may look at a tensor which is then borrowed mutably.
fn numbers(block: &Block, resolved: &Resolved, proof: &Proof) -> (TokenStream, Vec<TokenStream>) {
    let (mut code, mut arguments) = (TokenStream::new(), Vec::new());
    for (slot, (number, var)) in resolved.numbers.iter().zip(&proof.numbers).enumerate() {
        let (Number::Value(host) | Number::Range(host) | Number::Type(host)) = *number else {
            arguments
                .push(quote!(__indicial::Argument::new(__indicial::rules::computed_size(#var))));
            continue;
        };
        let (tokens, span) = (&block.hosts[host].tokens, span_of(&block.hosts[host]));
        let value = match number {
            Number::Value(_) => {
                quote_spanned!(blame(span)=> __indicial::Lone(&#tokens).__indicial_number())
            }
            Number::Range(_) => quote_spanned!(blame(span)=> __indicial::range(#tokens)),
            _ => quote_spanned!(blame(span)=> __indicial::element_type::<#tokens>()),
        };
        let argument = local("number", slot, span);
        code.extend(quote!(let (#argument, #var) = #value;));
        arguments.push(quote!(#argument));
    }
    (code, arguments)
}

fn with_role<'a>(
    block: &'a Block,
    resolved: &'a Resolved,
    role: Role,
) -> impl Iterator<Item = (usize, &'a Host)> {
    let tensors = resolved
        .program
        .operands()
        .filter(move |&tensor| resolved.program.tensors[tensor].role == role);
    tensors.map(|tensor| (tensor, &block.hosts[resolved.tensors[tensor].id]))
}

pub fn names(tokens: TokenStream) -> Vec<String> {
    let inside = |token| match token {
        TokenTree::Ident(name) => vec![name.to_string()],
        TokenTree::Group(group) => names(group.stream()),
        _ => vec![],
    };
    tokens.into_iter().flat_map(inside).collect()
}

fn inputs(block: &Block, resolved: &Resolved, proof: &Proof) -> (TokenStream, Vec<TokenStream>) {
    let written: HashSet<_> = with_role(block, resolved, Role::Place)
        .flat_map(|(_, host)| names(host.tokens.clone()))
        .collect();
    let (mut code, mut borrowed) = (TokenStream::new(), Vec::new());
    for (tensor, host @ Host { tokens, .. }) in with_role(block, resolved, Role::Input) {
        let (span, (shape, element)) = (span_of(host), proof.tensors[tensor]);
        let name = local("tensor", tensor, span);
        // The borrow checker cannot tell `layers[0].w` from `layers[1].w`, so such a read ends its borrow.
        let is_detached = names(tokens.clone())
            .iter()
            .any(|name| written.contains(name));
        let function = format_ident!(
            "{}operand",
            if is_detached { "detached_" } else { "" },
            span = blame(span)
        );
        let timing = local("timing", tensor, span);
        code.extend(quote_spanned!(blame(span)=>
            let #name = &#tokens;
            let (#name, (#shape, #element, #timing)) = __indicial::#function(#name);
        ));
        borrowed.push(if is_detached {
            quote!(&#name)
        } else {
            quote!(#name)
        });
    }
    (code, borrowed)
}

fn places(block: &Block, resolved: &Resolved, proof: &Proof) -> (TokenStream, Vec<Ident>) {
    let place = |(tensor, host @ Host { tokens, .. }): (usize, &Host)| {
        let (span, (shape, element)) = (span_of(host), proof.tensors[tensor]);
        let name = local("tensor", tensor, span);
        (
            quote_spanned!(blame(span)=> let (#name, #shape, #element) = #tokens.__indicial_place();),
            name,
        )
    };
    with_role(block, resolved, Role::Place).map(place).unzip()
}

fn typed(
    block: &Block,
    resolved: &Resolved,
    proof: &Proof,
    tensor: usize,
    raw: TokenStream,
) -> TokenStream {
    let timings =
        with_role(block, resolved, Role::Input).fold(quote!(()), |rest, (tensor, host)| {
            let timing = local("timing", tensor, span_of(host));
            quote!((#timing, #rest))
        });
    let (shape, element) = proof.tensors[tensor];
    quote!(__indicial::result(#raw, #timings, #shape, #element))
}

/// A closure that gives the raw results their types.
fn results(block: &Block, resolved: &Resolved, proof: &Proof) -> TokenStream {
    let all = local("results", 0, Span::call_site());
    let typed = resolved
        .program
        .results
        .iter()
        .map(|&tensor| typed(block, resolved, proof, tensor, quote!(#all.remove(0))));
    match (block.is_tuple, block.results.is_empty()) {
        (_, true) => quote!(::core::mem::drop),
        (true, _) => quote!(move |mut #all| (#(#typed,)*)),
        (false, _) => quote!(move |mut #all| #(#typed)*),
    }
}
