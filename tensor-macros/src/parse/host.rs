//! The caller's own Rust inside the notation: paths, `{expr}` and sizes.

use super::{Parser, group};
use crate::{ast::*, bail};
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::{Ident, Lit, LitInt, Result, Token, ext::IdentExt, parse::ParseStream, token};

pub fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

/// Opens the invisible groups in which `macro_rules!` passes its fragments. One that holds a path or a
/// literal stands for itself, and any other for `{expr}`.
pub fn reveal(tokens: TokenStream) -> TokenStream {
    let open = |token: TokenTree| match token {
        TokenTree::Group(hidden) if hidden.delimiter() == Delimiter::None => {
            let inner = reveal(hidden.stream());
            let tokens: Vec<_> = inner.clone().into_iter().collect();
            let is_path = tokens.iter().all(|token| {
                matches!(token, TokenTree::Ident(_) | TokenTree::Literal(_))
                    || is_punct(token, '.')
                    || is_punct(token, ':')
            }) && tokens.windows(2).all(|pair| {
                pair.iter()
                    .any(|token| matches!(token, TokenTree::Punct(_)))
            });
            if is_path {
                return inner;
            }
            let mut braces = Group::new(Delimiter::Brace, hidden.stream());
            braces.set_span(hidden.span());
            braces.into_token_stream()
        }
        other => other.into(),
    };
    tokens.into_iter().map(open).collect()
}

/// Tokens as a person would write them.
pub fn text(tokens: &TokenStream) -> String {
    let tight = [
        (" . ", "."),
        (". ", "."),
        (" :: ", "::"),
        (":: ", "::"),
        (" [", "["),
        ("{ ", "{"),
        (" }", "}"),
        (" ,", ","),
    ];
    let spaced = tokens
        .to_string()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    tight
        .into_iter()
        .fold(spaced, |text, (from, to)| text.replace(from, to))
}

/// Tells apart equal names from different `macro_rules!` expansions, which are different variables.
/// Stable Rust shows a span's context only in its debug form; without it, equal names are one.
fn contexts(tokens: TokenStream) -> String {
    let context = |token: TokenTree| match token {
        TokenTree::Group(group) => contexts(group.stream()),
        TokenTree::Ident(name) => format!("{:?}", name.span())
            .split_once(" bytes(")
            .map_or(String::new(), |(context, _)| context.into()),
        _ => String::new(),
    };
    // A field means the same wherever its name was written.
    let mut is_field = false;
    let variables = tokens
        .into_iter()
        .filter(|token| !std::mem::replace(&mut is_field, is_punct(token, '.')));
    variables.map(context).collect()
}

impl Parser {
    /// A path or `{expr}`. Brackets belong to a path only if more of it, or its subscripts, follow them.
    pub(super) fn host(&mut self, input: ParseStream) -> Result<HostUse> {
        if let Some(braces) = group(input, Delimiter::Brace) {
            return self.braced(&braces);
        }
        let (mut span, mut tokens, mut selectors) = (input.span(), TokenStream::new(), Vec::new());
        input.parse::<Option<Token![::]>>()?.to_tokens(&mut tokens);
        let is_keyword = [
            input.peek(Token![self]),
            input.peek(Token![Self]),
            input.peek(Token![crate]),
            input.peek(Token![super]),
        ];
        if !input.peek(Ident) && !is_keyword.contains(&true) {
            return Err(input.error("expected a name, a path or `{expr}`"));
        }
        Ident::parse_any(input)?.to_tokens(&mut tokens);
        loop {
            if input.peek(Token![::]) {
                input.parse::<Token![::]>()?.to_tokens(&mut tokens);
                Ident::parse_any(input)?.to_tokens(&mut tokens);
            } else if input.peek(Token![.]) && !input.peek(Token![..]) {
                input.parse::<Token![.]>()?.to_tokens(&mut tokens);
                span = input.span();
                if !input.peek(Ident) && !input.peek(Lit) {
                    return Err(input.error("expected the name of a field"));
                }
                let field = input.parse::<TokenTree>()?;
                if input.peek(token::Paren) {
                    bail!(
                        span,
                        "the notation has no methods: write `{field}(…)` for one of its functions, or put Rust in braces, as in `{{x.{field}()}}`"
                    );
                }
                field.to_tokens(&mut tokens);
            } else if input.peek(token::Bracket)
                && (input.peek2(Token![.]) || input.peek2(token::Bracket))
            {
                let brackets = group(input, Delimiter::Bracket).expect("the brackets were seen");
                selectors.extend(
                    brackets
                        .stream()
                        .into_iter()
                        .filter_map(|token| match token {
                            TokenTree::Ident(name) => Some(Name {
                                text: name.to_string(),
                                span: name.span(),
                            }),
                            _ => None,
                        }),
                );
                brackets.to_tokens(&mut tokens);
            } else {
                let (is_name, text) = (tokens.clone().into_iter().count() == 1, text(&tokens));
                let key = format!("{text} {}", contexts(tokens.clone()));
                let id = *self.paths.entry(key).or_insert(self.hosts.len());
                if id == self.hosts.len() {
                    self.hosts.push(Host {
                        tokens,
                        text,
                        is_name,
                        selectors,
                    });
                }
                return Ok(HostUse { id, span });
            }
        }
    }

    fn braced(&mut self, braces: &Group) -> Result<HostUse> {
        let (inner, span) = (braces.stream(), braces.span());
        if inner.is_empty() {
            bail!(span, "expected a Rust expression between the braces");
        }
        // Parentheses borrow a variable where a block would move it.
        let is_block = inner.clone().into_iter().any(|token| is_punct(&token, ';'));
        let ours = Span::mixed_site().located_at(span);
        let tokens = if is_block {
            quote_spanned!(ours=> ({ #inner }))
        } else {
            quote_spanned!(ours=> (#inner))
        };
        Ok(HostUse {
            id: self.anonymous(tokens, format!("{{{}}}", text(&inner))),
            span,
        })
    }

    /// A host that is evaluated on its own even if it is written twice.
    pub(super) fn anonymous(&mut self, tokens: TokenStream, text: String) -> HostId {
        self.hosts.push(Host {
            tokens,
            text,
            is_name: false,
            selectors: vec![],
        });
        self.hosts.len() - 1
    }

    /// `< n`, if it follows.
    pub(super) fn size(&mut self, input: ParseStream) -> Result<Option<Size>> {
        if input.peek(Token![<=]) {
            return Err(input.error("a range excludes its end: write `i < n`"));
        }
        if input.parse::<Option<Token![<]>>()?.is_none() {
            return Ok(None);
        }
        let span = input.span();
        let size = if input.peek(Token![-]) {
            bail!(span, "a range cannot be negative");
        } else if input.peek(Lit) {
            Size::Literal(input.parse::<LitInt>()?.base10_parse()?)
        } else {
            let id = self.host(input)?.id;
            let Host {
                tokens,
                text,
                is_name,
                ..
            } = &self.hosts[id];
            let last = text.rsplit("::").next().unwrap_or(text);
            let is_constant = last.starts_with(char::is_uppercase)
                && last
                    .chars()
                    .all(|letter| letter.is_uppercase() || letter.is_numeric() || letter == '_');
            if is_constant && !is_name {
                bail!(
                    span,
                    "a `Const` range is one name: write `{{Const::<{{{text}}}>}}`, or `{{{text}}}` for a `Dyn<'_'>`"
                );
            }
            let dim = quote_spanned!(Span::mixed_site().located_at(span)=> __indicial::Const::<{ #tokens }>);
            Size::Value(if is_constant {
                self.anonymous(dim, text.clone())
            } else {
                id
            })
        };
        let ends = input.peek(Token![,]) || input.peek(Token![;]) || input.peek(token::Brace);
        if !(input.is_empty() || ends) {
            bail!(
                input.span(),
                "a range is a literal, a name or `{{expr}}`: put arithmetic in braces, as in `i < {{n - 1}}`"
            );
        }
        Ok(Some(size))
    }
}
