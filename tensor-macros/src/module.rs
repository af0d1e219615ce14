//! `#[derive(Module)]`.

use crate::bail;
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Data, DataEnum, DeriveInput, Field, Fields, Generics, Ident, LitStr, Member, Path,
    Result, Type, ext::IdentExt, parse_quote, spanned::Spanned,
};

#[derive(Default)]
struct Options {
    is_buffer: bool,
    is_skipped: bool,
    name: Option<String>,
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("module"))
}

fn options(field: &Field) -> Result<Options> {
    let mut options = Options::default();
    for attribute in ours(&field.attrs) {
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

/// A field that is not skipped.
struct Part<'a> {
    member: Member,
    name: String,
    owner: &'a Type,
    is_buffer: bool,
}

/// The only field of a variant such as `Dense(Linear)` adds nothing to the names, as with `Option`.
fn parts(fields: &Fields, is_variant: bool) -> Result<Vec<Part<'_>>> {
    let mut parts = Vec::<Part>::new();
    for (field, member) in fields.iter().zip(fields.members()) {
        let options = options(field)?;
        if options.is_skipped {
            continue;
        }
        let name = options.name.unwrap_or_else(|| match &member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(_) if is_variant && fields.len() == 1 => String::new(),
            Member::Unnamed(index) => index.index.to_string(),
        });
        if !name.is_empty() && parts.iter().any(|part| part.name == name) {
            bail!(member.span(), "two fields are named `{name}`");
        }
        parts.push(Part {
            member,
            name,
            owner: &field.ty,
            is_buffer: options.is_buffer,
        });
    }
    Ok(parts)
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

impl Part<'_> {
    /// Shows `value`, a reference to this field, to the visitor.
    fn visit(&self, value: TokenStream, access: Access) -> TokenStream {
        let Self { name, owner, .. } = self;
        let path = quote!(&__nn::field_name(__name, #name));
        let method = match access {
            _ if self.is_buffer => return quote!(__visitor.buffer(#path, #value);),
            Access::Read => quote_spanned!(owner.span()=> visit),
            Access::Write => quote_spanned!(owner.span()=> visit_mut),
        };
        quote!(<#owner as __nn::Module>::#method(#value, #path, __visitor);)
    }

    /// Requires a field of generic type to be a module.
    fn add_bound(&self, generics: &mut Generics, ident: &Ident) {
        let owner = self.owner;
        let words = crate::expand::names(owner.to_token_stream());
        let is_generic = generics
            .type_params()
            .any(|parameter| words.contains(&parameter.ident.to_string()));
        // A bound on a recursive field could never be proved.
        let is_recursive = words.iter().any(|word| ident == word || word == "Self");
        if is_generic && !self.is_buffer && !is_recursive {
            let bounds = &mut generics.make_where_clause().predicates;
            bounds.push(parse_quote!(#owner: __nn::Module));
        }
    }
}

fn struct_body(parts: &[Part], access: Access) -> TokenStream {
    let borrow = match access {
        Access::Read => quote!(&),
        Access::Write => quote!(&mut),
    };
    let visit = |part: &Part| {
        let member = &part.member;
        let value = quote_spanned!(part.owner.span()=> #borrow self.#member);
        part.visit(value, access)
    };
    parts.iter().map(visit).collect()
}

fn enum_body(data: &DataEnum, variants: &[Vec<Part>], access: Access) -> TokenStream {
    let binding = match access {
        Access::Read => quote!(ref),
        Access::Write => quote!(ref mut),
    };
    let arms = data.variants.iter().zip(variants).map(|(variant, parts)| {
        let variant = &variant.ident;
        let members = parts.iter().map(|part| &part.member);
        let values = Vec::from_iter((0..parts.len()).map(|n| format_ident!("__field{n}")));
        let visits = parts
            .iter()
            .zip(&values)
            .map(|(part, value)| part.visit(value.to_token_stream(), access));
        quote!(Self::#variant { #(#members: #binding #values,)* .. } => { #(#visits)* })
    });
    quote!(match *self { #(#arms)* })
}

pub fn derive(input: TokenStream) -> Result<TokenStream> {
    let DeriveInput {
        attrs,
        ident,
        mut generics,
        data,
        ..
    } = syn::parse2(input)?;
    let mut nn: Path = parse_quote!(::indicial::nn);
    for attribute in ours(&attrs) {
        attribute.parse_nested_meta(|meta| match meta.path.is_ident("nn") {
            true => meta.value()?.parse().map(|path| nn = path),
            false => Err(meta.error("expected `nn = path::to::nn`, for a renamed dependency")),
        })?;
    }

    let mut variants = Vec::new();
    match &data {
        Data::Struct(data) => variants.push(parts(&data.fields, false)?),
        Data::Enum(data) => {
            for variant in &data.variants {
                if let Some(attribute) = ours(&variant.attrs).next() {
                    let span = attribute.path().span();
                    bail!(
                        span,
                        "`#[module(…)]` goes on a variant's fields, not on the variant"
                    );
                }
                variants.push(parts(&variant.fields, true)?);
            }
        }
        Data::Union(_) => {
            bail!(
                ident.span(),
                "`Module` can be derived only for a struct or an enum"
            )
        }
    }
    for part in variants.iter().flatten() {
        part.add_bound(&mut generics, &ident);
    }
    let [reads, writes] = [Access::Read, Access::Write].map(|access| match &data {
        Data::Enum(data) => enum_body(data, &variants, access),
        _ => struct_body(&variants[0], access),
    });
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        const _: () = {
            use #nn as __nn;

            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __nn::Module for #ident #arguments #bounds {
                fn visit(&self, __name: &::core::primitive::str, __visitor: &mut impl __nn::Visitor) { #reads }
                fn visit_mut(&mut self, __name: &::core::primitive::str, __visitor: &mut impl __nn::VisitorMut) { #writes }
            }
        };
    })
}
