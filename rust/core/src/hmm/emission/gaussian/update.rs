//! The update of Gaussians and their mixtures.
//!
//! With weight `n`, and sums `s` of `d = x − μ` and `S` of `d dᵀ`, the mean moves by
//! `δ = (s + λ (μ₀ − μ)) / (n + λ)`. With `e = μ + δ − μ₀`, the covariance is
//!
//! ```text
//! (Ψ + λ e eᵀ + S − δ sᵀ − s δᵀ + n δ δᵀ) / (ν + n)
//! ```
//!
//! where tied entries add up their numerators and their denominators. Raising its eigenvalues to the
//! floor gives the best covariance above that floor, so the objective still cannot fall.

use ndarray::{
    Array1, Array2, Array3, Array4, ArrayView1, ArrayView2, ArrayViewMut2, Ix1, indices, s,
};

use super::full::triangle;
use super::parameters::Gaussian;
use crate::hmm::emission::interface::Spike;
use crate::hmm::emission::probabilities;
use crate::hmm::emission::rules::{LEAST_WEIGHT, Rules, Tie};
use crate::linalg::{Cholesky, Eigen, add_product};
use crate::memory::{collect, copied_array, push, zeros_array};
use crate::{Context, Result};

/// A variance below this share of the squares that it was computed from is rounding error.
const ROUNDING_ERROR: f64 = 1e-14;

/// Finds each component's statistics among the totals.
#[derive(Clone, Copy)]
struct Statistics<'a> {
    totals: ArrayView2<'a, f64>,
    components: usize,
    columns: usize,
    is_full: bool,
}

/// A state, and one of its components.
type Component = (usize, usize);

impl Statistics<'_> {
    fn per_component(self) -> usize {
        self.totals.ncols() / self.components
    }

    fn at(self, (state, m): Component, if_full: usize, if_diagonal: usize) -> f64 {
        let first = m * self.per_component() + usize::from(self.components > 1);
        self.totals[[state, first + if self.is_full { if_full } else { if_diagonal }]]
    }

    fn weight(self, own: Component, d: usize) -> f64 {
        self.at(own, 0, 3 * d)
    }

    fn sum(self, own: Component, d: usize) -> f64 {
        self.at(own, 1 + d, 3 * d + 1)
    }

    fn product(self, own: Component, row: usize, column: usize) -> f64 {
        self.at(own, 1 + self.columns + triangle(row) + column, 3 * row + 2)
    }

    /// The two columns of the data behind an entry of a covariance, the later one first.
    fn columns_of(self, row: usize, column: usize) -> (usize, usize) {
        if self.is_full { (row.max(column), row.min(column)) } else { (column, column) }
    }
}

pub fn maximise(
    context: &Context,
    model: &mut Gaussian,
    totals: ArrayView2<f64>,
    rules: &Rules,
) -> Result<Vec<Spike>> {
    let (_, components, columns) = model.means.dim();
    let statistics =
        Statistics { totals, components, columns, is_full: model.covariances.is_full() };
    if rules.learns('w') && components > 1 {
        let counts = totals.slice(s![.., ..;statistics.per_component()]);
        probabilities::estimate(model.weights.view_mut(), counts, rules.probabilities, 0.0)?;
    }
    let shifts = update_means(model, statistics, rules)?;
    if !rules.learns('c') {
        return Ok(Vec::new());
    }
    let pooled = pool_scatter(model, statistics, &shifts, rules)?;
    update_covariances(context, model, statistics, &pooled, rules)
}

/// Returns `δ`.
fn update_means(
    model: &mut Gaussian,
    statistics: Statistics,
    rules: &Rules,
) -> Result<Array3<f64>> {
    let shape = model.means.raw_dim();
    let (priors, pulls) = (rules.mean.shaped(shape)?, rules.mean_weight.shaped(shape)?);
    let mut shifts = zeros_array(shape)?;
    for (at @ (state, m, d), mean) in model.means.indexed_iter_mut().filter(|_| rules.learns('m')) {
        let weight = statistics.weight((state, m), d) + pulls[at];
        if weight > LEAST_WEIGHT {
            let moved =
                *mean + (statistics.sum((state, m), d) + pulls[at] * (priors[at] - *mean)) / weight;
            (shifts[at], *mean) = (moved - *mean, moved);
        }
    }
    Ok(shifts)
}

/// For each entry of the covariances: its numerator, its denominator, and the size of what cancelled.
struct Pooled {
    sums: Array4<[f64; 3]>,
    tie: Tie,
}

impl Pooled {
    /// The entry that stands for all those tied to this one.
    fn representative(&self, (state, m): Component, row: usize, column: usize) -> [usize; 4] {
        match self.tie {
            Tie::Nothing => [state, m, row, column],
            Tie::Columns => [state, m, 0, 0],
            Tie::Components => [state, 0, row, column],
            Tie::States => [0, 0, row, column],
        }
    }
}

fn pool_scatter(
    model: &Gaussian,
    statistics: Statistics,
    shifts: &Array3<f64>,
    rules: &Rules,
) -> Result<Pooled> {
    let (shape, means) = (model.covariances.matrices().raw_dim(), &model.means);
    let (priors, pulls) =
        (rules.mean.shaped(means.raw_dim())?, rules.mean_weight.shaped(means.raw_dim())?);
    let (scatters, extra_rows) =
        (rules.scatter.shaped(shape)?, rules.scatter_weight.shaped(shape)?);
    let mut pooled = Pooled { sums: zeros_array(shape)?, tie: rules.tie };
    for at @ (state, m, row, column) in indices(shape) {
        let (own, (i, j)) = ((state, m), statistics.columns_of(row, column));
        let shift = |d| shifts[[state, m, d]];
        let pull = |d| pulls[[state, m, d]].sqrt() * (means[[state, m, d]] - priors[[state, m, d]]);
        let scatter = statistics.product(own, i, j)
            - shift(i) * statistics.sum(own, j)
            - shift(j) * statistics.sum(own, i)
            + statistics.weight(own, i) * shift(i) * shift(j);
        let representative = pooled.representative(own, row, column);
        let total = &mut pooled.sums[representative];
        total[0] += scatter + (scatters[at] + pull(i) * pull(j));
        total[1] += statistics.weight(own, i) + extra_rows[at];
        total[2] += statistics.product(own, i, j);
    }
    Ok(pooled)
}

/// A component that is a spike, unless all the rows together are as narrow.
struct Narrow {
    spike: Spike,
    /// The directions in which it is at the floor.
    directions: usize,
    /// The columns in which it is narrower than the data's resolution.
    columns: usize,
}

fn update_covariances(
    context: &Context,
    model: &mut Gaussian,
    statistics: Statistics,
    pooled: &Pooled,
    rules: &Rules,
) -> Result<Vec<Spike>> {
    let n = statistics.columns;
    let (least, resolution) = (rules.floor.shaped(Ix1(n))?, rules.resolution.shaped(Ix1(n))?);
    let (mut floors, mut highest_floors): (Array1<f64>, Array1<f64>) =
        (zeros_array(n)?, zeros_array(n)?);
    let mut narrow = Vec::new();
    for own @ (state, m) in indices(model.weights.dim()) {
        let mut covariance = model.covariances.matrices_mut().slice_move(s![state, m, .., ..]);
        let mut rows = f64::INFINITY;
        floors.fill(0.0);
        for ((row, column), value) in covariance.indexed_iter_mut() {
            let [scatter, weight, squares] = pooled.sums[pooled.representative(own, row, column)];
            if weight > LEAST_WEIGHT {
                (*value, rows) = (scatter / weight, rows.min(weight));
                if row == column || !statistics.is_full {
                    // The margin keeps a matrix clear of singular even where the floor is far below its variances.
                    let margin =
                        if statistics.is_full { 1e2 * ROUNDING_ERROR * *value } else { 0.0 };
                    floors[column] =
                        least[column].max(ROUNDING_ERROR * squares / weight).max(margin);
                }
            }
        }
        if rows.is_finite() {
            highest_floors.zip_mut_with(&floors, |highest, floor| *highest = highest.max(*floor));
            let directions =
                raise_to_floor(context, covariance.view_mut(), floors.view(), rules.spike_below)?;
            let columns = unresolved_columns(covariance.view(), resolution.view(), 1.0);
            if directions + columns > 0 {
                let rows = if rules.tie == Tie::Columns { rows / n as f64 } else { rows };
                let has_spare_rows = rows >= if statistics.is_full { n as f64 + 1.5 } else { 2.5 };
                let spike = Spike { state, share: model.weights[own], has_spare_rows };
                push(&mut narrow, Narrow { spike, directions, columns })?;
            }
        }
    }
    if narrow.is_empty() {
        return Ok(Vec::new());
    }
    // Constant and collinear columns put every component at the floor, which favours none of them.
    highest_floors *= 2.0;
    let mut overall = overall_covariance(model, statistics)?;
    let flat_in_all = raise_to_floor(context, overall.view_mut(), highest_floors.view(), 1.0)?;
    let unresolved_in_all = unresolved_columns(overall.view(), resolution.view(), 2.0);
    narrow.retain(|own| own.directions > flat_in_all || own.columns > unresolved_in_all);
    collect(narrow.into_iter().map(|own| own.spike))
}

/// The number of columns whose variance is under `multiple` times their `resolution`.
fn unresolved_columns(
    covariance: ArrayView2<f64>,
    resolution: ArrayView1<f64>,
    multiple: f64,
) -> usize {
    let variances = if covariance.nrows() == 1 { covariance.row(0) } else { covariance.diag() };
    variances.iter().zip(resolution).filter(|(own, least)| **own < multiple * **least).count()
}

/// The covariance of all the rows, as the model has it.
fn overall_covariance(model: &Gaussian, statistics: Statistics) -> Result<Array2<f64>> {
    let (matrices, all) = (model.covariances.matrices(), indices(model.weights.dim()));
    let (mut mean, mut rows): (Array1<f64>, Array1<f64>) =
        (zeros_array(statistics.columns)?, zeros_array(statistics.columns)?);
    for ((state, m, d), own) in model.means.indexed_iter() {
        let weight = statistics.weight((state, m), d);
        rows[d] += weight;
        mean[d] += (own - mean[d]) * (weight / rows[d].max(LEAST_WEIGHT));
    }
    let (_, _, height, width) = matrices.dim();
    let mut overall = zeros_array((height, width))?;
    for own @ (state, m) in all {
        for ((row, column), total) in overall.indexed_iter_mut() {
            let (i, j) = statistics.columns_of(row, column);
            let offset = |d| model.means[[state, m, d]] - mean[d];
            let share = statistics.weight(own, i) / rows[i].max(LEAST_WEIGHT);
            *total += share * (matrices[[state, m, row, column]] + offset(i) * offset(j));
        }
    }
    Ok(overall)
}

/// Makes `covariance − diag(floors)` positive semi-definite. Returns the number of directions in
/// which the variance was under `share` of the floor.
fn raise_to_floor(
    context: &Context,
    mut covariance: ArrayViewMut2<f64>,
    floors: ArrayView1<f64>,
    share: f64,
) -> Result<usize> {
    if covariance.nrows() == 1 {
        let directions =
            covariance.iter().zip(floors).filter(|(own, floor)| **own < share * **floor).count();
        covariance.iter_mut().zip(floors).for_each(|(own, floor)| *own = own.max(*floor));
        return Ok(directions);
    }
    context.check()?;
    let scales = copied_array(floors)?.mapv_into(f64::sqrt);
    let mut excess = copied_array(covariance.view())?;
    excess.indexed_iter_mut().for_each(|((i, j), entry)| *entry /= scales[i] * scales[j]);
    excess.diag_mut().mapv_inplace(|entry| entry - 1.0);
    if Cholesky::new(copied_array(excess.view())?)?.is_some() {
        return Ok(0);
    }
    // A matrix that is not finite is left for the next factorisation to refuse.
    let Some(Eigen { values, mut vectors }) = Eigen::new(excess.view())? else { return Ok(0) };
    let mut lifts =
        vectors.slice_mut(s![.., ..values.iter().filter(|&&value| value < 0.0).count()]);
    lifts.indexed_iter_mut().for_each(|((i, k), entry)| *entry *= scales[i] * (-values[k]).sqrt());
    add_product(covariance, 1.0, lifts.view(), lifts.t());
    Ok(values.iter().filter(|&value| value + 1.0 < share).count())
}
