//! Tensors in any format that serde has.
//!
//! A tensor is its `shape` and its `data` in row-major order, under the name of the element type:
//! `{"shape": [2], "data": {"f32": [1.0, 2.0]}}`. Half types travel as `f32`, which holds them exactly.

use crate::{
    AnyTensor, Arithmetic, DType, Element, Result, Tensor, fallible,
    raw::RawTensor,
    sparse::{Coo, Csr, Entries, RowSparse},
};
use indicial_shapes::{Dim, Dyn, Shape};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

/// Formats without names store a variant's position.
macro_rules! data {
    (@carried Half $Type:ident) => { f32 };
    (@carried $Family:ident $Type:ident) => { crate::element::element_of!($Family $Type) };
    ([] $($Variant:ident $Type:ident $Family:ident;)*) => {
        #[derive(Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Data {
            $($Variant(Vec<data!(@carried $Family $Type)>)),*
        }

        impl Data {
            fn of(tensor: &RawTensor) -> Result<Self> {
                let carried = converted(tensor.detached(), tensor.dtype().compute())?;
                match tensor.dtype() {
                    $(DType::$Variant => carried.to_vec().map(Self::$Variant),)*
                    other => unreachable!("{other} is not an element type"),
                }
            }

            fn into_tensor(self, sizes: &[usize]) -> Result<RawTensor> {
                match self {
                    $(Self::$Variant(all) => converted(RawTensor::from_vec(all, sizes)?, DType::$Variant)),*
                }
            }
        }
    };
}

indicial_ir::element_types!(data);

fn converted(tensor: RawTensor, dtype: DType) -> Result<RawTensor> {
    if tensor.dtype() == dtype {
        Ok(tensor)
    } else {
        crate::site::copy(&tensor, dtype)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "Tensor")]
struct Dense {
    shape: Vec<usize>,
    data: Data,
}

impl Serialize for AnyTensor {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        Dense {
            shape: self.sizes().into(),
            data: Data::of(&self.raw).map_err(ser::Error::custom)?,
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyTensor {
    fn deserialize<T: Deserializer<'de>>(deserializer: T) -> Result<Self, T::Error> {
        let Dense { shape, data } = Dense::deserialize(deserializer)?;
        if shape.len() > 8 {
            return Err(de::Error::invalid_length(
                shape.len(),
                &"a shape of at most 8 axes",
            ));
        }
        data.into_tensor(&shape)
            .map(|raw| Self { raw })
            .map_err(de::Error::custom)
    }
}

impl<S: Shape, E: Element> Serialize for Tensor<S, E> {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        AnyTensor::from(self.clone()).serialize(serializer)
    }
}

/// Fails if the shape or the element type differs. The tensor is on the CPU, and not tracked.
impl<'de, S: Shape, E: Element> Deserialize<'de> for Tensor<S, E> {
    fn deserialize<T: Deserializer<'de>>(deserializer: T) -> Result<Self, T::Error> {
        AnyTensor::deserialize(deserializer)?
            .try_into_tensor()
            .map_err(de::Error::custom)
    }
}

/// [`Csr`] and [`Coo`] have this one form, so either reads what the other wrote.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Sparse")]
struct Coordinates {
    shape: [usize; 2],
    rows: Vec<i64>,
    columns: Vec<i64>,
    values: AnyTensor,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "RowSparse")]
struct Rows {
    shape: [usize; 2],
    rows: Vec<i64>,
    values: AnyTensor,
}

type Unnamed = Dyn<'_'>;

/// Each entry's position on one axis.
fn indices<T: Serializer>(entries: &Entries, axis: usize) -> Result<Vec<i64>, T::Error> {
    let all = entries.pattern.positions().map(|position| position[axis]);
    fallible::collected(all, "sparse indices").map_err(ser::Error::custom)
}

impl<R: Dim, C: Dim, E: Arithmetic> Serialize for Coo<(R, C), E> {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        let [rows, columns] = [
            indices::<T>(self.entries(), 0)?,
            indices::<T>(self.entries(), 1)?,
        ];
        Coordinates {
            shape: self.sizes(),
            rows,
            columns,
            values: self.values().into(),
        }
        .serialize(serializer)
    }
}

impl<'de, R: Dim, C: Dim, E: Arithmetic> Deserialize<'de> for Coo<(R, C), E> {
    fn deserialize<T: Deserializer<'de>>(deserializer: T) -> Result<Self, T::Error> {
        let Coordinates {
            shape: [height, width],
            rows,
            columns,
            values,
        } = Coordinates::deserialize(deserializer)?;
        let build = || {
            let (shape, values) = (
                (Dyn::<'_'>(height), Dyn::<'_'>(width)),
                values.try_into_tensor::<(Unnamed,), E>()?,
            );
            Coo::from_parts(shape, &rows, &columns, &values)?.try_into_shape()
        };
        build().map_err(de::Error::custom)
    }
}

impl<R: Dim, C: Dim, E: Arithmetic> Serialize for Csr<(R, C), E> {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        self.to_coo().serialize(serializer)
    }
}

impl<'de, R: Dim, C: Dim, E: Arithmetic> Deserialize<'de> for Csr<(R, C), E> {
    fn deserialize<T: Deserializer<'de>>(deserializer: T) -> Result<Self, T::Error> {
        Coo::deserialize(deserializer).map(|matrix| matrix.to_csr())
    }
}

impl<R: Dim, C: Dim, E: Arithmetic> Serialize for RowSparse<(R, C), E> {
    fn serialize<T: Serializer>(&self, serializer: T) -> Result<T::Ok, T::Error> {
        let rows = indices::<T>(self.entries(), 0)?;
        Rows {
            shape: self.sizes(),
            rows,
            values: self.values().into(),
        }
        .serialize(serializer)
    }
}

impl<'de, R: Dim, C: Dim, E: Arithmetic> Deserialize<'de> for RowSparse<(R, C), E> {
    fn deserialize<T: Deserializer<'de>>(deserializer: T) -> Result<Self, T::Error> {
        let Rows {
            shape: [height, width],
            rows,
            values,
        } = Rows::deserialize(deserializer)?;
        let build = || {
            let values = values.try_into_tensor::<(Unnamed, Unnamed), E>()?;
            RowSparse::from_parts((Dyn::<'_'>(height), Dyn(width)), &rows, &values)?
                .try_into_shape()
        };
        build().map_err(de::Error::custom)
    }
}
