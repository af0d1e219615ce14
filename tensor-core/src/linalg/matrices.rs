//! Batches of matrices whose sizes and type are values, with the algebra that gradients are written in.
//!
//! Its operations are tracked like any others, which gives derivatives of every order. They panic if memory runs out.

use crate::{
    DType,
    error::or_panic,
    ops::{
        self,
        elementwise::{Map, Value, unknown_dims},
        reduce::{Reduction, reduce},
        view::{self, View},
    },
    raw::RawTensor,
    site::{self, Argument},
};
use indicial_ir::{Op, Reducer};
use std::ops::*;

/// An axis of size 1 stretches. A real batch may meet a complex one.
#[derive(Clone)]
pub struct Matrices(pub RawTensor);

impl Matrices {
    /// Takes vectors along the last axis.
    pub fn of_rows(vectors: &RawTensor) -> Self {
        Self(or_panic(view::unsqueeze(
            vectors,
            vectors.sizes().len() - 1,
        )))
    }

    /// Takes one number for each matrix.
    pub fn of_numbers(numbers: &RawTensor) -> Self {
        Self::of_rows(&or_panic(view::unsqueeze(numbers, numbers.sizes().len())))
    }

    fn rank(&self) -> usize {
        self.0.sizes().len()
    }

    pub fn rows(&self) -> usize {
        self.0.sizes()[self.rank() - 2]
    }

    pub fn columns(&self) -> usize {
        self.0.sizes()[self.rank() - 1]
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// This batch's sizes, with other matrices.
    pub fn sizes_with(&self, rows: usize, columns: usize) -> Vec<usize> {
        [&self.0.sizes()[..self.rank() - 2], &[rows, columns]].concat()
    }

    pub fn zeros(&self, rows: usize, columns: usize) -> Self {
        Self(or_panic(RawTensor::zero_everywhere(
            &self.0.device(),
            self.dtype(),
            &self.sizes_with(rows, columns),
        )))
    }

    /// An identity matrix for each of the batch.
    pub fn identity(&self, side: usize) -> Self {
        let band = or_panic(RawTensor::generate(&[2 * side + 1], {
            let mut at = 0..;
            move || at.next() == Some(side)
        }));
        let strides = [&vec![0; self.rank() - 2][..], &[-1, 1]].concat();
        Self(or_panic(site::cast(&band, self.dtype()).and_then(|band| {
            band.view(&self.sizes_with(side, side), &strides, side)
        })))
    }

    pub fn broadcast(&self, sizes: &[usize]) -> Self {
        let mut picks = View::whole(sizes)
            .picks
            .into_vec()
            .split_off(sizes.len() - self.rank());
        for (pick, _) in picks
            .iter_mut()
            .zip(self.0.sizes())
            .filter(|(_, size)| **size == 1)
        {
            *pick = view::Pick::at(0);
        }
        Self(or_panic(
            View {
                sizes: sizes.into(),
                picks: picks.into(),
            }
            .of(&self.0),
        ))
    }

    pub fn cast(&self, dtype: DType) -> Self {
        Self(or_panic(site::cast(&self.0, dtype)))
    }

    pub fn apply(&self, op: Op) -> Self {
        if op == Op::Conj && !self.dtype().is_complex() {
            return self.clone();
        }
        Self(or_panic(
            Map::Op(op).apply(&mut [Value::of(&self.0)], op.result(self.dtype())),
        ))
    }

    pub fn with_number(&self, op: Op, number: f64) -> Self {
        let mut values = [Value::of(&self.0), Value::Number(Argument::new(number))];
        Self(or_panic(
            Map::Op(op).apply(&mut values, op.result(self.dtype())),
        ))
    }

    fn common_type(&self, other: &Self) -> DType {
        if self.dtype().is_complex() {
            self.dtype()
        } else {
            other.dtype()
        }
    }

    /// Both have the same rank.
    pub fn zip(&self, op: Op, other: &Self) -> Self {
        let pairs = self.0.sizes().iter().zip(other.0.sizes());
        let sizes: Vec<_> = pairs
            .map(|(&own, &theirs)| if own == 1 { theirs } else { own })
            .collect();
        let mut values = [self, other].map(|side| Value::owned(side.broadcast(&sizes).0));
        Self(or_panic(
            Map::Op(op).apply(&mut values, op.result(self.common_type(other))),
        ))
    }

    /// These elements where the `bool`s of the same sizes are true, and `fill` elsewhere.
    pub fn only_where(&self, mask: &Self, fill: f64) -> Self {
        let mut values = [
            Value::of(&mask.0),
            Value::of(&self.0),
            Value::Number(Argument::new(fill)),
        ];
        Self(or_panic(
            Map::Op(Op::Select).apply(&mut values, self.dtype()),
        ))
    }

    /// The matrix product with a batch of the same sizes.
    pub fn dot(&self, other: &Self) -> Self {
        let dims = unknown_dims(self.rank());
        Self(or_panic(ops::matmul::matmul([
            (&self.0, dims),
            (&other.0, dims),
        ])))
    }

    pub fn transposed(&self) -> Self {
        Self(or_panic(view::transpose(
            &self.0,
            self.rank() - 2,
            self.rank() - 1,
        )))
    }

    pub fn adjoint(&self) -> Self {
        self.apply(Op::Conj).transposed()
    }

    pub fn tril(&self, diagonal: isize) -> Self {
        Self(or_panic(ops::index::triangle(&self.0, diagonal, true)))
    }

    pub fn triu(&self, diagonal: isize) -> Self {
        Self(or_panic(ops::index::triangle(&self.0, diagonal, false)))
    }

    /// Zeros off the diagonal.
    pub fn diagonal(&self) -> Self {
        self.tril(0).triu(0)
    }

    /// The diagonal matrices whose elements are these rows.
    pub fn spread(&self) -> Self {
        self.broadcast(&self.sizes_with(self.columns(), self.columns()))
            .diagonal()
    }

    /// `x - xᴴ`.
    pub fn skew(&self) -> Self {
        self - &self.adjoint()
    }

    /// The columns before `at`, and the others.
    pub fn split(&self, at: usize) -> [Self; 2] {
        [(0, at), (at, self.columns() - at)].map(|(start, len)| {
            let view = View::narrowed("split", self.0.sizes(), self.rank() - 1, start, len);
            Self(or_panic(view.and_then(|view| view.of(&self.0))))
        })
    }

    pub fn beside(&self, right: &Self) -> Self {
        Self(or_panic(ops::join::concat(
            "beside",
            &[&self.0, &right.0],
            self.rank() - 1,
        )))
    }

    /// Reduces each row, to a column.
    pub fn along_rows(&self, reducer: Reducer) -> Self {
        Self(or_panic(reduce(
            Reduction::Plain(reducer),
            &self.0,
            1 << (self.rank() - 1),
            true,
        )))
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident),*) => {$(
        /// Element by element.
        impl<R: std::borrow::Borrow<Matrices>> $Trait<R> for &Matrices {
            type Output = Matrices;

            fn $method(self, right: R) -> Matrices {
                self.zip(Op::$Trait, right.borrow())
            }
        }

        impl<R: std::borrow::Borrow<Matrices>> $Trait<R> for Matrices {
            type Output = Matrices;

            fn $method(self, right: R) -> Matrices {
                $Trait::$method(&self, right)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Matrices {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(Op::Neg)
    }
}
