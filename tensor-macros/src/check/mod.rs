//! Writes the code with which rustc proves shapes and element types.
//!
//! Every dim, shape and element type is a `PhantomData` variable, so that inference carries it. Each
//! check is a local trait, because only a trait's own attribute can hold a message with the user's names.

mod elements;
mod foresee;
mod guess;
mod linear;
mod ranges;
mod shapes;

use crate::{
    ast::{Block, HostId},
    resolve::{Number, Resolved},
};
use indicial_ir::IndexId;
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use std::collections::HashMap;
use syn::Result;

/// A span that lies at the user's token, for errors, but is the macro's own for names and lints.
pub fn blame(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

/// A variable that stands for a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Var(usize);

impl Var {
    fn at(self, span: Span) -> Ident {
        // Hygiene does not protect a local from the caller's constants, so the prefix is needed too.
        format_ident!("__indicial_{}", self.0, span = blame(span))
    }
}

impl ToTokens for Var {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.at(Span::call_site()).to_tokens(tokens);
    }
}

/// The checks, and the variables that they expect or define.
pub struct Proof {
    pub code: TokenStream,
    /// The shape and element type of each tensor. Those of the caller's must be bound before the code.
    pub tensors: Vec<(Var, Var)>,
    /// The element type or dim of each number. The same goes for all but the inferred ones.
    pub numbers: Vec<Var>,
}

/// Also completes the program with the ranges that the types infer.
pub fn prove(block: &Block, resolved: &mut Resolved) -> Result<Proof> {
    let mut checks = Checks::default();
    let mut tensors: Vec<_> = resolved
        .tensors
        .iter()
        .map(|_| (checks.fresh(), checks.fresh()))
        .collect();
    let mut numbers: Vec<_> = resolved.numbers.iter().map(|_| checks.fresh()).collect();
    let known = Known {
        numbers: resolved
            .numbers
            .iter()
            .copied()
            .zip(numbers.iter().copied())
            .collect(),
    };

    let inferred: Vec<(IndexId, Var)> = shapes::check(&mut checks, resolved, &known, &mut tensors)?;
    let callers = resolved
        .program
        .operands()
        .map(|tensor| (resolved.tensors[tensor].id, tensors[tensor].1));
    let defined = elements::check(&mut checks, block, &known, callers.collect());
    for (tensor, element) in resolved.definitions().zip(defined) {
        tensors[tensor].1 = element;
    }
    for (index, dim) in inferred {
        let slot = resolved.slot(Number::Inferred(index));
        resolved.program.indices[index].range =
            indicial_ir::Range::Given(indicial_ir::Int::Number(slot));
        numbers.push(dim);
    }
    Ok(Proof {
        code: checks.code,
        tensors,
        numbers,
    })
}

/// The variables of the caller's numbers.
struct Known {
    numbers: Vec<(Number, Var)>,
}

impl Known {
    fn of(&self, role: fn(HostId) -> Number, host: HostId) -> Var {
        self.numbers
            .iter()
            .find(|(number, _)| *number == role(host))
            .expect("every number has a slot")
            .1
    }
}

/// What to say when a check fails. `#0` to `#9` stand for the check's types, and `#N` for its rank.
struct Complaint {
    message: String,
    label: String,
    note: Option<String>,
    span: Span,
}

impl Complaint {
    fn new(span: Span, message: impl Into<String>, label: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            label: label.into(),
            note: None,
            span,
        }
    }

    fn note(self, note: impl Into<String>) -> Self {
        Self {
            note: Some(note.into()),
            ..self
        }
    }

    fn attribute(&self) -> TokenStream {
        let template = |text: &String| {
            let escaped = text
                .replace('{', "{{")
                .replace('}', "}}")
                .replace("#N", "{N}");
            (0..10).fold(escaped, |text, n| {
                text.replace(&format!("#{n}"), &format!("{{T{n}}}"))
            })
        };
        let (message, label, note) = (
            template(&self.message),
            template(&self.label),
            self.note.iter().map(template),
        );
        quote!(#[diagnostic::on_unimplemented(message = #message, label = #label #(, note = #note)*)])
    }
}

/// A rule of the library, applied to some variables.
#[derive(Default)]
struct Demand {
    rule: TokenStream,
    arguments: Vec<Var>,
    /// Further types for the message, which come before the arguments in it.
    shown: Vec<Var>,
    /// A shape whose rank the message names.
    ranked: Option<Var>,
    /// The check waits until this variable is known.
    gate: Option<Var>,
}

#[derive(Default)]
struct Checks {
    code: TokenStream,
    count: usize,
    /// For a variable that was compared with another, the one that now stands for both.
    merged: HashMap<Var, Var>,
    constants: HashMap<String, Var>,
    /// Known once every comparison of sizes so far has passed. Later ones wait for it, so that swapped
    /// indices give one error and not one for each axis.
    sizes_passed: Option<Var>,
}

impl Checks {
    fn fresh(&mut self) -> Var {
        self.count += 1;
        Var(self.count)
    }

    fn bind(&mut self, value: &TokenStream) -> Var {
        let var = self.fresh();
        self.code.extend(quote!(let #var = #value;));
        var
    }

    /// A variable for inference to fill in.
    fn unknown(&mut self) -> Var {
        self.bind(&quote!(__indicial::PhantomData))
    }

    fn of_type(&mut self, name: &TokenStream) -> Var {
        let known = self.constants.get(&name.to_string()).copied();
        let var = known.unwrap_or_else(|| self.bind(&quote!(__indicial::PhantomData::<#name>)));
        *self.constants.entry(name.to_string()).or_insert(var)
    }

    fn constant(&mut self, size: i128) -> Var {
        let size = Literal::i128_unsuffixed(size);
        self.of_type(&quote!(__indicial::Const<#size>))
    }

    fn tuple(&mut self, members: &[Var]) -> Var {
        let members = members.iter().map(|&member| self.current(member));
        self.bind(&quote!(__indicial::rules::pack((#(#members,)*))))
    }

    /// Applies one of the operators in the library's `expression` module.
    fn apply(&mut self, operator: &str, left: Var, right: Var) -> Var {
        let operator = format_ident!("{operator}");
        self.bind(&quote!(__indicial::expression::#operator(#left, #right)))
    }

    fn current(&self, var: Var) -> Var {
        self.merged
            .get(&var)
            .map_or(var, |&next| self.current(next))
    }

    /// Requires two types to be one, unless they have been compared before. Returns that type, and the
    /// gate for later checks.
    fn agree(
        &mut self,
        first: Var,
        second: Var,
        gate: Option<Var>,
        complaint: &Complaint,
    ) -> (Var, Option<Var>) {
        let (first, second) = (self.current(first), self.current(second));
        if first == second {
            return (first, gate);
        }
        let (both, passed) = (self.unknown(), self.unknown());
        let arguments = vec![first, second, both, passed];
        self.require(
            "Agree",
            Demand {
                rule: quote!(rules::Agree),
                arguments,
                gate,
                ..Demand::default()
            },
            complaint,
        );
        // A constant stands for its type in unrelated places, so it must stay as it is.
        let inferred = [first, second]
            .into_iter()
            .filter(|var| self.constants.values().all(|constant| constant != var));
        self.merged
            .extend(inferred.map(|var| (var, both)).collect::<Vec<_>>());
        (both, Some(passed))
    }

    fn agree_sizes(&mut self, first: Var, second: Var, complaint: &Complaint) {
        self.sizes_passed = self.agree(first, second, self.sizes_passed, complaint).1;
    }

    /// The dim that an expression works out to.
    fn compute(&mut self, expression: Var, shown: Vec<Var>, complaint: &Complaint) -> Var {
        let (dim, rule) = (self.unknown(), quote!(rules::Computes));
        let demand = Demand {
            rule,
            arguments: vec![expression, dim],
            shown,
            ranked: None,
            gate: self.sizes_passed,
        };
        self.require("Computes", demand, complaint);
        dim
    }

    /// Requires a comparison to hold: now if the size table can tell, else when the code is built, else
    /// when it runs.
    fn claim(&mut self, comparison: Var, shown: Vec<Var>, complaint: &Complaint) {
        let (span, template) = (complaint.span, &complaint.message);
        let (comparison, sizes) = (comparison.at(span), self.tuple(&shown).at(span));
        let verdict = self.bind(&quote_spanned!(blame(span)=> {
            struct __IndicialWording;
            impl __indicial::rules::Wording for __IndicialWording {
                const TEMPLATE: &'static __indicial::Text = #template;
            }
            __indicial::rules::Claim(#comparison).__indicial_verdict(#sizes, __IndicialWording)
        }));
        let (passed, rule) = (self.unknown(), quote!(rules::Holds));
        let demand = Demand {
            rule,
            arguments: vec![verdict, passed],
            shown,
            ranked: None,
            gate: self.sizes_passed,
        };
        self.require("Fits", demand, complaint);
        self.sizes_passed = Some(passed);
    }

    fn require(
        &mut self,
        title: &str,
        Demand {
            rule,
            arguments,
            shown,
            ranked,
            gate,
        }: Demand,
        complaint: &Complaint,
    ) {
        let (span, attribute) = (complaint.span, complaint.attribute());
        // Equal names would make rustc suggest one check in place of another.
        let name = format_ident!("{title}{}", self.fresh().0, span = blame(span));
        let types: Vec<_> = (0..shown.len() + arguments.len())
            .map(|n| format_ident!("T{n}"))
            .collect();
        let ruled = &types[shown.len()..];
        let values = shown
            .iter()
            .chain(&arguments)
            .map(|var| self.current(*var).at(span));
        let gate = gate.map_or(
            quote_spanned!(blame(span)=> __indicial::PhantomData::<()>),
            |gate| gate.at(span).into_token_stream(),
        );

        let shape: Vec<_> = ranked.iter().map(|shape| shape.at(span)).collect();
        let with_rank = |tokens| {
            if ranked.is_some() {
                tokens
            } else {
                TokenStream::new()
            }
        };
        let (parameter, argument) = (
            with_rank(quote!(const N: __indicial::Count)),
            with_rank(quote!({ N })),
        );
        let hole = quote_spanned!(blame(span)=> _);
        let (blanks, blank) = (types.iter().map(|_| &hole), with_rank(hole.clone()));
        let input = with_rank(quote!(_: __indicial::PhantomData<__indicial::Const<{ N }>>,));
        // `Self` comes from the last argument. Known any earlier, it would make rustc pick the impl first
        // and report a plain type mismatch.
        let call = quote_spanned!(blame(span)=>
            <_ as #name<(), #(#blanks,)* #blank>>::check((#(#values,)*), #(__indicial::rules::Ranked(#shape).__indicial_rank(),)* #gate)
        );
        self.code.extend(quote!({
            #attribute
            trait #name<G, #(#types,)* #parameter> {
                fn check(_: (#(__indicial::PhantomData<#types>,)*), #input _: __indicial::PhantomData<Self>) {}
            }
            #[diagnostic::do_not_recommend]
            impl<#(#types,)* #parameter> #name<(), #(#types,)* #argument> for ()
            where __indicial::#rule: __indicial::rules::Rule<(#(#ruled,)*)> {}
            // Without a second impl, rustc would show the first as a near miss.
            #[diagnostic::do_not_recommend]
            impl<#(#types,)* #parameter> #name<((),), #(#types,)* #argument> for () {}
            #call;
        }));
    }
}
