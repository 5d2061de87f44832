//! Weights for only those columns of a sparse matrix that have entries.
//!
//! An empty column takes no step. But the L2 penalty shrinks its starting weight and averaging mixes
//! that with its starting mean, linearly and alike for all such columns. So where that happens, the fit
//! keeps two empty columns as probes: one starts with the weight 1, and the other with the mean 1.

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut1, Axis, s};

use super::problem::{Estimate, Model, NOT_FINITE, Rule, Start};
use crate::data::UsedColumns;
use crate::memory::{copied_array, zeros_array};
use crate::{Context, Result, dispatch, ensure};

const N_PROBES: usize = 2;

/// The empty columns are written in blocks of so many.
const BLOCK_LEN: usize = 1 << 15;

/// An [`Estimate`] on the columns that are used, and then the probes, if any.
pub struct CompactEstimate<'a> {
    columns: &'a [u32],
    start: Option<(Array2<f64>, Array1<f64>)>,
    coef: Array2<f64>,
    intercept: Array1<f64>,
}

impl<'a> CompactEstimate<'a> {
    pub fn of_last(used: &'a UsedColumns, last: &Estimate, rule: Rule) -> Result<Self> {
        let has_probes = last.start.is_some() && rule.descent.is_some();
        Self::new(used, last, used.columns().len() + if has_probes { N_PROBES } else { 0 }, 0)
    }

    pub fn of_mean(used: &'a UsedColumns, mean: &Estimate, last: &Self) -> Result<Self> {
        Self::new(used, mean, last.coef.ncols(), 1)
    }

    /// The `probe` starts at 1, if there are any.
    fn new(used: &'a UsedColumns, full: &Estimate, n_cols: usize, probe: usize) -> Result<Self> {
        let (columns, n_outputs) = (used.columns(), full.model.coef.nrows());
        let gather = |start: Start| -> Result<_> {
            let mut coef = zeros_array((n_outputs, n_cols))?;
            for (mut kept, all) in coef.rows_mut().into_iter().zip(start.coef.rows()) {
                kept.iter_mut().zip(columns).for_each(|(to, &column)| *to = all[column as usize]);
                kept.get_mut(columns.len() + probe).into_iter().for_each(|weight| *weight = 1.0);
            }
            Ok((coef, copied_array(start.intercept)?))
        };
        Ok(Self {
            columns,
            start: full.start.map(gather).transpose()?,
            coef: zeros_array((n_outputs, n_cols))?,
            intercept: zeros_array(n_outputs)?,
        })
    }

    pub fn view(&mut self) -> Estimate<'_> {
        Estimate {
            start: self.start.as_ref().map(|(w, b)| Start { coef: w.view(), intercept: b.view() }),
            model: Model { coef: self.coef.view_mut(), intercept: self.intercept.view_mut() },
        }
    }

    /// Writes the result for all columns, given where their weights and their means started.
    pub fn expand(
        &self,
        context: &Context,
        starts: [Option<Start>; N_PROBES],
        model: &mut Model,
    ) -> Result<()> {
        model.intercept.assign(&self.intercept);
        let nanos = if starts[0].is_some() { model.coef.len() / 4 } else { 0 };
        let blocks = model.coef.axis_chunks_iter_mut(Axis(1), BLOCK_LEN).enumerate();
        context.for_each(blocks, nanos, |(index, mut block)| {
            let (first, end) = (index * BLOCK_LEN, index * BLOCK_LEN + block.ncols());
            let place = |column| self.columns.partition_point(|&used| (used as usize) < column);
            let places = place(first)..place(end);
            for (output, mut all) in block.rows_mut().into_iter().enumerate() {
                let kept = self.coef.row(output);
                for (probe, start) in starts.into_iter().enumerate() {
                    let Some(start) = start else { continue };
                    let share = kept.get(self.columns.len() + probe).map_or(1.0, |&share| share);
                    let from = start.coef.slice(s![output, first..end]);
                    ensure!(carry_over(from, share, all.view_mut(), probe > 0), "{NOT_FINITE}");
                }
                places.clone().for_each(|at| all[self.columns[at] as usize - first] = kept[at]);
            }
            Ok(())
        })
    }
}

/// Writes or adds a share of the starting weights. Returns whether they are finite.
fn carry_over(start: ArrayView1<f64>, share: f64, mut to: ArrayViewMut1<f64>, adds: bool) -> bool {
    let start = start.as_standard_layout();
    let start = start.as_slice().expect("a standard layout is contiguous");
    let to = to.as_slice_mut().expect("the rows of a new array are contiguous");
    dispatch!(_ => {
        let mut is_finite = true;
        for (to, &from) in to.iter_mut().zip(start) {
            *to = if adds { *to + share * from } else { share * from };
            is_finite &= from.is_finite();
        }
        is_finite
    })
}
