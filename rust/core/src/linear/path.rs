//! Logistic regression at every penalty of a grid, on every fold of a cross-validation.
//!
//! A path is one fold at one `l1_ratio`, from the smallest `C` to the largest. Each fit starts where
//! the last one ended, and the paths run side by side.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{ArrayViewMut2, ArrayViewMut3, ArrayViewMut4, Axis, s};

use super::choose::{Route, choose};
use super::fit::Prepared;
use super::passes::{Copied, Examples, Passes};
use super::problem::{Fit, LossKind, Outcome, Penalty, Problem, Settings, Solver};
use crate::data::Matrix;
use crate::memory::{collect, filled, zeros};
use crate::{Context, Result, ensure, with_rows};

/// Of larger data, a fold's rows are not copied: the others get a weight of 0.
const MOST_COPIED_VALUES: usize = 1 << 21;

/// The training rows of a fold, each with its label and weight. A row may repeat.
#[derive(Clone, Copy)]
pub struct Fold<'a> {
    pub rows: &'a [i64],
    pub labels: &'a [i32],
    pub weights: Option<&'a [f64]>,
    /// Those that have weight in it. With only one, there is nothing to fit.
    pub n_classes: usize,
}

pub struct Grid<'a> {
    pub cs: &'a [f64],
    pub l1_ratios: &'a [f64],
    pub fit_intercept: bool,
    pub tol: f64,
    /// For each fit.
    pub max_iter: usize,
    /// Whether steps go along the gradient alone.
    pub is_plain: bool,
}

/// How the fits of a path ended.
pub struct Path {
    /// For each `C`.
    pub endings: Vec<Ending>,
    /// Whether any fit gave the column a coefficient.
    pub is_used: Vec<bool>,
}

#[derive(Clone, Copy)]
pub struct Ending {
    pub outcome: Outcome,
    pub violation: f64,
    pub n_iter: usize,
}

/// The paths by fold and then by `l1_ratio`. Their fits go into the zeros of `out`, whose axes are
/// the path, `C`, the output, and the column or last the intercept if there is one.
pub fn fit_paths(
    context: &Context,
    x: Matrix,
    folds: &[Fold],
    grid: &Grid,
    mut out: ArrayViewMut4<f64>,
) -> Result<Vec<Path>> {
    // A fold's copy would name the wrong row.
    x.check_finite(context, "X")?;
    let (n_ratios, n_fits) = (grid.l1_ratios.len(), out.len_of(Axis(0)) * grid.cs.len());
    let mut order = collect(0..grid.cs.len())?;
    order.sort_unstable_by(|&a, &b| grid.cs[a].total_cmp(&grid.cs[b]).then(a.cmp(&b)));
    let n_done = AtomicUsize::new(0);
    let count =
        || context.report_progress((n_done.fetch_add(1, Relaxed) + 1) as f64 / n_fits as f64);
    let nanos = n_fits.saturating_mul(20_000 + x.n_stored());
    context.map(out.outer_iter_mut().enumerate(), nanos, |(number, out)| {
        let (fold, l1_ratio) = (folds[number / n_ratios], grid.l1_ratios[number % n_ratios]);
        let ending = Ending { outcome: Outcome::Converged, violation: 0.0, n_iter: 0 };
        let mut path =
            Path { endings: filled(ending, grid.cs.len())?, is_used: zeros(x.n_cols())? };
        if fold.n_classes > 1 {
            let walk = Walk { context, grid, l1_ratio, order: &order, count: &count };
            fold.with_examples(context, x, |examples| {
                walk.run(examples, fold.n_classes, &mut path, out)
            })?;
        }
        Ok(path)
    })
}

impl Fold<'_> {
    fn with_examples(
        self,
        context: &Context,
        x: Matrix,
        work: impl FnOnce(Examples) -> Result<()>,
    ) -> Result<()> {
        let Self { rows, labels, weights, .. } = self;
        ensure!(
            rows.iter().all(|&row| (row as usize) < x.n_rows())
                && labels.len() == rows.len()
                && weights.is_none_or(|weights| weights.len() == rows.len()),
            "a fold must list rows of X, and one label and weight for each"
        );
        let rows = rows.iter().map(|&row| row as usize);
        if x.n_stored() <= MOST_COPIED_VALUES || 2 * rows.len() < x.n_rows() {
            let (mut copy, shift) = (Copied::default(), zeros(x.n_cols())?);
            let x = with_rows!(x, x => copy.rows_of(context, x, rows, &shift))?;
            return work(Examples { x, labels, weights });
        }
        let (mut all_labels, mut all_weights) = (zeros(x.n_rows())?, zeros(x.n_rows())?);
        for (i, row) in rows.enumerate() {
            all_labels[row] = labels[i];
            all_weights[row] += weights.map_or(1.0, |weights| weights[i]);
        }
        work(Examples { x, labels: &all_labels, weights: Some(&all_weights) })
    }
}

/// One path's way through the grid.
struct Walk<'a> {
    context: &'a Context<'a>,
    grid: &'a Grid<'a>,
    l1_ratio: f64,
    /// Of the grid's `cs`, from the smallest.
    order: &'a [usize],
    /// Called after each fit.
    count: &'a (dyn Fn() + Sync),
}

impl Walk<'_> {
    fn run(
        &self,
        examples: Examples,
        n_classes: usize,
        path: &mut Path,
        mut out: ArrayViewMut3<f64>,
    ) -> Result<()> {
        let Grid { cs, fit_intercept, tol, max_iter, is_plain, .. } = *self.grid;
        let (rows, loss) = (Passes::Local(examples), LossKind::Logistic);
        let prepared = Prepared::new(Problem { rows, n_classes, loss, fit_intercept })?;
        let mut last: Option<Fit> = None;
        for &index in self.order {
            let penalty = Penalty { c: cs[index], l1_ratio: self.l1_ratio };
            let start = last.as_ref().map(|fit| (fit.coefficients.view(), fit.intercepts.view()));
            let settings = Settings { tol, max_iter, start };
            let route = match is_plain {
                true => Route::only(Solver::GradientDescent),
                false => choose(&prepared.problem(), penalty, &settings),
            };
            let fit = prepared.fit(self.context, penalty, &settings, route)?;
            let Fit { outcome, violation, n_iter, .. } = fit;
            path.endings[index] = Ending { outcome, violation, n_iter };
            write(&fit, &mut path.is_used, out.slice_mut(s![index, .., ..]));
            last = Some(fit);
            (self.count)();
        }
        Ok(())
    }
}

/// Leaves the zeros of `out` untouched, so that they take no memory.
fn write(fit: &Fit, is_used: &mut [bool], mut out: ArrayViewMut2<f64>) {
    let outputs = fit.coefficients.rows().into_iter().zip(&fit.intercepts);
    for ((coefficients, &intercept), mut out) in outputs.zip(out.rows_mut()) {
        for (j, &value) in coefficients.iter().enumerate().filter(|(_, value)| **value != 0.0) {
            (out[j], is_used[j]) = (value, true);
        }
        if let Some(last) = out.get_mut(is_used.len()) {
            *last = intercept;
        }
    }
}
