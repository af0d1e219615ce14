//! `function!`.
//!
//! A procedural macro cannot look up a name, so each function is itself a macro, which hands its definition to whoever
//! calls it back. A formula that needs a function expands to that call, and is then expanded again.

use crate::{
    bail,
    parse::{self, Definitions},
};
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use std::hash::{DefaultHasher, Hash, Hasher};
use syn::{
    Attribute, Ident, Result, Token, Visibility,
    parse::{Parse, ParseStream, Parser},
};

struct Item {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    name: Ident,
    parameters: Group,
    body: Group,
}

impl Parse for Item {
    fn parse(input: ParseStream) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        input.parse::<Token![fn]>()?;
        let name = input.parse()?;
        let group = |delimiter| {
            parse::group(input, delimiter).ok_or_else(|| {
                input.error("a function has no types or generics: write `fn name(x, y) { … }`")
            })
        };
        Ok(Self {
            attributes,
            visibility,
            name,
            parameters: group(Delimiter::Parenthesis)?,
            body: group(Delimiter::Brace)?,
        })
    }
}

impl ToTokens for Item {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self {
            attributes,
            visibility,
            name,
            parameters,
            body,
        } = self;
        tokens.extend(quote!(#(#attributes)* #visibility fn #name #parameters #body));
    }
}

/// Gives each item an expansion of its own, so that one may wait for another.
pub fn split(input: TokenStream) -> Result<TokenStream> {
    let each = |input: ParseStream| {
        let root: TokenTree = input.parse()?;
        let mut expansions = TokenStream::new();
        while !input.is_empty() {
            let item: Item = input.parse()?;
            let conditions = item
                .attributes
                .iter()
                .filter(|it| it.path().is_ident("cfg"));
            expansions
                .extend(quote!(#(#conditions)* #root::__private::define_function! { #root #item }));
        }
        Ok(expansions)
    };
    each.parse2(input)
}

pub fn define(input: TokenStream) -> Result<TokenStream> {
    let mut input = input.into_iter();
    let root = input.next();
    let (definitions, tokens) = Definitions::take(input.collect());
    let Item {
        attributes,
        visibility,
        name,
        parameters,
        body,
    } = syn::parse2(tokens.clone())?;
    if let Some(path) = definitions.first_missing(body.stream()) {
        if name == path.to_string() {
            bail!(name.span(), "`{name}` is inlined, so it cannot call itself");
        }
        let again = quote!(#root::__private::define_function);
        return Ok(definitions.fetch(&path, &again, &quote!(#root), &tokens));
    }
    let definition = quote!(#definitions #parameters #body);
    let constants = parse::function(definition.clone())?.constants;

    let count = constants.len();
    let values = (count > 0).then(|| {
        quote! {
            #[doc(hidden)]
            #[allow(dead_code, clippy::all, clippy::pedantic)]
            #visibility const fn #name() -> [::core::primitive::f64; #count] {
                [#(#constants as ::core::primitive::f64),*]
            }
        }
    });
    let hidden = hidden_name(&name, &definition);
    let export = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    let documentation = attributes.iter().filter(|it| it.path().is_ident("doc"));
    Ok(quote! {
        #values
        #(#documentation)*
        #[doc(hidden)]
        #[allow(unused_macros, non_local_definitions)]
        #export
        macro_rules! #hidden {
            ([$($again:tt)*] [$($before:tt)*] [$($after:tt)*]) => {
                $($again)*! { $($before)* { #definition } $($after)* }
            };
        }
        #[doc(inline)]
        #[allow(unused_imports, clippy::single_component_path_imports)]
        #visibility use #hidden as #name;
    })
}

/// Exported macros share the root of their crate, whatever their module.
fn hidden_name(name: &Ident, definition: &TokenStream) -> Ident {
    let mut hasher = DefaultHasher::new();
    for place in [name.span(), Span::call_site()].map(Span::unwrap) {
        (place.file(), place.line(), place.column()).hash(&mut hasher);
    }
    definition.to_string().hash(&mut hasher);
    format_ident!("__indicial_{}_{:x}", name, hasher.finish())
}
