//! Binds a sort. Short lines are merged, long ones go by radix, and where few elements are wanted the rest are weeded out first.

use crate::{
    launch::Words,
    runtime::{Gpu, Grid},
    source::{Library, Written},
    sweep,
};
use indicial_ir::{
    Access, DType, TensorId,
    plan::{Combine, Fold},
};
use indicial_runtime::{
    Error, ErrorKind, Result,
    bind::{Frame, improvised},
    launch::Origin,
};

/// The length of the runs that are sorted by counting.
const FIRST_RUN: usize = 32;

/// Lines on their way through the kernels of `sort.cu`.
struct Sorter<'a, 'b> {
    gpu: &'static Gpu,
    frame: &'a mut Frame<'b>,
    values: TensorId,
    /// Keys and positions, once a kernel has made them.
    pairs: Option<[TensorId; 2]>,
    lines: usize,
    len: usize,
    is_descending: bool,
    result: TensorId,
}

/// Where a kernel writes.
enum Target {
    Counts,
    /// Lines of this length.
    Pairs(usize),
    Result,
}

/// Takes row-major values, and a result that is not empty.
pub fn bind(
    gpu: &'static Gpu,
    frame: &mut Frame,
    values: TensorId,
    result: TensorId,
    is_descending: bool,
) -> Result<()> {
    let (&len, outer) = frame
        .shape(values)
        .split_last()
        .expect("a line has an axis");
    let (&count, same) = frame
        .shape(result)
        .split_last()
        .expect("a line has an axis");
    let lines: usize = outer.iter().product();
    assert!(count <= len && same.iter().product::<usize>() == lines);
    if len > u32::MAX as usize {
        let message = format!(
            "a GPU sorts lines of up to {} elements, not {len}",
            u32::MAX
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let mut sorter = Sorter {
        gpu,
        frame,
        values,
        pairs: None,
        lines,
        len,
        is_descending,
        result,
    };
    let part = sorter.part();
    while sorter.len >= part / 4 && 4 * count <= sorter.len.min(part) {
        let kept = sorter.len / part * count + (sorter.len % part).min(count);
        sorter.launch("keep_first", count, Target::Pairs(kept), None)?;
    }
    match sorter.len >= part {
        true => sorter.by_radix(),
        false => sorter.by_merging(),
    }
}

impl Sorter<'_, '_> {
    fn key(&self) -> DType {
        match self.frame.dtype(self.values).size() {
            4 => DType::U32,
            _ => DType::U64,
        }
    }

    /// `PART` of `sort.cu`.
    fn part(&self) -> usize {
        Written::THREADS * 64 / self.key().size()
    }

    fn target(&self, is_last: bool) -> Target {
        if is_last {
            Target::Result
        } else {
            Target::Pairs(self.len)
        }
    }

    fn by_merging(mut self) -> Result<()> {
        let mut width = FIRST_RUN;
        self.launch("sort_runs", width, self.target(width >= self.len), None)?;
        while width < self.len {
            self.launch(
                "merge_runs",
                width,
                self.target(2 * width >= self.len),
                None,
            )?;
            width *= 2;
        }
        Ok(())
    }

    fn by_radix(mut self) -> Result<()> {
        let sizes = [self.lines, 256 * self.len.div_ceil(self.part())];
        let [line, entry] = sizes.map(|size| self.frame.add_index(size));
        let bytes = self.key().size();
        for byte in 0..bytes {
            let [counts, sums]: [Access; 2] =
                [(); 2].map(|()| self.frame.add_tensor(DType::U32, &[line, entry]));
            self.frame.allocate(counts.tensor)?;
            self.launch(
                "count_digits",
                8 * byte,
                Target::Counts,
                Some(counts.tensor),
            )?;
            let mut scan = improvised(self.frame, &[&counts], &sums, Fold::Sum);
            (scan.serial, scan.sinks[0].combine) = (vec![entry], Combine::Scan(Fold::Sum));
            sweep::bind_alone(self.gpu, self.frame, &scan)?;
            self.launch(
                "spread_digits",
                8 * byte,
                self.target(byte + 1 == bytes),
                Some(sums.tensor),
            )?;
            [counts, sums]
                .iter()
                .for_each(|it| self.frame.release(it.tensor));
        }
        Ok(())
    }

    fn launch(
        &mut self,
        function: &'static str,
        setting: usize,
        target: Target,
        counts: Option<TensorId>,
    ) -> Result<()> {
        let (mut new_len, mut new_pairs, mut result) = (self.len, None, None);
        match target {
            Target::Counts => {}
            Target::Pairs(len) => {
                let axes = [self.lines, len].map(|size| self.frame.add_index(size));
                let pairs =
                    [self.key(), DType::U32].map(|it| self.frame.add_tensor(it, &axes).tensor);
                pairs.iter().try_for_each(|&it| self.frame.allocate(it))?;
                (new_len, new_pairs) = (len, Some(pairs));
            }
            Target::Result => {
                new_len = *self
                    .frame
                    .shape(self.result)
                    .last()
                    .expect("a line has an axis");
                result = Some(self.result);
            }
        }
        let (count, blocks) = match function {
            "sort_runs" | "merge_runs" => (
                self.lines * self.len,
                (self.lines * self.len).div_ceil(Written::THREADS),
            ),
            _ => [self.lines * self.len.div_ceil(self.part()); 2].into(),
        };
        let mut words = Words::default();
        for number in [count, self.len, new_len, setting] {
            words.number(number as u64);
        }
        words.number(if self.is_descending { u64::MAX } else { 0 });
        let [old, new] = [self.pairs, new_pairs].map(|it| it.map_or([None; 2], |it| it.map(Some)));
        let values = self.pairs.is_none().then_some(self.values);
        for tensor in [values, old[0], old[1], new[0], new[1], result, counts] {
            match tensor {
                Some(tensor) => words.origin(Origin::Tensor(self.frame.origin(tensor))),
                None => words.number(0),
            };
        }
        let kernel = Written {
            library: Library::Sort,
            function,
            dtype: self.frame.dtype(self.values),
        };
        let grid = Grid {
            blocks,
            pieces: 1,
            threads: Written::THREADS,
        };
        // SAFETY: these are the words of `Lines`, and each tensor has the lines that they describe. Every kernel fills
        // its target, and writes nothing past the end of a line.
        unsafe { words.launch(self.gpu, self.frame, &kernel, grid)? };
        if !matches!(target, Target::Counts) {
            old.into_iter()
                .flatten()
                .for_each(|it| self.frame.release(it));
            (self.pairs, self.len) = (new_pairs, if result.is_some() { self.len } else { new_len });
        }
        Ok(())
    }
}
