//! Chooses how to multiply two factors.

use super::{Epilogue, Method, direct::Direct, geometry::Geometry, matrix::Matrix, portable::Portable};
use crate::execute::{
    Frame,
    contraction::{Multiplier, Product, bordered, release},
};
use crate::{
    DType, Result,
    cpu::{
        pass::{self, Improvised, SUM},
        rows,
    },
};
use indicial_ir::{Access, sizes::Dims};

/// Below this depth, packing the operands costs more than it saves.
const LEAST_DEPTH: usize = 4;

impl Multiplier for Epilogue<'_> {
    fn transfer(&mut self, frame: &mut Frame, source: &Access, target: &Access) -> Result<()> {
        pass::transfer(frame, source, target, SUM)
    }

    fn multiply(&mut self, frame: &mut Frame, product: Product) -> Result<()> {
        let Product { mut factors, target, kept, depth, is_last } = product;
        let epilogue = if is_last { *self } else { Self::default() };
        let dtype = frame.dtype(target.tensor);
        let mut geometry = None;
        if dtype.is_float() && frame.volume(depth) >= LEAST_DEPTH && frame.volume(kept) > 1 {
            let [left, right] = factors;
            factors = [bordered(frame, self, left)?, bordered(frame, self, right)?];
            let indices: Dims = kept.iter().chain(depth).copied().collect();
            let operands =
                factors.iter().map(|factor| frame.strided(factor, &indices)).collect::<Option<_>>();
            geometry = operands.map(|operands| Geometry::new(frame, &indices, kept.len(), operands, 0b10));
        }
        match geometry.filter(|geometry| !(geometry.rows.is_empty() && geometry.columns.is_empty())) {
            Some(mut geometry) => {
                let method = choose(frame, &mut geometry, dtype);
                super::run(frame, &geometry, &*method, target, epilogue)?;
            }
            None => {
                let plain = Improvised::new(frame, &[&factors[0], &factors[1]], target, SUM);
                rows::run_alone(frame, plain.job())?;
                rows::run_each_alone(frame, epilogue.jobs, epilogue.locals)?;
            }
        }
        factors.into_iter().for_each(|factor| release(frame, factor));
        Ok(())
    }
}

/// Picks the method, and turns the product the way that suits it.
fn choose(frame: &Frame, geometry: &mut Geometry, dtype: DType) -> Box<dyn Method> {
    let (rows, columns) = (geometry.volume(&geometry.rows), geometry.volume(&geometry.columns));
    let is_thin = rows.min(columns) < 8;
    // Vectors run along the columns: the long side of a thin product, else the result's last axis.
    if if is_thin { rows > columns } else { geometry.rows.last() > geometry.columns.last() } {
        geometry.transpose();
    }
    match (Direct::new(geometry, frame.isa), Matrix::new(geometry)) {
        _ if dtype == DType::F64 => Box::new(Portable::<f64>::new()),
        (Some(direct), _) => Box::new(direct),
        (None, Some(matrix)) => Box::new(matrix),
        (None, None) => Box::new(Portable::<f32>::new()),
    }
}
