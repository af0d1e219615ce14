//! Chooses how to multiply two factors.

use super::{
    blocked::{self, Epilogue, Method},
    direct::Direct,
    geometry::Geometry,
    matrix::Matrix,
    portable::Portable,
    whole,
    windows::Windows,
};
use crate::{pass::Improvised, rows, simd::Real};
use indicial_ir::{Access, DType, plan::Fold, sizes::Dims};
use indicial_runtime::{
    Result,
    bind::{
        Frame, Sides,
        contraction::{Multiplier, Pairing, bordered, release},
    },
};

/// Below this depth, packing the operands costs more than it saves.
const LEAST_DEPTH: usize = 4;

impl Multiplier for Epilogue<'_> {
    fn transfer(&mut self, frame: &mut Frame, source: &Access, target: &Access) -> Result<()> {
        rows::transfer(frame, source, target, Fold::Sum, self.settings)
    }

    fn multiply(&mut self, frame: &mut Frame, pairing: Pairing) -> Result<()> {
        let Pairing {
            mut factors,
            target,
            kept,
            depth,
            is_last,
        } = pairing;
        let epilogue = if is_last {
            *self
        } else {
            Self {
                jobs: &[],
                locals: &[],
                ..*self
            }
        };
        let settings = self.settings;
        let plain = |frame: &Frame, [left, right]: &[_; 2]| {
            Improvised::new(
                frame,
                &[left, right].map(AsRef::as_ref),
                target,
                Fold::Sum,
                settings,
            )
        };
        let mut head = plain(frame, &factors);
        if !whole::bind(frame, &head, epilogue)? {
            let dtype = frame.dtype(target.tensor);
            let mut geometry = None;
            if dtype.is_float() && frame.volume(depth) >= LEAST_DEPTH && frame.volume(kept) > 1 {
                let [left, right] = factors;
                factors = [bordered(frame, self, left)?, bordered(frame, self, right)?];
                head = plain(frame, &factors);
                let indices: Dims = kept.iter().chain(depth).copied().collect();
                let operands = factors
                    .iter()
                    .map(|factor| frame.strided(factor, &indices))
                    .collect::<Option<_>>();
                let sides = Sides::of(frame, &head.pass, 0b10);
                geometry = operands.map(|operands| {
                    Geometry::new(frame, &indices, kept.len(), operands, &sides, settings)
                });
            }
            match geometry
                .filter(|geometry| !(geometry.rows.is_empty() && geometry.columns.is_empty()))
            {
                Some(mut geometry) => {
                    let method = choose(frame, &mut geometry, dtype);
                    blocked::bind(frame, geometry, method, target, epilogue)?;
                }
                None => {
                    rows::bind_with_epilogue(frame, head.job(), epilogue.jobs, epilogue.locals)?
                }
            }
        }
        factors
            .into_iter()
            .for_each(|factor| release(frame, factor));
        Ok(())
    }
}

/// Picks the method, and turns the product the way that suits it.
fn choose(frame: &Frame, geometry: &mut Geometry, dtype: DType) -> Box<dyn Method> {
    let (rows, columns) = (
        geometry.volume(&geometry.rows),
        geometry.volume(&geometry.columns),
    );
    let is_thin = rows.min(columns) < 8;
    // Vectors run along the columns: the long side of a thin product, else the result's last axis.
    if if is_thin {
        rows > columns
    } else {
        geometry.rows.last() > geometry.columns.last()
    } {
        geometry.transpose();
    }
    match (dtype, Direct::new(geometry)) {
        (DType::F64, _) => {
            by_tiles::<f64>(geometry).unwrap_or_else(|| Box::new(Portable::<f64>::new()))
        }
        (_, Some(direct)) => Box::new(direct),
        _ if let Some(rounded) = on_integers(frame, geometry) => rounded,
        _ => by_tiles::<f32>(geometry).unwrap_or_else(|| Box::new(Portable::<f32>::new())),
    }
}

#[cfg(target_arch = "x86_64")]
fn on_integers(frame: &Frame, geometry: &Geometry) -> Option<Box<dyn Method>> {
    use crate::backend::may_round;
    let (method, is_allowed) = (super::rounded::Rounded::new(geometry)?, may_round());
    frame.assume(move || may_round() == is_allowed);
    is_allowed.then(|| Box::new(method) as _)
}

#[cfg(not(target_arch = "x86_64"))]
fn on_integers(_: &Frame, _: &Geometry) -> Option<Box<dyn Method>> {
    None
}

fn by_tiles<T: Real>(geometry: &mut Geometry) -> Option<Box<dyn Method>> {
    Some(match Windows::<T>::new(geometry) {
        Some(windows) => Box::new(windows),
        None => Box::new(Matrix::<T>::new(geometry)?),
    })
}
