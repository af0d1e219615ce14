//! The body of a user's function, and a call of one.

use super::{Definitions, Parser, definitions::called, host, nesting};
use crate::{ast::*, bail};
use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::{Error, Ident, Result, Token, parse::ParseStream};

pub struct Function {
    /// They are its first variables.
    parameters: usize,
    variables: usize,
    /// The Rust behind each number in its body.
    pub constants: Vec<TokenStream>,
    body: Expr,
}

/// Takes the definitions that it needs, its parameters and its body.
pub fn function(definition: TokenStream) -> Result<Function> {
    let (definitions, rest) = Definitions::take(definition);
    nesting::check(rest.clone())?;
    let [TokenTree::Group(parameters), TokenTree::Group(body)] = &Vec::from_iter(rest)[..] else {
        bail!(Span::call_site(), "this is not a function of `function!`");
    };
    let mut parser = Parser {
        definitions,
        is_in_function: true,
        ..Parser::default()
    };
    let parameters = parser.list(parameters, Parser::parameter)?.len();
    let mut body = parser.within(body, Parser::body)?;
    let mut constants = Vec::new();
    let mut refusal = None;
    body.rewrite(&mut |expr| {
        let message = match &mut expr.kind {
            Kind::Number(host) => {
                constants.push(parser.hosts[host.id].tokens.clone());
                host.id = constants.len() - 1;
                return;
            }
            Kind::Read(_) | Kind::Pad(..) | Kind::Index(_) | Kind::Reduce(..) | Kind::Along(..) => {
                "a function works on single values, so it has no subscripts, indices or reducers: pass this as an argument"
            }
            Kind::Cast(Type::Named(_), _) => "a function casts only to an element type, such as `f32`",
            _ => return,
        };
        refusal.get_or_insert(Error::new(expr.span, message));
    });
    let function = Function {
        parameters,
        variables: parser.variable_count,
        constants,
        body,
    };
    refusal.map_or(Ok(function), Err)
}

impl Parser {
    fn parameter(&mut self, input: ParseStream) -> Result<VariableId> {
        let (name, span) = variable_name(input)?;
        if name != "_" && self.variables.iter().any(|(known, _)| *known == name) {
            bail!(span, "there are two parameters called `{name}`");
        }
        Ok(self.declare(name))
    }

    fn declare(&mut self, name: String) -> VariableId {
        self.variables.push((name, self.variable_count));
        self.variable_count += 1;
        self.variable_count - 1
    }

    /// An expression. In a function, `let`s may come before it.
    pub(super) fn body(&mut self, input: ParseStream) -> Result<Expr> {
        let outer = self.variables.len();
        let mut bindings = Vec::new();
        while self.is_in_function && input.parse::<Option<Token![let]>>()?.is_some() {
            let (name, _) = variable_name(input)?;
            input.parse::<Token![=]>()?;
            let value = self.expr(input)?;
            input.parse::<Token![;]>()?;
            bindings.push((self.declare(name), value));
        }
        let value = self.expr(input)?;
        self.variables.truncate(outer);
        Ok(bound(bindings, value))
    }

    /// Takes a variable, or a call of a user's function, if one comes next.
    pub(super) fn own_name(&mut self, input: ParseStream) -> Result<Option<Kind>> {
        let Some((first, rest)) = input.cursor().token_tree() else {
            return Ok(None);
        };
        let next = rest.token_tree().map(|(token, _)| token);
        let continues_the_name = next.as_ref().is_some_and(|next| match next {
            TokenTree::Group(group) => group.delimiter() != proc_macro2::Delimiter::Brace,
            _ => host::is_punct(next, ':'),
        });
        if let TokenTree::Ident(name) = &first
            && let Some(&(_, variable)) = self.variables.iter().rfind(|(known, _)| name == known)
            && !continues_the_name
        {
            input.parse::<TokenTree>()?;
            return Ok(Some(Kind::Variable(variable)));
        }
        let Some(path) = next.and_then(|next| called(&[first, next])) else {
            return Ok(None);
        };
        let span = input.parse::<Group>()?.span();
        self.inlined(&path, span, &input.parse()?).map(Some)
    }

    fn inlined(&mut self, path: &TokenStream, span: Span, arguments: &Group) -> Result<Kind> {
        let name = host::text(path);
        let mut callee = function(self.definitions.get(path).unwrap_or_default())?;
        let values = self.list(arguments, Self::expr)?;
        super::expr::check_arity(&name, span, callee.parameters, values.len())?;

        let first_variable = self.variable_count;
        self.variable_count += callee.variables;
        let first_host = self.hosts.len();
        for number in 0..callee.constants.len() {
            let value = quote_spanned!(Span::mixed_site().located_at(span)=> (#path()[#number]));
            self.anonymous(value, format!("a constant of {name}"));
        }
        callee.body.rewrite(&mut |expr| {
            expr.span = span;
            match &mut expr.kind {
                Kind::Let(variable, _) | Kind::Variable(variable) => *variable += first_variable,
                Kind::Number(host) => {
                    *host = HostUse {
                        id: first_host + host.id,
                        span,
                    }
                }
                _ => {}
            }
        });
        let bindings = (first_variable..).zip(values).collect();
        Ok(Kind::Group(bound(bindings, callee.body).into()))
    }
}

fn variable_name(input: ParseStream) -> Result<(String, Span)> {
    let span = input.span();
    if input.peek(Token![mut]) {
        bail!(
            span,
            "a variable cannot change: write another `let` with the same name"
        );
    }
    let name = match input.parse::<Option<Token![_]>>()? {
        Some(_) => "_".into(),
        None => input.parse::<Ident>()?.to_string(),
    };
    if input.peek(Token![:]) {
        bail!(
            input.span(),
            "`{name}` takes the type of its value, so it has none written"
        );
    }
    Ok((name, span))
}

fn bound(bindings: Vec<(VariableId, Expr)>, body: Expr) -> Expr {
    bindings
        .into_iter()
        .rfold(body, |body, (variable, value)| Expr {
            span: body.span,
            kind: Kind::Let(variable, [value, body].into()),
        })
}
