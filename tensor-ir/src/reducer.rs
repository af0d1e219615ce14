//! Reducers, and functions along an index. Parsing, typing and checking all follow from these two tables.

use crate::{DType, function::Class};

/// A row is `Variant "name" Class`, for the types that it takes, and then the values of the other columns.
macro_rules! table {
    (
        $(#[$doc:meta])* $Enum:ident $columns:tt
        $($Variant:ident $name:literal $class:ident $values:tt;)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $Enum { $($Variant),* }

        impl $Enum {
            pub const ALL: &[Self] = &[$(Self::$Variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$Variant => $name),* }
            }

            pub fn class(self) -> Class {
                match self { $(Self::$Variant => Class::$class),* }
            }

            fn columns(self) -> $columns {
                match self { $(Self::$Variant => $values),* }
            }
        }
    };
}

table! {
    /// An operation that binds indices and removes them.
    Reducer (Gives, OfNothing)
    Sum "sum" Arithmetic (Gives::Value, OfNothing::Value);
    Mean "mean" Inexact (Gives::Value, OfNothing::Value);
    Prod "prod" Arithmetic (Gives::Value, OfNothing::Value);
    Max "max" Numeric (Gives::Value, OfNothing::Error);
    Min "min" Numeric (Gives::Value, OfNothing::Error);
    ArgMax "argmax" Numeric (Gives::Position, OfNothing::Error);
    ArgMin "argmin" Numeric (Gives::Position, OfNothing::Error);
    Any "any" Logic (Gives::Value, OfNothing::Value);
    All "all" Logic (Gives::Value, OfNothing::Value);
    LogSumExp "logsumexp" Float (Gives::Value, OfNothing::Value);
}

table! {
    /// An operation along indices that stay in scope.
    Along (Option<Reducer>,)
    Softmax "softmax" Float (None,);
    LogSoftmax "log_softmax" Float (None,);
    CumSum "cumsum" Arithmetic (Some(Reducer::Sum),);
    CumProd "cumprod" Arithmetic (Some(Reducer::Prod),);
    CumMax "cummax" Numeric (Some(Reducer::Max),);
    CumMin "cummin" Numeric (Some(Reducer::Min),);
}

#[derive(PartialEq)]
enum Gives {
    Value,
    Position,
}

#[derive(PartialEq)]
enum OfNothing {
    Value,
    Error,
}

impl Reducer {
    /// The type of the result, if it is not that of the terms.
    pub fn fixed_result(self) -> Option<DType> {
        (self.columns().0 == Gives::Position).then_some(DType::I64)
    }

    /// Whether reducing nothing is an error.
    pub fn needs_elements(self) -> bool {
        self.columns().1 == OfNothing::Error
    }
}

impl Along {
    /// For a scan, which works along one index, what it applies to the terms up to each position.
    pub fn running(self) -> Option<Reducer> {
        self.columns().0
    }
}
