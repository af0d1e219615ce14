//! Refuses tokens that nest so deeply that the passes over them would overflow the compiler's stack.

use super::is_punct;
use crate::bail;
use proc_macro2::{Spacing, TokenStream, TokenTree};
use std::collections::HashMap;
use syn::Result;

const MOST_LEVELS: usize = 256;
/// Each operator of `a + b + c` nests the tree too, but takes far less stack than a pair of brackets.
const MOST_IN_A_ROW: usize = 1024;

/// A level is a pair of brackets of any kind, or one of a run of prefix operators.
pub fn check(tokens: TokenStream) -> Result<()> {
    let mut pending = vec![(tokens, 0)];
    while let Some((tokens, outer)) = pending.pop() {
        check_rows(tokens.clone())?;
        let mut prefixes = 0usize;
        for token in tokens {
            let is_prefix = is_punct(&token, '-') || is_punct(&token, '!');
            // The first of a run may be a binary minus.
            let level = outer + prefixes.saturating_sub(1) + 1;
            prefixes = if is_prefix { prefixes + 1 } else { 0 };
            let span = match token {
                TokenTree::Group(group) => {
                    pending.push((group.stream(), level));
                    group.span_open()
                }
                _ if prefixes > 1 => token.span(),
                _ => continue,
            };
            if level > MOST_LEVELS {
                bail!(
                    span,
                    "this nests deeper than the limit of {MOST_LEVELS} levels; split it into statements"
                );
            }
        }
    }
    Ok(())
}

fn check_rows(tokens: TokenStream) -> Result<()> {
    let mut counts = HashMap::new();
    for token in tokens {
        let precedence = match &token {
            TokenTree::Ident(word) if word == "as" => "as",
            TokenTree::Ident(word) if word == "else" => "else",
            TokenTree::Punct(punct) => match punct.as_char() {
                '+' | '-' => "+",
                '*' | '/' | '%' => "*",
                '&' | '|' if punct.spacing() == Spacing::Joint => "&&",
                ',' | ';' => {
                    counts.clear();
                    continue;
                }
                _ => continue,
            },
            _ => continue,
        };
        let count = counts.entry(precedence).or_insert(0);
        *count += 1;
        if *count > MOST_IN_A_ROW {
            bail!(
                token.span(),
                "this has more than the limit of {MOST_IN_A_ROW} operators in a row; split it into statements"
            );
        }
    }
    Ok(())
}
