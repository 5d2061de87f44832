//! Normal columns: the weighted mean and variance in each class, and the log density.

use std::f64::consts::{LN_2, TAU};

use fearless_simd::prelude::*;
use fearless_simd::{f64x4, f64x8};

use super::fit::shares;
use super::smoothing::{ln_in_place, sum};
use super::tile::add_columns;
use super::{Labels, Reading};
use crate::data::Table;
use crate::data::table::Block;
use crate::memory::{Buffer, filled, reserve};
use crate::prediction::answer::Lanes;
use crate::{Context, Result, dispatch, ensure, invalid};

/// The weight, mean and variance of some values.
pub type Moments = [f64; 3];

/// The moments of both sets of values together. Equal means stay exact, and so does a variance of 0.
fn merge(total: &mut Moments, [weight, mean, variance]: Moments) {
    let [old_weight, old_mean, old_variance] = *total;
    if old_weight == 0.0 && weight > 0.0 {
        *total = [weight, mean, variance];
    } else if weight > 0.0 {
        let sum = old_weight + weight;
        let (old_share, share, gap) = (old_weight / sum, weight / sum, mean - old_mean);
        let spread =
            old_share * old_variance + share * variance + (old_share * gap) * (share * gap);
        // A step from the heavier side keeps the digits that a far, light value would cancel.
        let centre = if share < 0.5 { old_mean + share * gap } else { mean - old_share * gap };
        *total = [sum, centre, spread];
    }
}

const OVERFLOW: &str = "the variance of a column of X overflows: rescale it";

/// Merges `other` into `moments` (both classes × columns), and those into `pooled` (columns).
pub fn merge_moments(
    moments: &mut [Moments],
    other: &[Moments],
    pooled: &mut [Moments],
) -> Result<()> {
    ensure!(
        moments.len() == other.len() && !pooled.is_empty(),
        "the fitted moments do not match X"
    );
    moments.iter_mut().zip(other).for_each(|(total, &share)| merge(total, share));
    pooled.fill([0.0; 3]);
    for class in moments.chunks(pooled.len()) {
        pooled.iter_mut().zip(class).for_each(|(total, &share)| merge(total, share));
    }
    ensure!(pooled.as_flattened().iter().all(|value| value.is_finite()), "{OVERFLOW}");
    Ok(())
}

/// Writes the table's `moments` (classes × columns).
pub fn class_moments(
    context: &Context,
    table: &Table,
    reading: Reading,
    labels: Labels,
    moments: &mut [Moments],
) -> Result<()> {
    let (n_rows, n_cols) = table.shape();
    labels.require_rows(n_rows)?;
    let len = labels.n_classes * n_cols;
    ensure!(moments.len() == len, "the moments do not match X");
    moments.fill([0.0; 3]);
    let gather = |rows| {
        let mut sums = ShiftedSums::new(labels.n_classes, n_cols, reading)?;
        table.for_each_block(context, rows, &mut |first, block| {
            match sums.skips_missing {
                true => dispatch!(simd => sums.add_rows::<_, true>(simd, block, labels, first)),
                false => dispatch!(simd => sums.add_rows::<_, false>(simd, block, labels, first)),
            }
            Ok(())
        })?;
        (0..labels.n_classes).for_each(|class| sums.settle(class));
        Ok(sums)
    };
    let merge_share = |(moments, finite): &mut (&mut [Moments], bool), sums: ShiftedSums| {
        moments.iter_mut().zip(sums.settled).for_each(|(total, share)| merge(total, share));
        *finite &= sums.finite;
    };
    let cells = n_rows * n_cols;
    let (moments, finite) = context.fold(
        shares(n_rows, cells, 16 * len),
        cells,
        gather,
        (moments, true),
        merge_share,
    )?;
    if !finite || !moments.as_flattened().iter().all(|value| value.is_finite()) {
        reading.check_table(context, table)?;
        return Err(invalid!("{OVERFLOW}"));
    }
    Ok(())
}

/// Four columns of one class: `Σ w (x − shift)ᵖ` for p = 0, 1 and 2.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct PowerSums {
    shift: [f64; 4],
    sums: [[f64; 4]; 3],
}

/// One pass gives the variance to nearly full precision if the shift is a value of the class
/// itself, from a row whose weight is not negligible. A much heavier row becomes the new shift.
struct ShiftedSums {
    columns: Buffer<PowerSums>,
    classes: Vec<ClassWeights>,
    settled: Vec<Moments>,
    n_cols: usize,
    skips_missing: bool,
    finite: bool,
}

#[derive(Clone, Copy, Default)]
struct ClassWeights {
    /// Stands for every column's sum of weights when no cell can be missing.
    total: f64,
    shifts_above: f64,
}

impl ShiftedSums {
    fn new(n_classes: usize, n_cols: usize, reading: Reading) -> Result<Self> {
        Ok(Self {
            columns: Buffer::zeros_2d(n_classes, n_cols.div_ceil(4))?,
            classes: filled(ClassWeights::default(), n_classes)?,
            settled: filled([0.0; 3], n_classes * n_cols)?,
            n_cols,
            skips_missing: reading == Reading::NumberOrMissing,
            finite: true,
        })
    }

    #[inline(always)]
    fn add_rows<S: Simd, const SKIPS_MISSING: bool>(
        &mut self,
        simd: S,
        block: Block,
        labels: Labels,
        first: usize,
    ) {
        let zero = f64x4::splat(simd, 0.0);
        let mut lookahead = block.lookahead(block.n_rows * block.n_cols.div_ceil(4));
        for (row, (class, weight)) in labels.of(first..first + block.n_rows).enumerate() {
            let cells = block.row::<4>(row);
            if weight > self.classes[class].shifts_above {
                self.shift_to(cells, class, weight);
            }
            self.classes[class].total += weight;
            let columns = &mut self.columns[class * cells.len()..][..cells.len()];
            for (PowerSums { shift, sums: [weights, firsts, seconds] }, x) in
                columns.iter_mut().zip(cells)
            {
                lookahead.step();
                let x = f64x4::load_array_ref(simd, x);
                let mut gap = x - f64x4::load_array_ref(simd, shift);
                if SKIPS_MISSING {
                    // A column's shift follows the rows until one of them counts.
                    let (seen, missing) = (f64x4::load_array_ref(simd, weights), x.is_nan());
                    let centre = seen.simd_eq(zero).select(x, f64x4::load_array_ref(simd, shift));
                    centre.store_array(shift);
                    (seen + missing.select(zero, f64x4::splat(simd, weight))).store_array(weights);
                    gap = missing.select(zero, x - centre);
                }
                let weighted = gap * weight;
                (f64x4::load_array_ref(simd, firsts) + weighted).store_array(firsts);
                weighted
                    .mul_add_precise(gap, f64x4::load_array_ref(simd, seconds))
                    .store_array(seconds);
            }
        }
    }

    #[cold]
    fn shift_to(&mut self, cells: &[[f64; 4]], class: usize, weight: f64) {
        self.settle(class);
        self.classes[class] = ClassWeights { total: 0.0, shifts_above: 64.0 * weight };
        for (column, &shift) in self.columns[class * cells.len()..].iter_mut().zip(cells) {
            *column = PowerSums { shift, sums: [[0.0; 4]; 3] };
        }
    }

    /// Merges the class's sums into its moments.
    fn settle(&mut self, class: usize) {
        let columns = &self.columns[class * self.n_cols.div_ceil(4)..];
        for (j, total) in self.settled[class * self.n_cols..][..self.n_cols].iter_mut().enumerate()
        {
            let PowerSums { shift, sums } = &columns[j / 4];
            let [seen, first, second] = [0, 1, 2].map(|power| sums[power][j % 4]);
            let weight = if self.skips_missing { seen } else { self.classes[class].total };
            self.finite &= second.is_finite();
            let offset = first / weight;
            let variance = (second / weight - offset * offset).max(0.0);
            merge(total, [weight, shift[j % 4] + offset, variance]);
        }
    }
}

/// `ln N(x; μ, σ²) = −(x − μ)² / 2σ² − ln(2π σ²) / 2`, summed over the columns. A column whose
/// variance is 0 in every class tells them nothing, and is left out.
pub(super) enum Densities {
    /// For each class and column, `μ` and `−1 / 2σ²`.
    Complete(Buffer<[f64; 2]>),
    /// Those and `−ln(2π σ²) / 2`, which counts only where the cell is not missing.
    WithMissing(Vec<[f64; 3]>),
}

/// `2π σ²`, or 1 for a column that is left out.
#[inline(always)]
fn spread(variance: f64) -> f64 {
    if variance > 0.0 { TAU * variance } else { 1.0 }
}

/// `Σ ln(2π σ²)` with few logarithms: it multiplies the mantissas and adds the exponents.
#[inline(always)]
fn sum_of_logs(variances: &[f64]) -> f64 {
    let mut total = 0.0;
    for variances in variances.chunks(8 * 512) {
        let (vectors, tail) = variances.as_chunks::<8>();
        let mut last = [0.0; 8];
        last[..tail.len()].copy_from_slice(tail);
        let (mut products, mut exponents) = ([1.0; 8], [0i64; 8]);
        for vector in vectors.iter().chain([&last]) {
            for lane in 0..8 {
                let bits = spread(vector[lane]).to_bits();
                products[lane] *= f64::from_bits(bits << 12 >> 12 | 1f64.to_bits());
                exponents[lane] += (bits >> 52) as i64 - 1023;
            }
        }
        let mut logs = products;
        ln_in_place(&mut logs);
        total += sum(&logs) + LN_2 * exponents.iter().sum::<i64>() as f64;
    }
    total
}

impl Densities {
    /// Where no cell can be missing, the constant part of each class's sum goes into `offsets`.
    pub fn new(
        means: &[f64],
        variances: &[f64],
        reading: Reading,
        offsets: &mut [f64],
    ) -> Result<Self> {
        let n_cols = means.len() / offsets.len();
        let usable = |(mean, variance): (&f64, &f64), first: &f64| {
            let is_positive = (f64::MIN_POSITIVE <= *variance) & (*variance < f64::INFINITY);
            mean.is_finite() & if *first == 0.0 { *variance == 0.0 } else { is_positive }
        };
        let mut parameters = Buffer::<[f64; 2]>::zeros(means.len())?;
        for (class, parameters) in parameters.chunks_mut(n_cols).enumerate() {
            let own = || means[class * n_cols..][..n_cols].iter().zip(&variances[class * n_cols..]);
            ensure!(
                dispatch!(_ => own().zip(variances).fold(true, |all, (own, first)| all & usable(own, first))),
                "theta_ must be finite, and var_ positive in each column where it is not 0 for \
                 every class; class {class} breaks this"
            );
            dispatch!(_ => for (pair, (&mean, &variance)) in parameters.iter_mut().zip(own()) {
                let scale = -0.5 / variance;
                *pair = [mean, if variance > 0.0 { scale } else { 0.0 }];
            });
        }
        if reading != Reading::NumberOrMissing {
            for (offset, variances) in offsets.iter_mut().zip(variances.chunks(n_cols)) {
                *offset -= 0.5 * dispatch!(_ => sum_of_logs(variances));
            }
            return Ok(Self::Complete(parameters));
        }
        let (mut logs, mut triples) = (Buffer::from_slice(variances)?, Vec::new());
        logs.iter_mut().for_each(|value| *value = spread(*value));
        ln_in_place(&mut logs);
        reserve(&mut triples, means.len())?;
        triples.extend(parameters.iter().zip(&*logs).map(|(&[a, b], log)| [a, b, -0.5 * log]));
        Ok(Self::WithMissing(triples))
    }

    pub fn add_to(&self, scores: &mut [Lanes], block: Block, tile: &mut [Lanes]) {
        match self {
            Self::Complete(parameters) => dispatch!(simd => add_columns(
                (simd, block, Reading::Number, tile),
                parameters,
                scores,
                #[inline(always)]
                |sum, x, [mean, scale]: [f64; 2]| {
                    let gap = x - mean;
                    (gap * scale).mul_add_precise(gap, sum)
                },
            )),
            Self::WithMissing(parameters) => dispatch!(simd => add_columns(
                (simd, block, Reading::Number, tile),
                parameters,
                scores,
                #[inline(always)]
                |sum: f64x8<_>, x, [mean, scale, constant]: [f64; 3]| {
                    let gap = x - mean;
                    x.is_nan().select(sum, (gap * scale).mul_add_precise(gap, sum + constant))
                },
            )),
        }
    }
}
