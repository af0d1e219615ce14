//! The definitions of users' functions, which come before the notation as `@ (path) {definition}`.

use super::{host, is_punct};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};

#[derive(Default)]
pub struct Definitions(Vec<(Group, Group)>);

impl Definitions {
    /// The definitions at the start of some tokens, and the rest of those.
    pub fn take(tokens: TokenStream) -> (Self, TokenStream) {
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        let mut definitions = Vec::new();
        while let [
            mark,
            TokenTree::Group(path),
            TokenTree::Group(definition),
            later @ ..,
        ] = rest
            && is_punct(mark, '@')
        {
            definitions.push((path.clone(), definition.clone()));
            rest = later;
        }
        (Self(definitions), rest.iter().cloned().collect())
    }

    pub fn get(&self, path: &TokenStream) -> Option<TokenStream> {
        let wanted = host::text(path);
        let found = self
            .0
            .iter()
            .find(|(path, _)| host::text(&path.stream()) == wanted);
        found.map(|(_, definition)| definition.stream())
    }

    /// The first function that the tokens call and that is not among these.
    pub fn first_missing(&self, tokens: TokenStream) -> Option<TokenStream> {
        let tokens: Vec<_> = host::reveal(tokens).into_iter().collect();
        (0..tokens.len()).find_map(|position| match called(&tokens[position..]) {
            Some(path) if self.get(&path).is_none() => Some(path),
            _ if let TokenTree::Group(group) = &tokens[position] => {
                self.first_missing(group.stream())
            }
            _ => None,
        })
    }

    /// Asks a function to expand the macro `again`, with its own definition added to these between `head` and `rest`.
    pub fn fetch(
        &self,
        path: &TokenStream,
        again: &TokenStream,
        head: &TokenStream,
        rest: &TokenStream,
    ) -> TokenStream {
        quote!(#path! { [#again] [#head #self @ (#path)] [#rest] })
    }
}

impl ToTokens for Definitions {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        for (path, definition) in &self.0 {
            tokens.extend(quote!(@ #path #definition));
        }
    }
}

/// The path, if the tokens start with `{path}(…)`.
pub fn called(tokens: &[TokenTree]) -> Option<TokenStream> {
    let [TokenTree::Group(braces), TokenTree::Group(arguments), ..] = tokens else {
        return None;
    };
    let path = host::reveal(braces.stream());
    let is_call =
        braces.delimiter() == Delimiter::Brace && arguments.delimiter() == Delimiter::Parenthesis;
    let is_part = |token: TokenTree| matches!(token, TokenTree::Ident(_)) || is_punct(&token, ':');
    (is_call && !path.is_empty() && path.clone().into_iter().all(is_part)).then_some(path)
}
