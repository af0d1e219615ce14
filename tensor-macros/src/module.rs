//! `#[derive(Module)]`.

use crate::bail;
use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Data, DeriveInput, Field, LitStr, Member, Path, Result, ext::IdentExt, parse_quote,
    spanned::Spanned,
};

#[derive(Default)]
struct Options {
    is_buffer: bool,
    is_skipped: bool,
    name: Option<String>,
}

fn options(field: &Field) -> Result<Options> {
    let mut options = Options::default();
    for attribute in field
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("module"))
    {
        attribute.parse_nested_meta(|meta| {
            match meta.path.get_ident().map(ToString::to_string).as_deref() {
                Some("buffer") => options.is_buffer = true,
                Some("skip") => options.is_skipped = true,
                Some("rename") => options.name = Some(meta.value()?.parse::<LitStr>()?.value()),
                _ => return Err(meta.error("expected `buffer`, `skip` or `rename = \"…\"`")),
            }
            Ok(())
        })?;
    }
    Ok(options)
}

pub fn derive(input: TokenStream) -> Result<TokenStream> {
    let DeriveInput {
        attrs,
        ident,
        mut generics,
        data,
        ..
    } = syn::parse2(input)?;
    let Data::Struct(data) = data else {
        bail!(ident.span(), "`Module` can be derived only for a struct")
    };
    let mut nn: Path = parse_quote!(::indicial::nn);
    for attribute in attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("module"))
    {
        attribute.parse_nested_meta(|meta| match meta.path.is_ident("nn") {
            true => meta.value()?.parse().map(|path| nn = path),
            false => Err(meta.error("expected `nn = path::to::nn`, for a renamed dependency")),
        })?;
    }

    let (mut names, mut reads, mut writes) = (Vec::new(), Vec::new(), Vec::new());
    for (field, member) in data.fields.iter().zip(data.fields.members()) {
        let (
            Options {
                is_buffer,
                is_skipped,
                name,
            },
            span,
        ) = (options(field)?, field.ty.span());
        if is_skipped {
            continue;
        }
        let name = name.unwrap_or_else(|| match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => index.index.to_string(),
        });
        if !name.is_empty() && names.contains(&name) {
            bail!(member.span(), "two fields are named `{name}`");
        }
        let path = quote!(&__nn::field_name(__name, #name));
        for (calls, method, borrow) in [
            (&mut reads, quote_spanned!(span=> visit), quote!(&)),
            (&mut writes, quote_spanned!(span=> visit_mut), quote!(&mut)),
        ] {
            let (value, owner) = (quote_spanned!(span=> #borrow self.#member), &field.ty);
            calls.push(if is_buffer {
                quote!(__visitor.buffer(#path, #value);)
            } else {
                quote!(<#owner as __nn::Module>::#method(#value, #path, __visitor);)
            });
        }
        let (owner, words) = (&field.ty, crate::expand::names(field.ty.to_token_stream()));
        let is_generic = generics
            .type_params()
            .any(|parameter| words.contains(&parameter.ident.to_string()));
        // A bound on a recursive field could never be proved.
        if is_generic && !is_buffer && !words.iter().any(|word| ident == word || word == "Self") {
            generics
                .make_where_clause()
                .predicates
                .push(parse_quote!(#owner: __nn::Module));
        }
        names.push(name);
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        const _: () = {
            use #nn as __nn;

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __nn::Module for #ident #arguments #bounds {
                fn visit(&self, __name: &::core::primitive::str, __visitor: &mut impl __nn::Visitor) { #(#reads)* }
                fn visit_mut(&mut self, __name: &::core::primitive::str, __visitor: &mut impl __nn::VisitorMut) { #(#writes)* }
            }
        };
    })
}
