//! From tokens to the syntax tree. `a[i, k]` is no Rust expression, so the grammar has its own parser.

mod expr;
mod host;
mod nesting;
mod spelling;
mod subscript;

pub use host::is_punct;

use crate::{ast::*, bail};
use indicial_ir::Op;
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use std::collections::HashMap;
use syn::{
    Ident, Result, Token,
    parse::{ParseStream, Parser as _},
};

pub fn block(tokens: TokenStream) -> Result<Block> {
    nesting::check(tokens.clone())?;
    let mut parser = Parser::default();
    let (statements, results, is_tuple) =
        parser.within(&Group::new(Delimiter::Parenthesis, tokens), Parser::block)?;
    Ok(Block {
        hosts: parser.hosts,
        statements,
        results,
        is_tuple,
    })
}

#[derive(Default)]
struct Parser {
    hosts: Vec<Host>,
    paths: HashMap<String, HostId>,
}

/// Takes the next token if it is a group with this delimiter.
fn group(input: ParseStream, delimiter: Delimiter) -> Option<Group> {
    let (TokenTree::Group(group), _) = input.cursor().token_tree()? else {
        return None;
    };
    (group.delimiter() == delimiter && input.parse::<TokenTree>().is_ok()).then_some(group)
}

impl Parser {
    /// Parses all of a group's contents.
    fn within<T>(
        &mut self,
        group: &Group,
        parse: impl FnOnce(&mut Self, ParseStream) -> Result<T>,
    ) -> Result<T> {
        let mut visible = Group::new(Delimiter::Parenthesis, host::reveal(group.stream()));
        visible.set_span(group.span());
        let contents = |outer: ParseStream| {
            let input;
            syn::parenthesized!(input in outer);
            let value = parse(self, &input)?;
            if input.is_empty() {
                Ok(value)
            } else {
                Err(spelling::unexpected(&input))
            }
        };
        contents.parse2(TokenTree::from(visible).into())
    }

    /// Parses a group's contents as items with commas between them.
    fn list<T>(
        &mut self,
        group: &Group,
        mut item: impl FnMut(&mut Self, ParseStream) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.within(group, |this, input| {
            let mut items = Vec::new();
            while !input.is_empty() {
                items.push(item(this, input)?);
                if input.parse::<Option<Token![,]>>()?.is_none() {
                    break;
                }
            }
            Ok(items)
        })
    }

    fn block(&mut self, input: ParseStream) -> Result<(Vec<Statement>, Vec<HostUse>, bool)> {
        if input.is_empty() {
            bail!(
                Span::call_site(),
                "expected a statement, such as `c[i, j] = a[i, k] * b[k, j]`"
            );
        }
        let mut statements = Vec::new();
        while !input.is_empty() {
            let is_last = input
                .cursor()
                .token_tree()
                .is_some_and(|(_, rest)| rest.eof());
            if is_last && input.peek(Ident) {
                return Ok((statements, vec![self.host(input)?], false));
            }
            if is_last && let Some(names) = group(input, Delimiter::Parenthesis) {
                let has_comma = names
                    .stream()
                    .into_iter()
                    .any(|token| host::is_punct(&token, ','));
                let results = self.list(&names, Self::host)?;
                let is_tuple = has_comma || results.is_empty();
                return Ok((statements, results, is_tuple));
            }
            let statement = self.statement(input)?;
            let value = (!statement.is_mut).then_some(statement.target.operand);
            statements.push(statement);
            if input.is_empty() {
                return Ok((statements, value.into_iter().collect(), value.is_none()));
            }
            if input.parse::<Option<Token![;]>>()?.is_none() {
                return Err(spelling::unexpected(input));
            }
        }
        Ok((statements, vec![], true))
    }

    fn statement(&mut self, input: ParseStream) -> Result<Statement> {
        if input.peek(Token![let]) {
            bail!(
                input.span(),
                "a definition needs no `let`: write `y[i] = …`"
            );
        }
        let is_mut = input.parse::<Option<Token![mut]>>()?.is_some();
        let operand = self.host(input)?;
        let Some(brackets) = group(input, Delimiter::Bracket) else {
            let name = &self.hosts[operand.id].text;
            bail!(
                operand.span,
                "`{name}` needs its subscripts, as in `{name}[i, j]`, or `{name}[]` for rank 0"
            );
        };
        let mut ranges = Vec::new();
        let target = self.access(operand, &brackets, Some(&mut ranges))?;

        let equals = input.span();
        let updates = [
            ("+=", Op::Add),
            ("-=", Op::Sub),
            ("*=", Op::Mul),
            ("/=", Op::Div),
        ];
        let update = updates
            .into_iter()
            .find(|(text, _)| expr::operator(input, text))
            .map(|(_, op)| op);
        if update.is_none() && !expr::operator(input, "=") {
            return Err(
                input.error("expected `=`, or after `mut` one of `+=`, `-=`, `*=` and `/=`")
            );
        }
        let value = self.expr(input)?;

        if input.parse::<Option<Token![where]>>()?.is_some() {
            loop {
                let (name, size) = self.binding(input)?;
                let Some(size) = size else {
                    bail!(
                        name.span,
                        "expected a range, as in `where {} < n`",
                        name.text
                    )
                };
                ranges.push((name, size));
                if input.parse::<Option<Token![,]>>()?.is_none()
                    || input.is_empty()
                    || input.peek(Token![;])
                {
                    break;
                }
            }
        }
        Ok(Statement {
            is_mut,
            target,
            update,
            equals,
            value,
            ranges,
        })
    }
}
