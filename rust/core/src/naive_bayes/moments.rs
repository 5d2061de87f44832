//! The statistics of normal columns: the weighted moments in each class, and the levels.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use ndarray::{Array1, Array2};

use super::fit::{Labels, shares};
use super::levels::{LevelFinder, Levels, MOST_LEVELS, surely_continuous};
use super::reading::Reading;
use crate::data::table::Block;
use crate::data::{Moments, Table};
use crate::memory::{Buffer, filled, zeros_array};
use crate::{Context, Error, Result, dispatch, ensure};

const OVERFLOW: &str = "the variance of a column of X overflows: rescale it";

pub struct NumberSummary<'a> {
    /// Classes × columns.
    pub moments: Array2<Moments>,
    pub levels: Levels<'a>,
}

impl NumberSummary<'_> {
    pub fn new(context: &Context, table: &Table, reading: Reading, labels: Labels) -> Result<Self> {
        let (n_rows, n_cols) = table.shape();
        labels.require_rows(n_rows)?;
        let is_short = n_rows <= MOST_LEVELS;
        let skipped = match is_short {
            true => filled(true, n_cols)?,
            false => surely_continuous(context, table, labels.weights)?,
        };
        let gather = |rows| {
            let mut sums = ShiftedSums::new(labels.n_classes, n_cols, reading)?;
            let mut finder = LevelFinder::new(&skipped)?;
            table.for_each_block(context, rows, &mut |first, block| {
                match sums.skips_missing {
                    true => dispatch!(simd => sums.add_rows::<_, true>(simd, block, labels, first)),
                    false => {
                        dispatch!(simd => sums.add_rows::<_, false>(simd, block, labels, first))
                    }
                }
                finder.add(block, labels.weights.map(|weights| &weights[first..]))
            })?;
            (0..labels.n_classes).for_each(|class| sums.settle(class));
            ensure!(sums.finite, "{OVERFLOW}");
            Ok(Self { moments: sums.settled, levels: finder.finish()? })
        };
        let merge = |total: &mut Option<Result<Self>>, share: Self| {
            *total = Some(match total.take() {
                Some(total) => total.and_then(|total| total.merge(&share)),
                None => Ok(share),
            });
        };
        let cells = n_rows * n_cols;
        let shares = shares(n_rows, cells, 16 * labels.n_classes.saturating_mul(n_cols));
        let mut summary = match context.fold(shares, cells, gather, None, merge) {
            // A cell that is not finite is the likelier cause of an overflow.
            Err(error @ Error::Invalid(_)) => reading.check_table(context, table).and(Err(error)),
            total => total?.expect("there is a row"),
        }?;
        if is_short {
            summary.levels = Levels::of_short_table(table, labels.weights)?;
        }
        Ok(summary)
    }

    /// Each column's step `δ`, as far as `δ² / 12` is above the variance of some class.
    pub fn steps(&self) -> Result<Vec<f64>> {
        let mut negligible = filled(f64::INFINITY, self.moments.ncols())?;
        for class in self.moments.rows() {
            for (least, own) in negligible.iter_mut().zip(class).filter(|(_, own)| own.weight > 0.0)
            {
                *least = least.min(12f64.sqrt() * own.sd);
            }
        }
        self.levels.steps(&negligible)
    }

    /// Of both sets of rows.
    pub fn merge(mut self, other: &Self) -> Result<Self> {
        ensure!(self.moments.dim() == other.moments.dim(), "the fitted moments do not match X");
        self.moments.zip_mut_with(&other.moments, |total, &share| *total = total.merge(share));
        Ok(Self { levels: self.levels.merge(&other.levels)?, ..self })
    }

    /// The moments of each column over all classes.
    pub fn pooled(&self) -> Result<Array1<Moments>> {
        let mut pooled: Array1<Moments> = zeros_array(self.moments.ncols())?;
        for class in self.moments.rows() {
            pooled.zip_mut_with(&class, |total, &share| *total = total.merge(share));
        }
        let is_finite = |all: &Moments| all.mean.is_finite() && all.sd.powi(2).is_finite();
        ensure!(pooled.iter().all(is_finite), "{OVERFLOW}");
        Ok(pooled)
    }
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
    settled: Array2<Moments>,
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
            settled: zeros_array((n_classes, n_cols))?,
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
        for (j, total) in self.settled.row_mut(class).iter_mut().enumerate() {
            let PowerSums { shift, sums } = &columns[j / 4];
            let [seen, first, second] = [0, 1, 2].map(|power| sums[power][j % 4]);
            let weight = if self.skips_missing { seen } else { self.classes[class].total };
            self.finite &= second.is_finite();
            let offset = first / weight;
            let variance = (second / weight - offset * offset).max(0.0);
            *total =
                total.merge(Moments { weight, mean: shift[j % 4] + offset, sd: variance.sqrt() });
        }
    }
}
