//! Logistic regression at every penalty of a grid, on every fold of a cross-validation.
//!
//! A path is one fold at one `l1_ratio`, from the smallest `C` to the largest. The homotopy follows
//! it as far as it can, and from there each fit goes on from the primal solver's trail. The paths run
//! side by side.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::{ArrayViewMut1, ArrayViewMut3, ArrayViewMut4, Axis, s};

use super::choose::{Route, choose};
use super::fit::Prepared;
use super::passes::{Copied, Examples, Labels, Passes};
use super::problem::{Fit, LossKind, Outcome, Penalty, Problem, Settings, Solver};
use super::solvers::homotopy::Found;
use super::solvers::{RowBasis, Trail};
use crate::data::Matrix;
use crate::memory::{collect, copied_array, filled, zeros, zeros_array};
use crate::{Context, Result, ensure, with_rows};

/// Of larger data, a fold's rows are not copied: the others get a weight of 0.
const MOST_COPIED_VALUES: usize = 1 << 21;

/// The most rows of a basis: for each fit that shares its cost, and in all.
const BASIS_ROWS_PER_FIT: usize = 75;
const MOST_BASIS_ROWS: usize = 2100;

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
    pub gradient_descent: bool,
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
    folds.iter().try_for_each(|fold| fold.check(x, out.len_of(Axis(2))))?;
    let Some(basis) = shared_basis(context, x, folds, grid)? else {
        return walk_all(context, x, folds, grid, out);
    };
    let ((n_paths, n_cs, n_outputs, _), rank) = (out.dim(), basis.rows().n_cols());
    let mut fits = zeros_array((n_paths, n_cs, n_outputs, rank + 1))?;
    let mut paths = walk_all(context, basis.rows(), folds, grid, fits.view_mut())?;
    let each = paths.iter_mut().zip(fits.outer_iter()).zip(out.outer_iter_mut());
    context.for_each(each, n_paths * x.n_stored(), |((path, fits), mut out)| {
        let fits =
            fits.into_shape_with_order((n_cs * n_outputs, rank + 1)).expect("it is in C order");
        let mut intercepts = copied_array(fits.column(rank))?;
        let coefficients = copied_array(fits.slice(s![.., ..rank]))?;
        let coefficients = basis.restore_model(context, coefficients, &mut intercepts)?;
        path.is_used = zeros(x.n_cols())?;
        for ((row, intercept), out) in
            coefficients.rows().into_iter().zip(intercepts).zip(out.rows_mut())
        {
            path.write(row.iter().copied().enumerate(), intercept, out);
        }
        Ok(())
    })?;
    Ok(paths)
}

/// Under a ridge penalty, one basis of all the rows makes every pass over wide data shorter.
fn shared_basis(
    context: &Context,
    x: Matrix,
    folds: &[Fold],
    grid: &Grid,
) -> Result<Option<RowBasis>> {
    let is_ridge = grid.l1_ratios.iter().all(|&ratio| ratio == 0.0)
        && grid.cs.iter().all(|c| c.is_finite())
        && !grid.gradient_descent;
    let most_rows = MOST_BASIS_ROWS.min(BASIS_ROWS_PER_FIT * folds.len() * grid.cs.len());
    if !is_ridge || x.is_sparse() || x.n_rows() > most_rows.min(x.n_cols() / 2) {
        return Ok(None);
    }
    let (labels, mut weights) = (zeros(x.n_rows())?, zeros(x.n_rows())?);
    folds.iter().for_each(|fold| fold.add_weights_to(&mut weights));
    RowBasis::new(
        context,
        Examples { x, labels: Labels::Classes(&labels), weights: Some(&weights) },
        grid.fit_intercept,
    )
}

fn walk_all(
    context: &Context,
    x: Matrix,
    folds: &[Fold],
    grid: &Grid,
    mut out: ArrayViewMut4<f64>,
) -> Result<Vec<Path>> {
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

fn count_outputs(n_classes: usize) -> usize {
    if n_classes == 2 { 1 } else { n_classes }
}

impl Fold<'_> {
    fn check(self, x: Matrix, room_for_outputs: usize) -> Result<()> {
        let Self { rows, labels, weights, .. } = self;
        ensure!(
            rows.iter().all(|&row| (row as usize) < x.n_rows())
                && labels.len() == rows.len()
                && weights.is_none_or(|weights| weights.len() == rows.len()),
            "a fold must list rows of X, and one label and weight for each"
        );
        ensure!(
            count_outputs(self.n_classes) <= room_for_outputs,
            "a fold has {} classes, too many for {room_for_outputs} outputs",
            self.n_classes
        );
        Ok(())
    }

    /// `totals` has an entry for every row of the data.
    fn add_weights_to(self, totals: &mut [f64]) {
        for (i, &row) in self.rows.iter().enumerate() {
            totals[row as usize] += self.weights.map_or(1.0, |weights| weights[i]);
        }
    }

    fn with_examples(
        self,
        context: &Context,
        x: Matrix,
        work: impl FnOnce(Examples) -> Result<()>,
    ) -> Result<()> {
        let (Self { labels, weights, .. }, rows) =
            (self, self.rows.iter().map(|&row| row as usize));
        if x.n_stored() <= MOST_COPIED_VALUES || 2 * rows.len() < x.n_rows() {
            let (mut copy, shift) = (Copied::default(), zeros(x.n_cols())?);
            let x = with_rows!(x, x => copy.rows_of(context, x, rows, &shift))?;
            return work(Examples { x, labels: Labels::Classes(labels), weights });
        }
        let (mut all_labels, mut all_weights) = (zeros(x.n_rows())?, zeros(x.n_rows())?);
        rows.zip(labels).for_each(|(row, &label)| all_labels[row] = label);
        self.add_weights_to(&mut all_weights);
        work(Examples { x, labels: Labels::Classes(&all_labels), weights: Some(&all_weights) })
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
        let Grid { cs, fit_intercept, tol, max_iter, gradient_descent, .. } = *self.grid;
        let (rows, loss) = (Passes::Local(examples), LossKind::Logistic);
        let prepared = Prepared::new(Problem { rows, n_classes, loss, fit_intercept })?;
        let penalty = |&index: &usize| Penalty { c: cs[index], l1_ratio: self.l1_ratio };
        let mut n_done = 0;
        if n_classes == 2
            && self.l1_ratio > 0.0
            && !gradient_descent
            && cs[self.order[0]].is_finite()
        {
            let penalties = collect(self.order.iter().map(penalty).filter(|p| p.c.is_finite()))?;
            let settings = Settings { tol, max_iter, start: None };
            prepared.follow(self.context, &penalties, &settings, |found| {
                let Found { coefficients, intercept, violation, n_iter } = found;
                let index = self.order[n_done];
                path.endings[index] = Ending { outcome: Outcome::Converged, violation, n_iter };
                path.write(coefficients.into_iter(), intercept, out.slice_mut(s![index, 0, ..]));
                n_done += 1;
                (self.count)();
            })?;
        }
        let (n_outputs, mut trail) = (count_outputs(n_classes), None);
        let (n_cols, mut intercepts) = (examples.x.n_cols(), zeros_array(n_outputs)?);
        for (number, index) in self.order.iter().enumerate().skip(n_done) {
            let last =
                self.order[..number].last().map(|&last| out.slice(s![last, ..n_outputs, ..]));
            if let Some(last) = last.filter(|_| fit_intercept) {
                intercepts.assign(&last.column(n_cols));
            }
            let start = last.map(|last| (last.slice_move(s![.., ..n_cols]), intercepts.view()));
            let Fit { coefficients, intercepts, outcome, violation, n_iter, .. } =
                self.fit(&prepared, penalty(index), Settings { tol, max_iter, start }, &mut trail)?;
            path.endings[*index] = Ending { outcome, violation, n_iter };
            for (k, row) in coefficients.rows().into_iter().enumerate() {
                let entries = row.iter().copied().enumerate();
                path.write(entries, intercepts[k], out.slice_mut(s![*index, k, ..]));
            }
            (self.count)();
        }
        Ok(())
    }

    fn fit(
        &self,
        prepared: &Prepared,
        penalty: Penalty,
        settings: Settings,
        trail: &mut Option<Trail>,
    ) -> Result<Fit> {
        let route = match self.grid.gradient_descent {
            true => Route::only(Solver::GradientDescent),
            false => choose(&prepared.problem(), penalty, &settings),
        };
        let fit = prepared.try_fit(self.context, penalty, &settings, route, Some(trail))?;
        if fit.outcome != Outcome::Stalled || settings.start.is_none() {
            return Ok(fit);
        }
        // A start can be so near the minimum that steps drown in rounding before they prove it.
        let max_iter = settings.max_iter.saturating_sub(fit.n_iter);
        let cold =
            self.fit(prepared, penalty, Settings { start: None, max_iter, ..settings }, trail)?;
        let n_iter = fit.n_iter + cold.n_iter;
        Ok(Fit { n_iter, ..if cold.violation < fit.violation { cold } else { fit } })
    }
}

impl Path {
    /// One output of a fit. The zeros of `out` stay untouched, so that they take no memory.
    fn write(
        &mut self,
        coefficients: impl Iterator<Item = (usize, f64)>,
        intercept: f64,
        mut out: ArrayViewMut1<f64>,
    ) {
        for (column, value) in coefficients.filter(|&(_, value)| value != 0.0) {
            (out[column], self.is_used[column]) = (value, true);
        }
        if let Some(last) = out.get_mut(self.is_used.len()) {
            *last = intercept;
        }
    }
}
