//! The right side of a statement, with Rust's precedence.

use super::{Parser, group, spelling};
use crate::{ast::*, bail};
use indicial_ir::{Along, DType, Op, Reducer, Scalar};
use proc_macro2::{Delimiter, Group, Spacing, Span};
use quote::ToTokens;
use syn::{Ident, Lit, Result, Token, parse::ParseStream};

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[Op]; 9] = [
    &[Op::Or],
    &[Op::And],
    &[Op::Eq, Op::Ne, Op::Le, Op::Ge, Op::Lt, Op::Gt],
    &[Op::BitOr],
    &[Op::BitXor],
    &[Op::BitAnd],
    &[Op::Shl, Op::Shr],
    &[Op::Add, Op::Sub],
    &[Op::Mul, Op::Div, Op::Rem],
];

/// Takes this operator if it comes next, and is not the start of a longer one.
pub fn operator(input: ParseStream, text: &str) -> bool {
    let taken = input.step(|cursor| {
        let (mut rest, mut is_joined) = (*cursor, true);
        for wanted in text.chars() {
            match rest.punct() {
                Some((punct, next)) if is_joined && punct.as_char() == wanted => {
                    (rest, is_joined) = (next, punct.spacing() == Spacing::Joint);
                }
                _ => return Ok((false, *cursor)),
            }
        }
        let next = rest.punct().map(|(next, _)| next.as_char());
        let is_doubled = ["&", "|", "<", ">"].contains(&text) && next == text.chars().next();
        let goes_on = is_joined && (next == Some('=') || is_doubled);
        Ok(if goes_on {
            (false, *cursor)
        } else {
            (true, rest)
        })
    });
    taken.unwrap_or(false)
}

fn is_integer_literal(expr: &Expr) -> bool {
    match &expr.kind {
        Kind::Group(inner) => is_integer_literal(inner),
        kind => matches!(kind, Kind::Literal(Scalar::Int(_))),
    }
}

pub fn check_arity(name: &str, span: Span, arity: usize, given: usize) -> Result<()> {
    if given != arity {
        let plural = if arity == 1 { "" } else { "s" };
        bail!(
            span,
            "`{name}` takes {arity} argument{plural} but is given {given}"
        );
    }
    Ok(())
}

fn element_type(name: &str) -> Option<DType> {
    DType::ALL.into_iter().find(|dtype| dtype.name() == name)
}

impl Parser {
    pub(super) fn expr(&mut self, input: ParseStream) -> Result<Expr> {
        self.binary(input, 0)
    }

    fn binary(&mut self, input: ParseStream, level: usize) -> Result<Expr> {
        let Some(operators) = LEVELS.get(level) else {
            return self.cast(input);
        };
        let mut left = self.binary(input, level + 1)?;
        loop {
            let span = input.span();
            let Some(&op) = operators.iter().find(|op| operator(input, op.name())) else {
                return Ok(left);
            };
            if left.is_comparison() && operators.contains(&Op::Eq) {
                bail!(span, "comparisons do not chain: write `a < b && b < c`");
            }
            if op == Op::Mul && input.peek(Token![*]) {
                bail!(span, "write a power as `pow(x, y)` or `square(x)`");
            }
            let right = self.binary(input, level + 1)?;
            if op == Op::Div && is_integer_literal(&left) && is_integer_literal(&right) {
                bail!(
                    span,
                    "`/` between two integer literals is ambiguous: write `1.0 / 2.0` for the fraction, or `{{1 / 2}}` for Rust's integer quotient"
                );
            }
            left = Expr {
                kind: Kind::Call(op, vec![left, right]),
                span,
            };
        }
    }

    fn cast(&mut self, input: ParseStream) -> Result<Expr> {
        let mut value = self.unary(input)?;
        while input.parse::<Option<Token![as]>>()?.is_some() {
            let name: Ident = input.parse()?;
            let to = match element_type(&name.to_string()) {
                None if name == "Complex" && operator(input, "<") => {
                    let part: Ident = input.parse()?;
                    input.parse::<Token![>]>()?;
                    match element_type(&format!("Complex<{part}>")) {
                        Some(dtype) => Type::Fixed(dtype),
                        None => bail!(
                            part.span(),
                            "write `Complex<f32>` or `Complex<f64>`; in generic code, `complex(x, 0.0)`"
                        ),
                    }
                }
                Some(dtype) => Type::Fixed(dtype),
                None => Type::Named(self.anonymous(name.to_token_stream(), name.to_string())),
            };
            value = Expr {
                kind: Kind::Cast(to, value.into()),
                span: name.span(),
            };
        }
        Ok(value)
    }

    fn unary(&mut self, input: ParseStream) -> Result<Expr> {
        let span = input.span();
        let Some(op) = [Op::Neg, Op::Not]
            .into_iter()
            .find(|op| operator(input, op.name()))
        else {
            return Ok(Expr {
                kind: self.primary(input)?,
                span,
            });
        };
        let inner = self.unary(input)?;
        let kind = match (op, &inner.kind) {
            (Op::Neg, Kind::Literal(Scalar::Int(value))) => Kind::Literal(Scalar::Int(-value)),
            (Op::Neg, Kind::Literal(Scalar::Float(value))) => Kind::Literal(Scalar::Float(-value)),
            _ => Kind::Call(op, vec![inner]),
        };
        Ok(Expr { kind, span })
    }

    fn primary(&mut self, input: ParseStream) -> Result<Kind> {
        if input.peek(Lit) {
            return literal(&input.parse()?);
        }
        if input.peek(Token![if]) {
            return self.branches(input);
        }
        if let Some(kind) = self.own_name(input)? {
            return Ok(kind);
        }
        if let Some(inner) = group(input, Delimiter::Parenthesis) {
            return Ok(Kind::Group(self.within(&inner, Self::expr)?.into()));
        }
        if input.is_empty()
            || input
                .cursor()
                .punct()
                .is_some_and(|(punct, _)| punct.as_char() != ':')
        {
            return Err(input.error("expected a value, such as `x[i]`, a number or `exp(…)`"));
        }
        let operand = self.host(input)?;
        let name = self.hosts[operand.id].text.clone();
        match (
            group(input, Delimiter::Bracket),
            group(input, Delimiter::Parenthesis),
        ) {
            (None, None) => Ok(Kind::Number(operand)),
            (Some(brackets), None) => Ok(Kind::Read(self.access(operand, &brackets, None)?)),
            (None, Some(arguments)) => self.call(&name, operand.span, &arguments),
            (Some(brackets), Some(body)) => self.reducer(&name, operand.span, &brackets, &body),
        }
    }

    fn branches(&mut self, input: ParseStream) -> Result<Kind> {
        let span = input.parse::<Token![if]>()?.span;
        let condition = self.expr(input)?;
        let yes = self.branch(input)?;
        if input.parse::<Option<Token![else]>>()?.is_none() {
            bail!(span, "every element needs a value, so `if` needs an `else`");
        }
        let no = match input.peek(Token![if]) {
            true => Expr {
                span: input.span(),
                kind: self.branches(input)?,
            },
            false => self.branch(input)?,
        };
        Ok(Kind::Call(Op::Select, vec![condition, yes, no]))
    }

    fn branch(&mut self, input: ParseStream) -> Result<Expr> {
        match group(input, Delimiter::Brace) {
            Some(braces) => self.within(&braces, Self::body),
            None if input.is_empty() || input.peek(Token![;]) => {
                Err(input.error("expected a branch in braces"))
            }
            None => Err(spelling::unexpected(input)),
        }
    }

    fn call(&mut self, name: &str, span: Span, arguments: &Group) -> Result<Kind> {
        if name == "index" {
            let index = self.within(arguments, Self::name)?;
            if index.text == LEADING {
                bail!(index.span, "`..` is several axes, so it has no value");
            }
            return Ok(Kind::Index(index));
        }
        let op = Op::ALL
            .iter()
            .copied()
            .find(|op| op.is_named() && op.name() == name);
        if op.is_none() && name != "pad" {
            return Err(spelling::unknown_function(name, span, arguments));
        }
        let mut values = self.list(arguments, Self::expr)?;
        check_arity(name, span, op.map_or(2, Op::arity), values.len())?;
        if let Some(op) = op {
            return Ok(Kind::Call(op, values));
        }
        match (values.remove(0), values.remove(0)) {
            (
                Expr {
                    kind: Kind::Read(access),
                    ..
                },
                fill,
            ) => Ok(Kind::Pad(access, fill.into())),
            (other, _) => bail!(
                other.span,
                "`pad` takes one read and a value, as in `pad(x[i - 1], 0.0)`"
            ),
        }
    }

    fn reducer(&mut self, name: &str, span: Span, brackets: &Group, body: &Group) -> Result<Kind> {
        let reducer = Reducer::ALL
            .iter()
            .copied()
            .find(|reducer| reducer.name() == name);
        let along = Along::ALL
            .iter()
            .copied()
            .find(|along| along.name() == name);
        if reducer.is_none() && along.is_none() {
            return Err(spelling::unknown_reducer(name, span));
        }
        let bound = self.list(brackets, Self::binding)?;
        if bound.is_empty() {
            bail!(
                brackets.span(),
                "`{name}` needs an index, as in `{name}[k](…)`"
            );
        }
        for (position, (index, _)) in bound.iter().enumerate() {
            if bound[..position]
                .iter()
                .any(|(earlier, _)| earlier.text == index.text)
            {
                bail!(index.span, "`{name}` lists `{}` twice", index.text);
            }
        }
        let body = self.within(body, Self::expr)?.into();
        let Some(along) = along else {
            let reducer = reducer.expect("the name is one or the other");
            return Ok(Kind::Reduce(
                Reduction {
                    reducer,
                    bound,
                    is_implicit: false,
                },
                body,
            ));
        };
        if let Some((index, _)) = bound.iter().find(|(_, size)| size.is_some()) {
            bail!(
                index.span,
                "`{name}` works along an index that is already in scope; declare the range of `{}` there",
                index.text
            );
        }
        if along.running().is_some() && (bound.len() > 1 || bound[0].0.text == LEADING) {
            bail!(brackets.span(), "`{name}` works along one index");
        }
        Ok(Kind::Along(
            along,
            bound.into_iter().map(|(index, _)| index).collect(),
            body,
        ))
    }
}

/// A suffix fixes the type, as a cast would, or makes the number imaginary.
fn literal(literal: &Lit) -> Result<Kind> {
    let span = literal.span();
    let value = match literal {
        Lit::Int(value) => match value.base10_parse() {
            Ok(signed) => Scalar::Int(signed),
            Err(_) => Scalar::Unsigned(value.base10_parse()?),
        },
        Lit::Float(value) => Scalar::Float(value.base10_parse()?),
        Lit::Bool(value) => Scalar::Bool(value.value),
        _ => bail!(span, "a literal here is a number, `true` or `false`"),
    };
    let suffix = match (literal.suffix(), value) {
        ("", Scalar::Unsigned(_)) => "u64",
        (suffix, _) => suffix,
    };
    match (suffix, element_type(suffix)) {
        ("", _) => Ok(Kind::Literal(value)),
        ("i" | "j", _) => {
            let part = |part| Expr {
                kind: Kind::Literal(Scalar::Float(part)),
                span,
            };
            Ok(Kind::Call(
                Op::Complex,
                vec![part(0.0), part(value.to_f64())],
            ))
        }
        (_, Some(dtype)) => Ok(Kind::Cast(
            Type::Fixed(dtype),
            Expr {
                kind: Kind::Literal(value),
                span,
            }
            .into(),
        )),
        (suffix, None) => bail!(span, "`{suffix}` is not an element type"),
    }
}
