//! A parameter's value at each position of an output.

use std::fmt::Debug;

use super::batch::{BATCH_LEN, Batch, LANES};
use crate::{Result, ensure};

/// Whether every value is in the closed range, and so not NaN.
#[inline(always)]
pub fn all_within<T: Copy + PartialOrd>(values: &[T], (least, most): (T, T)) -> bool {
    values.iter().fold(true, |all, &value| all & (least <= value) & (value <= most))
}

/// Position `i` of the output uses `values[i / repeat % values.len()]`, which is how an array
/// broadcasts over trailing and leading axes.
#[derive(Clone, Copy)]
pub struct Parameter<'a, T> {
    values: &'a [T],
    repeat: usize,
    /// The values are borrowed from the user, who may have changed them since they were checked.
    range: (T, T),
}

impl<'a, T: Copy + Default + PartialOrd + Debug> Parameter<'a, T> {
    pub fn constant(value: &'a T) -> Self {
        Self { values: std::slice::from_ref(value), repeat: 1, range: (*value, *value) }
    }

    /// Values outside the closed `range` are refused when they come to be used.
    pub fn new(values: &'a [T], repeat: usize, range: (T, T)) -> Result<Self> {
        ensure!(!values.is_empty() && repeat > 0, "a parameter has no values");
        Ok(Self { values, repeat, range })
    }

    pub(super) fn as_constant(&self) -> Option<T> {
        (self.values.len() == 1 && self.allows(self.values[0])).then(|| self.values[0])
    }

    #[inline(always)]
    fn allows(&self, value: T) -> bool {
        all_within(&[value], self.range)
    }

    /// The values for the positions from `start` on.
    #[inline(always)]
    pub(super) fn read(&self, start: usize, out: &mut [T]) -> Result<()> {
        let (mut index, mut used) = (start / self.repeat % self.values.len(), start % self.repeat);
        let period = self.repeat.saturating_mul(self.values.len()).min(out.len());
        let mut done = 0;
        while done < period {
            let rest = &mut out[done..period];
            let run;
            if self.repeat == 1 {
                run = rest.len().min(self.values.len() - index);
                rest[..run].copy_from_slice(&self.values[index..][..run]);
                index = 0;
            } else {
                run = rest.len().min(self.repeat - used);
                rest[..run].fill(self.values[index]);
                (index, used) = (if index + 1 < self.values.len() { index + 1 } else { 0 }, 0);
            }
            done += run;
        }
        ensure!(
            all_within(&out[..period], self.range),
            "an array parameter was changed after the distribution was made, and now holds {:?}",
            out[..period].iter().find(|&&value| !self.allows(value)).unwrap_or(&out[0])
        );
        while done < out.len() {
            let run = done.min(out.len() - done);
            out.copy_within(..run, done);
            done += run;
        }
        Ok(())
    }
}

/// A parameter's values for one batch after another.
pub(super) struct Column<'a, T> {
    parameter: Parameter<'a, T>,
    pub batch: Batch<T>,
    loaded: bool,
}

impl<'a, T: Copy + Default + PartialOrd + Debug> Column<'a, T> {
    #[inline(always)]
    pub fn new(parameter: Parameter<'a, T>) -> Self {
        Self { parameter, batch: [[T::default(); LANES]; BATCH_LEN / LANES], loaded: false }
    }

    pub fn constant(&self) -> Option<T> {
        self.parameter.as_constant()
    }

    /// Loads that many vectors. No batch is longer than the first.
    #[inline(always)]
    pub fn load(&mut self, start: usize, vectors: usize) -> Result<()> {
        if !(self.loaded && self.parameter.values.len() == 1) {
            self.parameter.read(start, self.batch[..vectors].as_flattened_mut())?;
            self.loaded = true;
        }
        Ok(())
    }
}
