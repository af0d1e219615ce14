//! The procedural macros behind `tensor!`, `function!`, `s!` and `#[derive(Module)]`. Use them through the `indicial` crate.
//!
//! `parse` reads the notation, `resolve` turns it into IR, `check` writes the code with which rustc
//! proves shapes and element types, and `expand` puts the call together.
#![forbid(unsafe_code)]

mod ast;
mod bodies;
mod check;
mod expand;
mod function;
mod module;
mod parse;
mod resolve;
mod slice;

use proc_macro::TokenStream;

/// Takes the path of the `indicial` crate, `panic` or `try`, and then the notation.
#[proc_macro]
pub fn expand(input: TokenStream) -> TokenStream {
    expand::call(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Takes the path of the `indicial` crate, and then the items of `function!`.
#[proc_macro]
pub fn functions(input: TokenStream) -> TokenStream {
    function::split(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Takes the path of the `indicial` crate, and then one of those items.
#[proc_macro]
pub fn define_function(input: TokenStream) -> TokenStream {
    function::define(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Takes the path of the `indicial` crate, and then the subscripts of `s!`.
#[proc_macro]
pub fn subscripts(input: TokenStream) -> TokenStream {
    slice::call(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Implements `Module` for a struct or an enum of modules and tensors. The trait's documentation has the attributes.
#[proc_macro_derive(Module, attributes(module))]
pub fn derive_module(input: TokenStream) -> TokenStream {
    module::derive(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Returns an error at a span, with a formatted message.
macro_rules! bail {
    ($span:expr, $($message:tt)*) => {
        return Err(syn::Error::new($span, format!($($message)*)))
    };
}

use bail;
