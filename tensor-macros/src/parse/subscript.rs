//! What stands between the brackets. A computed position is multiplied out into a sum of terms.

use super::{Parser, expr::operator, group, host};
use crate::{ast::*, bail};
use indicial_ir::Op;
use proc_macro2::{Delimiter, Group, Span, TokenStream};
use syn::{Ident, Lit, Result, Token, parse::ParseStream, token};

const MOST_AXES: usize = 8;

/// Where the ranges go, in the one place that may declare them.
type Ranges<'a> = Option<&'a mut Vec<(Name, Size)>>;

impl Parser {
    pub(super) fn access(
        &mut self,
        operand: HostUse,
        brackets: &Group,
        mut ranges: Ranges,
    ) -> Result<Access> {
        let subscripts = self.list(brackets, |this, input| {
            this.subscript(input, ranges.as_deref_mut())
        })?;
        let is_leading = |subscript: &&Subscript| subscript.text == LEADING;
        if let Some(misplaced) = subscripts.iter().skip(1).find(is_leading) {
            bail!(
                misplaced.span,
                "`..` stands for the leading axes, so it comes first and only once"
            );
        }
        if let Some(excess) = subscripts
            .iter()
            .filter(|subscript| !is_leading(subscript))
            .nth(MOST_AXES)
        {
            bail!(excess.span, "a tensor has at most {MOST_AXES} axes");
        }
        Ok(Access {
            operand,
            subscripts,
            brackets: brackets.span(),
        })
    }

    /// An index or `..`.
    pub(super) fn name(&mut self, input: ParseStream) -> Result<Name> {
        let span = input.span();
        match operator(input, LEADING) {
            true => Ok(Name {
                text: LEADING.into(),
                span,
            }),
            false if input.peek(Ident) => Ok(Name {
                text: input.parse::<Ident>()?.to_string(),
                span,
            }),
            false => Err(input.error("expected the name of an index")),
        }
    }

    /// A name, and its range if one follows.
    pub(super) fn binding(&mut self, input: ParseStream) -> Result<(Name, Option<Size>)> {
        let (name, size) = (self.name(input)?, self.size(input)?);
        if name.text == LEADING && size.is_some() {
            bail!(
                name.span,
                "`..` takes its axes from a tensor, so it cannot have a range"
            );
        }
        Ok((name, size))
    }

    fn declared(&mut self, input: ParseStream, ranges: Ranges) -> Result<Name> {
        match (self.binding(input)?, ranges) {
            ((name, None), _) => Ok(name),
            ((name, Some(size)), Some(ranges)) => {
                ranges.push((name.clone(), size));
                Ok(name)
            }
            ((name, Some(_)), None) => {
                bail!(
                    name.span,
                    "a range is declared on the left, in a reducer, or after the statement: `… where {} < n`",
                    name.text
                )
            }
        }
    }

    fn subscript(&mut self, input: ParseStream, mut ranges: Ranges) -> Result<Subscript> {
        let (span, mut cursor) = (input.span(), input.cursor());
        let is_alone = cursor.token_tree().is_some_and(|(_, rest)| {
            rest.eof()
                || rest
                    .punct()
                    .is_some_and(|(next, _)| matches!(next.as_char(), ',' | '<'))
        });
        let has_commas = cursor
            .group(Delimiter::Parenthesis)
            .is_some_and(|(inside, ..)| {
                inside
                    .token_stream()
                    .into_iter()
                    .any(|token| host::is_punct(&token, ','))
            });
        let form = if input.peek(Token![..]) || (is_alone && input.peek(Ident)) {
            Form::Whole(self.declared(input, ranges)?)
        } else if has_commas && let Some(members) = group(input, Delimiter::Parenthesis) {
            let members = self.list(&members, |this, input| {
                this.declared(input, ranges.as_deref_mut())
            })?;
            if let Some(leading) = members.iter().find(|member| member.text == LEADING) {
                bail!(leading.span, "`..` cannot be a member of a group");
            }
            let size = self.size(input)?;
            if size.is_some() && ranges.is_none() {
                bail!(
                    span,
                    "only a group on the left is given a size; on the right it has that of its axis"
                );
            }
            Form::Group(members, size)
        } else {
            let terms = self.sum(input)?;
            if input.peek(Token![<]) {
                bail!(
                    input.span(),
                    "only an index that stands alone takes its range here; add `where i < n` to the statement"
                );
            }
            Form::Sum(terms)
        };
        if input.peek(Token![..]) || (input.peek(Lit) && matches!(form, Form::Whole(_))) {
            bail!(
                input.span(),
                "a subscript is one position; read a part with an offset, as in `y[i < 3] = x[2 + i]`"
            );
        }
        let mut tokens = TokenStream::new();
        while let Some((token, rest)) = cursor.token_tree().filter(|_| cursor != input.cursor()) {
            tokens.extend([token]);
            cursor = rest;
        }
        Ok(Subscript {
            form,
            span,
            text: host::text(&tokens),
        })
    }

    fn sum(&mut self, input: ParseStream) -> Result<Vec<Term>> {
        let mut terms = self.product(input)?;
        loop {
            let span = input.span();
            if operator(input, "+") {
                terms.extend(self.product(input)?);
            } else if operator(input, "-") {
                terms.extend(multiply(&constant(-1), &self.product(input)?, span)?);
            } else if let Some(bitwise) = ["&", "|", "^", "<<", ">>"]
                .into_iter()
                .find(|text| operator(input, text))
            {
                bail!(
                    span,
                    "a subscript cannot use `{bitwise}`; compute the position in a statement of its own, and look it up"
                );
            } else {
                return Ok(terms);
            }
        }
    }

    fn product(&mut self, input: ParseStream) -> Result<Vec<Term>> {
        let mut terms = self.position(input)?;
        loop {
            let span = input.span();
            let Some(op) = [Op::Mul, Op::Div, Op::Rem]
                .into_iter()
                .find(|op| operator(input, op.name()))
            else {
                return Ok(terms);
            };
            let (right_span, right) = (input.span(), self.position(input)?);
            terms = match &right[..] {
                _ if op == Op::Mul => multiply(&terms, &right, span)?,
                [
                    Term {
                        factor,
                        atom: Atom::One,
                    },
                ] if factor.literal > 0 => single(Atom::Divide(op, terms, factor.clone())),
                _ => bail!(
                    right_span,
                    "a subscript divides only by a positive literal or `{{expr}}`"
                ),
            };
        }
    }

    fn position(&mut self, input: ParseStream) -> Result<Vec<Term>> {
        let span = input.span();
        if operator(input, "-") {
            return multiply(&constant(-1), &self.position(input)?, span);
        }
        if input.peek(Lit) {
            let Lit::Int(literal) = input.parse()? else {
                bail!(span, "a position is an integer")
            };
            return Ok(constant(literal.base10_parse()?));
        }
        if let Some(inner) = group(input, Delimiter::Parenthesis) {
            return self.within(&inner, Self::sum);
        }
        let is_braced = input.peek(token::Brace);
        let operand = self.host(input)?;
        if let Some(brackets) = group(input, Delimiter::Bracket) {
            return Ok(single(Atom::Lookup(self.access(operand, &brackets, None)?)));
        }
        let Host { text, is_name, .. } = &self.hosts[operand.id];
        if input.peek(token::Paren) {
            bail!(
                span,
                "a subscript cannot call `{text}`; compute the position in a statement of its own, or in `{{expr}}`"
            );
        } else if is_braced {
            Ok(vec![Term {
                factor: Factor {
                    literal: 1,
                    hosts: vec![operand],
                },
                atom: Atom::One,
            }])
        } else if *is_name {
            Ok(single(Atom::Index(Name {
                text: text.clone(),
                span,
            })))
        } else {
            bail!(
                span,
                "in a subscript, a Rust value goes in braces: `{{{text}}}`"
            );
        }
    }
}

fn constant(literal: i64) -> Vec<Term> {
    vec![Term {
        factor: Factor {
            literal,
            hosts: vec![],
        },
        atom: Atom::One,
    }]
}

fn single(atom: Atom) -> Vec<Term> {
    vec![Term {
        factor: Factor {
            literal: 1,
            hosts: vec![],
        },
        atom,
    }]
}

fn multiply(left: &[Term], right: &[Term], span: Span) -> Result<Vec<Term>> {
    let product = |(a, b): (&Term, &Term)| {
        let ((Atom::One, atom) | (atom, Atom::One)) = (&a.atom, &b.atom) else {
            bail!(
                span,
                "a subscript multiplies only by a literal or `{{expr}}`; a bare name in it is an index"
            );
        };
        let Some(literal) = a.factor.literal.checked_mul(b.factor.literal) else {
            bail!(span, "this product does not fit an `i64`");
        };
        let hosts = [&a.factor.hosts[..], &b.factor.hosts].concat();
        Ok(Term {
            factor: Factor { literal, hosts },
            atom: atom.clone(),
        })
    };
    left.iter()
        .flat_map(|a| right.iter().map(move |b| (a, b)))
        .map(product)
        .collect()
}
