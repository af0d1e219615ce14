//! A call with complex numbers, as a call of one program on their parts.

use super::{
    Specialised,
    plain::{operand_name, operands, resolve},
};
use crate::{
    Error, ErrorKind, Result,
    ops::elementwise::{Map, Value},
    raw::{
        RawTensor, Results,
        track::{self, Track},
    },
};
use indicial_ir::{Op, Scalar, complex::lower, sizes::SizeRules};
use smallvec::smallvec;

pub struct Split {
    /// Those of the program as it was written.
    rules: SizeRules,
    program: Specialised,
}

impl Split {
    pub fn new(original: &Specialised) -> Result<Self> {
        let typed =
            lower(&original.typed).map_err(|fault| Error::new(ErrorKind::Unsupported, fault))?;
        Ok(Self {
            rules: SizeRules::new(&original.typed.program),
            program: original.related(typed),
        })
    }

    /// # Safety
    /// The operands must have the types and ranks of `original`, which this must be made from.
    #[track_caller]
    pub unsafe fn run(
        &self,
        original: &Specialised,
        inputs: &[&RawTensor],
        places: &mut [&mut RawTensor],
        numbers: &[Scalar],
    ) -> Result<Results> {
        let (program, dtypes) = (&original.typed.program, &original.typed.dtypes);
        let sizes = resolve(&self.rules, program, operands(inputs, places), numbers)?;
        let device = operands(inputs, places)
            .next()
            .map_or_else(crate::Device::of_new_tensors, RawTensor::device);
        for (number, place) in places.iter().enumerate() {
            track::allow_write(place, operand_name(program, inputs.len() + number))?;
        }

        let mut real_inputs = Vec::new();
        let mut imaginary_inputs = Vec::new();
        for &input in inputs {
            if input.dtype().is_complex() {
                let [re, im] = parts(input)?;
                real_inputs.push(re);
                imaginary_inputs.push(im);
            } else {
                real_inputs.push(input.clone());
            }
        }
        let is_complex = |result: &&usize| dtypes[**result].is_complex();
        let new_result = |&result: &usize| {
            // SAFETY: the program overwrites all of it without reading it, and after an error it is dropped.
            unsafe { RawTensor::uninitialised_on(&device, dtypes[result], &sizes.shapes[result]) }
        };
        let mut complex_results = program
            .results
            .iter()
            .filter(is_complex)
            .map(new_result)
            .collect::<Result<Vec<_>>>()?;
        let all_places = places
            .iter_mut()
            .map(|place| &mut **place)
            .chain(&mut complex_results);
        let mut opened = all_places.map(OpenPlace::new).collect::<Result<Vec<_>>>()?;

        let inputs: Vec<_> = real_inputs.iter().chain(&imaginary_inputs).collect();
        let mut places: Vec<_> = opened.iter_mut().map(|open| &mut *open.place).collect();
        let numbers = split_numbers(numbers, &sizes.indices);
        // SAFETY: the caller's promise, and these are the operands that `lower` describes.
        let real_results = unsafe { self.program.run(&inputs, &mut places, &numbers)? };
        opened.iter_mut().for_each(|open| open.is_written = true);
        drop(opened);

        let mut real_results = real_results.into_iter();
        let mut complex_results = complex_results.into_iter();
        let next = |result| {
            if is_complex(&result) {
                complex_results.next()
            } else {
                real_results.next()
            }
        };
        Ok(program.results.iter().filter_map(next).collect())
    }
}

fn split_numbers(numbers: &[Scalar], ranges: &[usize]) -> Vec<Scalar> {
    let mut real = numbers.to_vec();
    let mut imaginary = Vec::new();
    for number in &mut real {
        if let Scalar::Complex(re, im) = *number {
            *number = Scalar::Float(re);
            imaginary.push(Scalar::Float(im));
        }
    }
    let ranges = ranges.iter().map(|&range| Scalar::Int(range as i64));
    real.into_iter().chain(imaginary).chain(ranges).collect()
}

/// A place that holds pairs of reals in place of complex numbers, until this is dropped. A second view beside the
/// caller's would share the memory, and make the write copy it.
struct OpenPlace<'a> {
    place: &'a mut RawTensor,
    /// What the complex tensor had, if it is one.
    track: Option<Option<Track>>,
    is_written: bool,
}

impl<'a> OpenPlace<'a> {
    #[track_caller]
    fn new(place: &'a mut RawTensor) -> Result<Self> {
        let track = place.dtype().is_complex().then(|| place.track.clone());
        if track.is_some() {
            *place = to_pairs(place)?;
        }
        Ok(Self {
            place,
            track,
            is_written: false,
        })
    }
}

impl Drop for OpenPlace<'_> {
    fn drop(&mut self) {
        let Some(before) = self.track.take() else {
            return;
        };
        let complex = self.place.dense().and_then(|pairs| pairs.as_complex());
        let complex = complex
            .expect("a write keeps the layout, or makes it row-major")
            .into();
        *self.place = pairs_as(complex, self.place);
        if !self.is_written || self.place.track.is_none() {
            self.place.track = before;
            if self.is_written {
                track::forget_history(self.place);
            }
        }
    }
}

#[track_caller]
fn to_pairs(complex: &RawTensor) -> Result<RawTensor> {
    let backward = || |flow: RawTensor| Ok(smallvec![Some(from_pairs(&flow)?)]);
    Ok(track::derive(
        complex.array()?.as_pairs()?.into(),
        &[complex],
        backward,
    ))
}

#[track_caller]
fn from_pairs(pairs: &RawTensor) -> Result<RawTensor> {
    match pairs.array()?.as_complex() {
        Some(complex) => Ok(pairs_as(complex.into(), pairs)),
        None => from_pairs(&super::copy(pairs, pairs.dtype())?),
    }
}

/// Records that `complex` has the values of `pairs`.
#[track_caller]
fn pairs_as(complex: RawTensor, pairs: &RawTensor) -> RawTensor {
    track::derive(complex, &[pairs], || {
        |flow: RawTensor| Ok(smallvec![Some(to_pairs(&flow)?)])
    })
}

/// Views of the real and the imaginary parts of a dense complex tensor.
#[track_caller]
pub fn parts(complex: &RawTensor) -> Result<[RawTensor; 2]> {
    let pairs = RawTensor::from(complex.array()?.as_pairs()?);
    let (layout, sizes) = (pairs.layout(), complex.sizes());
    let part = |part: usize| {
        pairs.view(
            sizes,
            &layout.strides()[..sizes.len()],
            layout.offset().wrapping_add(part),
        )
    };
    let mut parts = [part(0)?, part(1)?];
    if track::is_recorded(complex) {
        let dtype = complex.dtype();
        let tracks = track::record([complex.track.clone()], 2, move |flows, _| {
            let value = |flow: Option<RawTensor>| {
                flow.map_or(Value::Number(super::Argument::new(0)), Value::owned)
            };
            let mut values: Vec<_> = flows.into_iter().map(value).collect();
            Ok(smallvec![Some(
                Map::Op(Op::Complex).apply(&mut values, dtype)?
            )])
        });
        parts
            .iter_mut()
            .zip(tracks)
            .for_each(|(part, track)| part.track = Some(track));
    }
    Ok(parts)
}
