//! NumPy's subscript strings.

use crate::{Error, ErrorKind, Result};

/// The subscripts of one operand, or of the result.
#[derive(Default)]
pub struct Subscripts {
    /// Each letter, with its position among the formula's characters.
    pub letters: Vec<(char, usize)>,
    /// How many letters come before the `...`, if there is one.
    pub ellipsis: Option<usize>,
    pub start: usize,
}

pub struct Equation<'a> {
    text: &'a str,
    pub operands: Vec<Subscripts>,
    pub result: Subscripts,
}

impl<'a> Equation<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut formula = Self {
            text,
            operands: vec![],
            result: Subscripts::default(),
        };
        let (characters, mut at, mut is_explicit) = (text.chars().collect::<Vec<_>>(), 0, false);
        while let Some(&character) = characters.get(at) {
            let refuse = |what: &str| Err(formula.error(ErrorKind::Syntax, at, what));
            let current = &formula.result;
            at += match &characters[at..] {
                _ if character.is_whitespace() => 1,
                _ if character.is_ascii_alphabetic() => {
                    if is_explicit && current.has(character) {
                        return refuse(&format!("the result has `{character}` twice"));
                    }
                    if is_explicit && formula.uses(character) == 0 {
                        return refuse(&format!("no operand has `{character}`"));
                    }
                    formula.result.letters.push((character, at));
                    1
                }
                ['.', '.', '.', ..] if current.ellipsis.is_some() => {
                    return refuse("a second `...` in one operand");
                }
                ['.', '.', '.', ..] => {
                    formula.result.ellipsis = Some(current.letters.len());
                    3
                }
                [',', ..] if is_explicit => return refuse("there is only one result"),
                ['-', '>', ..] if is_explicit => return refuse("a second `->`"),
                [',', ..] | ['-', '>', ..] => {
                    is_explicit = character == '-';
                    let width = 1 + usize::from(is_explicit);
                    let next = Subscripts {
                        start: at + width,
                        ..Subscripts::default()
                    };
                    formula
                        .operands
                        .push(std::mem::replace(&mut formula.result, next));
                    width
                }
                ['.', ..] => return refuse("a `.` must be part of `...`"),
                ['-' | '>', ..] => return refuse(&format!("a `{character}` must be part of `->`")),
                _ => {
                    return refuse(&format!(
                        "`{character}` is not a subscript; use a to z and A to Z"
                    ));
                }
            };
        }
        if !is_explicit {
            formula.operands.push(std::mem::take(&mut formula.result));
            let once = ('A'..='Z')
                .chain('a'..='z')
                .filter(|&letter| formula.uses(letter) == 1);
            formula.result = Subscripts {
                letters: once.map(|letter| (letter, 0)).collect(),
                ellipsis: Some(0),
                start: 0,
            };
        }
        Ok(formula)
    }

    fn uses(&self, letter: char) -> usize {
        self.operands
            .iter()
            .flat_map(|operand| &operand.letters)
            .filter(|(other, _)| *other == letter)
            .count()
    }

    /// An error that points at one character.
    pub fn error(&self, kind: ErrorKind, at: usize, what: &str) -> Error {
        let line = self.text.replace(char::is_whitespace, " ");
        Error::new(
            kind,
            format!(
                "`einsum`: {what}, at character {at}\n  {line}\n  {:at$}^",
                "",
                at = at.min(u16::MAX.into())
            ),
        )
    }
}

impl Subscripts {
    fn has(&self, letter: char) -> bool {
        self.letters.iter().any(|&(other, _)| other == letter)
    }
}
