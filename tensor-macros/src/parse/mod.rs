//! From tokens to the syntax tree. `a[i, k]` is no Rust expression, so the grammar has its own parser.

mod definitions;
mod expr;
mod function;
mod host;
mod nesting;
mod spelling;
mod subscript;

pub use definitions::Definitions;
pub use function::function;
pub use host::is_punct;
pub use nesting::check as check_nesting;

use crate::{ast::*, bail};
use indicial_ir::Op;
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use std::collections::HashMap;
use syn::{
    Ident, Result, Token,
    parse::{ParseStream, Parser as _},
};

pub fn block(tokens: TokenStream, definitions: Definitions) -> Result<Block> {
    let mut parser = Parser {
        definitions,
        ..Parser::default()
    };
    let block = parser.within(&Group::new(Delimiter::Parenthesis, tokens), Parser::block)?;
    Ok(Block {
        hosts: parser.hosts,
        ..block
    })
}

#[derive(Default)]
struct Parser {
    hosts: Vec<Host>,
    paths: HashMap<String, HostId>,
    definitions: Definitions,
    is_in_function: bool,
    /// Those in scope, the innermost last.
    variables: Vec<(String, VariableId)>,
    variable_count: usize,
}

/// Takes the next token if it is a group with this delimiter.
pub fn group(input: ParseStream, delimiter: Delimiter) -> Option<Group> {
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

    fn block(&mut self, input: ParseStream) -> Result<Block> {
        if input.is_empty() {
            bail!(
                Span::call_site(),
                "expected a statement, such as `c[i, j] = a[i, k] * b[k, j]`"
            );
        }
        let mut block = Block::default();
        while !input.is_empty() {
            let is_last = input
                .cursor()
                .token_tree()
                .is_some_and(|(_, rest)| rest.eof());
            if is_last && input.peek(Ident) {
                block.results.push(self.host(input)?);
                return Ok(block);
            }
            if is_last && let Some(names) = group(input, Delimiter::Parenthesis) {
                let has_comma = names
                    .stream()
                    .into_iter()
                    .any(|token| host::is_punct(&token, ','));
                block.results = self.list(&names, Self::host)?;
                block.is_tuple = has_comma || block.results.is_empty();
                return Ok(block);
            }
            let is_loop = input.peek(Token![for]);
            if is_loop {
                self.for_loop(input, &mut block)?;
            } else {
                block.statements.push(self.statement(input)?);
            }
            if input.is_empty() {
                let last = block.statements.last().filter(|it| !it.is_mut);
                block.results.extend(last.map(|it| it.target.operand));
            } else if input.parse::<Option<Token![;]>>()?.is_none() && !is_loop {
                return Err(spelling::unexpected(input));
            }
        }
        block.is_tuple = block.results.is_empty();
        Ok(block)
    }

    fn for_loop(&mut self, input: ParseStream, block: &mut Block) -> Result<()> {
        const FORMS: &str =
            "a loop starts with `for t`, `for t.rev()`, `for t < n` or `for t.rev() < n`";
        input.parse::<Token![for]>()?;
        if !input.peek(Ident) {
            return Err(input.error(FORMS));
        }
        let time = self.name(input)?;
        let is_reversed = input.parse::<Option<Token![.]>>()?.is_some();
        if is_reversed {
            let is_rev = input.parse::<Ident>().is_ok_and(|method| method == "rev");
            if !is_rev
                || group(input, Delimiter::Parenthesis).is_none_or(|it| !it.stream().is_empty())
            {
                bail!(time.span, "{FORMS}");
            }
        }
        let range = self.size(input)?;
        let braces = group(input, Delimiter::Brace).ok_or_else(|| input.error(FORMS))?;
        let first = block.statements.len();
        self.within(&braces, |this, input| {
            while !input.is_empty() {
                if input.peek(Token![for]) {
                    return Err(input.error("loops do not nest"));
                }
                block.statements.push(this.statement(input)?);
                if input.parse::<Option<Token![;]>>()?.is_none() {
                    break;
                }
            }
            Ok(())
        })?;
        if block.statements.len() == first {
            bail!(
                braces.span(),
                "expected a statement, such as `h[t] = pad(h[t - 1], 0.0) + x[t]`"
            );
        }
        block.loops.push(ForLoop {
            time,
            range,
            is_reversed,
            statements: first..block.statements.len(),
        });
        Ok(())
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
