//! Chooses how to multiply two factors.

use super::{
    blocked::{self, Choice, Epilogue, Method},
    direct::Direct,
    geometry::Geometry,
    margin::Margin,
    matrix::Matrix,
    portable::Portable,
    sliding::Sliding,
    whole,
    windows::Windows,
};
use crate::{pass::Improvised, rows, simd::Real};
use indicial_ir::{Access, Atom, DType, Subscript, Term, plan::Fold, sizes::Dims};
use indicial_runtime::{
    Result,
    bind::{
        Border, Frame, Padded, Sides, Strided,
        contraction::{Factor, Multiplier, Pairing, bordered, release},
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
            let mut chosen = None;
            if dtype.is_float() && frame.volume(depth) >= LEAST_DEPTH && frame.volume(kept) > 1 {
                let indices: Dims = kept.iter().chain(depth).copied().collect();
                let sides = Sides::of(frame, &head.pass, 0b10);
                let geometry = |frame: &Frame, operands: [Strided; 2]| {
                    let geometry = Geometry::new(
                        frame,
                        &indices,
                        kept.len(),
                        operands.into(),
                        &sides,
                        settings,
                    );
                    (!(geometry.rows.is_empty() && geometry.columns.is_empty())).then_some(geometry)
                };
                let window = window_among(frame, &factors);
                let other = 1 - window.unwrap_or(1);
                factors[other] = bordered(frame, self, factors[other].clone())?;
                chosen = window.and_then(|window| {
                    let with = |strided| {
                        let mut operands = [strided, frame.strided(&factors[other], &indices)?];
                        operands.rotate_left(window);
                        geometry(frame, operands)
                    };
                    let Padded {
                        strided, borders, ..
                    } = frame.padded(&factors[window], &indices)?;
                    sliding(with(strided)?, window, borders, dtype).or_else(|| {
                        let (margin, copy) = Margin::new(
                            frame,
                            &factors[window],
                            &indices,
                            &sides.batch,
                            settings.isa,
                        )?;
                        choose(frame, with(copy)?, dtype)?.with_margin(margin)
                    })
                });
                if chosen.is_none() {
                    factors[1 - other] = bordered(frame, self, factors[1 - other].clone())?;
                    head = plain(frame, &factors);
                    let [left, right] = factors.each_ref().map(|it| frame.strided(it, &indices));
                    let geometry = left.zip(right).and_then(|it| geometry(frame, it.into()));
                    chosen = geometry.and_then(|it| choose(frame, it, dtype));
                }
            }
            match chosen {
                Some(choice) => blocked::bind(frame, choice, target, epilogue)?,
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

/// The larger of the factors that have several moving indices in one subscript, if one has.
fn window_among(frame: &Frame, factors: &[Factor; 2]) -> Option<usize> {
    let moves = |term: &&Term| matches!(term.atom, Atom::Index(index) if frame.size(index) > 1);
    let slides = |it: &Subscript| it.terms().iter().filter(moves).count() > 1;
    let windows = (0..2).filter(|&it| factors[it].subscripts.iter().any(slides));
    windows.max_by_key(|&it| frame.volume(&factors[it].ordered_indices()))
}

fn sliding(
    mut geometry: Geometry,
    mut window: usize,
    borders: Vec<Border>,
    dtype: DType,
) -> Option<Choice> {
    if geometry.rows.last() > geometry.columns.last() {
        geometry.transpose();
        window = 1 - window;
    }
    let method: Box<dyn Method> = match dtype {
        DType::F64 => Box::new(Sliding::<f64>::new(&geometry, window, borders)?),
        _ => Box::new(Sliding::<f32>::new(&geometry, window, borders)?),
    };
    Some(Choice::new(geometry, method))
}

/// Picks the method, and turns the product the way that suits it. `None` if it is quicker as a plain pass.
fn choose(frame: &Frame, mut geometry: Geometry, dtype: DType) -> Option<Choice> {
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
    let method = match (dtype, Direct::new(&geometry)) {
        (DType::F64, _) => by_tiles::<f64>(&mut geometry, Box::new(Portable::<f64>::new()))?,
        (_, Some(direct)) => Box::new(direct),
        _ if let Some(rounded) = on_integers(frame, &mut geometry) => rounded,
        _ => by_tiles::<f32>(&mut geometry, Box::new(Portable::<f32>::new()))?,
    };
    Some(Choice::new(geometry, method))
}

#[cfg(target_arch = "x86_64")]
fn on_integers(frame: &Frame, geometry: &mut Geometry) -> Option<Box<dyn Method>> {
    use crate::backend::may_round;
    let (method, is_allowed) = (super::rounded::Rounded::new(geometry)?, may_round());
    frame.assume(move || may_round() == is_allowed);
    is_allowed.then(|| Box::new(method) as _)
}

#[cfg(not(target_arch = "x86_64"))]
fn on_integers(_: &Frame, _: &mut Geometry) -> Option<Box<dyn Method>> {
    None
}

fn by_tiles<T: Real>(
    geometry: &mut Geometry,
    portable: Box<dyn Method>,
) -> Option<Box<dyn Method>> {
    if let Some(windows) = Windows::<T>::new(geometry) {
        return Some(Box::new(windows));
    }
    // With one row, each element that was packed would be used once.
    if geometry.volume(&geometry.rows) == 1 && geometry.operands[1].dtype.quantization().is_none() {
        return None;
    }
    Some(Matrix::<T>::new(geometry).map_or(portable, |it| Box::new(it)))
}
