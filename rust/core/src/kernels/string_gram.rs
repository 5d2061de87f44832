//! The Gram matrix of a string kernel.

use super::function::roundoff;
use super::gram::{Filler, Gram, padded};
use super::strings::{PreparedStrings, StringColumns, StringKernel, StringSet, Strings};
use crate::memory::collect;
use crate::{Context, Result};

pub(super) struct StringGram {
    prepared: PreparedStrings,
    magnitude: f64,
    nanos_per_value: f64,
}

impl StringGram {
    pub fn new(context: &Context, kernel: StringKernel, strings: Strings) -> Result<Self> {
        let prepared = PreparedStrings::new(context, kernel, strings)?;
        let set = prepared.set();
        let sample: Vec<_> = (0..set.len()).step_by(set.len() / 64 + 1).collect();
        let nanos_per_value = prepared.columns(context, &sample)?.nanos_per_value(set);
        let magnitude = set.diagonal().iter().copied().fold(0.0, f64::max);
        Ok(Self { prepared, magnitude, nanos_per_value })
    }
}

fn widen(indices: &[u32]) -> Result<Vec<usize>> {
    collect(indices.iter().map(|&index| index as usize))
}

/// [`StringColumns::fill`] with [`padded`] lines.
pub(super) fn fill_strings(
    context: &Context,
    columns: &StringColumns,
    (set, rows): (&StringSet, &[u32]),
    out: &mut [f64],
) -> Result<()> {
    let (width, stride) = (columns.len(), padded::<f64>(columns.len()));
    columns.fill(context, set, &widen(rows)?, &mut out[..rows.len() * width])?;
    for row in (0..rows.len()).rev().filter(|_| stride > width) {
        out.copy_within(row * width..(row + 1) * width, row * stride);
        out[row * stride + width..(row + 1) * stride].fill(0.0);
    }
    Ok(())
}

impl Gram<f64> for StringGram {
    fn columns(&self, context: &Context, columns: &[u32]) -> Result<Filler<'_, f64>> {
        let columns = self.prepared.columns(context, &widen(columns)?)?;
        let set = self.prepared.set();
        Ok(Box::new(move |context, rows, out| fill_strings(context, &columns, (set, rows), out)))
    }

    fn magnitude(&self) -> f64 {
        self.magnitude
    }

    fn rounding(&self, _: u32) -> f64 {
        8.0 * self.magnitude * roundoff::<f64>()
    }

    fn nanos_per_value(&self) -> f64 {
        self.nanos_per_value
    }
}
