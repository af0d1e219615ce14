//! A reduction over pairs, seen as a batch of matrix products.

use super::frame::Frame;
use indicial_ir::{
    IndexId,
    plan::{Input, Pass},
    sizes::Dims,
};

/// The indices of a result that have more than one position, outermost first, by the inputs that vary along them.
pub struct Sides {
    /// Bit `n` says that input `n` is on the side of the columns. The others are on that of the rows.
    pub inputs: u32,
    pub columns: Dims,
    pub rows: Dims,
    /// Those along which both sides vary.
    pub batch: Dims,
    /// Whether the last index that is not of the batch is one of the rows.
    pub ends_in_rows: bool,
}

impl Sides {
    pub fn of(frame: &Frame, pass: &Pass, inputs: u32) -> Self {
        let mut varies = [Dims::new(), Dims::new()];
        for (number, input) in pass.inputs.iter().enumerate() {
            let Input::Load(access) = input else { continue };
            let side = &mut varies[(inputs >> number & 1) as usize];
            match frame.strided(access, &pass.indices) {
                Some(strided) => {
                    let moving = pass
                        .indices
                        .iter()
                        .zip(strided.strides)
                        .filter(|&(_, stride)| stride != 0);
                    side.extend(moving.map(|(&index, _)| index));
                }
                None => side.extend(access.indices()),
            }
        }
        let mut sides = Self {
            inputs,
            columns: Dims::new(),
            rows: Dims::new(),
            batch: Dims::new(),
            ends_in_rows: false,
        };
        for &index in pass.slots.iter().filter(|&&index| frame.size(index) != 1) {
            sides.add(index, varies.each_ref().map(|side| side.contains(&index)));
        }
        sides
    }

    fn add(&mut self, index: IndexId, [in_rows, in_columns]: [bool; 2]) {
        if in_rows && in_columns {
            return self.batch.push(index);
        }
        self.ends_in_rows = !in_columns;
        if in_columns {
            self.columns.push(index)
        } else {
            self.rows.push(index)
        }
    }

    /// Swaps the rows and the columns.
    #[must_use]
    pub fn transposed(self) -> Self {
        let Self {
            inputs,
            columns,
            rows,
            batch,
            ends_in_rows,
        } = self;
        Self {
            inputs: !inputs,
            columns: rows,
            rows: columns,
            batch,
            ends_in_rows: !ends_in_rows,
        }
    }
}
