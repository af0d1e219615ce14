//! A model's configuration and weights.

use anyhow::{Context, Result, ensure};
use indicial::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::{fs, path::Path};

/// Reads a `config.json`. Where it has a key of `fixed`, it must have the value that `source` is compiled for.
pub fn config<T: DeserializeOwned>(path: &Path, source: &str, fixed: &Value) -> Result<T> {
    let read = || {
        let json: Value = serde_json::from_str(&fs::read_to_string(path)?)?;
        let differences = fixed
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(key, ours)| {
                json.get(key)
                    .filter(|theirs| *theirs != ours)
                    .map(|theirs| {
                        (
                            format!("`{key}` is {theirs}, not {ours}"),
                            theirs.is_number(),
                        )
                    })
            });
        let (differences, are_sizes): (Vec<_>, Vec<_>) = differences.unzip();
        let advice = match are_sizes.contains(&false) {
            true => format!("add that variant to {source}"),
            false => format!("change the constants at the top of {source} and build again"),
        };
        ensure!(
            differences.is_empty(),
            "this is not the model that is compiled in: {}. To run it, {advice}",
            differences.join("; ")
        );
        Ok(T::deserialize(json)?)
    };
    read().with_context(|| format!("cannot use {}", path.display()))
}

/// Opens a model's weights in place, so that they load at once and take no memory of their own.
pub fn map(path: &Path) -> Result<Safetensors> {
    // SAFETY: downloads replace a file by renaming, and the manual forbids changing one while its model runs.
    Ok(unsafe { Safetensors::open_mapped(path)? })
}

/// The tensors of a file whose names have one prefix. Each is checked against the type of the field that it fills.
pub struct Weights<'a> {
    pub file: &'a Safetensors,
    pub device: &'a Device,
    pub prefix: String,
}

impl<'a> Weights<'a> {
    /// Some files have `root` before every name, and some do not.
    pub fn new(file: &'a Safetensors, root: &str, device: &'a Device) -> Self {
        let has_root = file.names().iter().any(|name| name.starts_with(root));
        Self {
            file,
            device,
            prefix: if has_root { root.into() } else { String::new() },
        }
    }

    pub fn under(&self, name: &str) -> Self {
        Self {
            prefix: format!("{}{name}.", self.prefix),
            ..*self
        }
    }

    /// On the CPU, the tensor stays mapped.
    pub fn get<S: Shape, E: Element>(&self, name: &str) -> Result<Tensor<S, E>> {
        Ok(self
            .file
            .get(&format!("{}{name}", self.prefix))?
            .to(self.device))
    }

    /// [`get`](Self::get) for a tensor that the file holds in `f32`.
    pub fn get_as<S: Shape, E: Float>(&self, name: &str) -> Result<Tensor<S, E>> {
        Ok(self.get::<S, f32>(name)?.cast())
    }

    /// A table with the number of rows that the configuration gives.
    pub fn table<Rows: Dim, C: Dim, E: Element>(
        &self,
        name: &str,
        rows: usize,
    ) -> Result<Tensor<(Rows, C), E>> {
        let table: Tensor<(Rows, C), E> = self.get(name)?;
        let found @ [_, width] = table.sizes();
        ensure!(
            found[0] == rows,
            "tensor `{}{name}` has shape {found:?}, but config.json asks for [{rows}, {width}]",
            self.prefix
        );
        Ok(table)
    }

    pub fn linear<I: Dim, O: Dim>(&self, name: &str) -> Result<nn::Linear<I, O>> {
        let own = self.under(name);
        Ok(nn::Linear {
            weight: own.get("weight")?,
            bias: Some(own.get("bias")?),
        })
    }

    pub fn layer_norm<const C: usize, E: Float>(
        &self,
        name: &str,
        eps: f64,
    ) -> Result<nn::LayerNorm<Const<C>, E>> {
        let (own, mut norm) = (self.under(name), nn::LayerNorm::new(Const));
        (norm.weight, norm.bias, norm.eps) = (own.get_as("weight")?, own.get_as("bias")?, eps);
        Ok(norm)
    }
}
