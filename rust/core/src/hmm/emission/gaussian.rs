//! A Gaussian, or a mixture of Gaussians, in each state.
//!
//! With weight `n`, and sums `s` of `d = x − μ` and `S` of `d dᵀ`, an update moves the mean by
//! `δ = (s + λ (μ₀ − μ)) / (n + λ)`. With `e = μ + δ − μ₀`, the covariance is
//!
//! ```text
//! (Ψ + λ e eᵀ + S − δ sᵀ − s δᵀ + n δ δᵀ) / (ν + n)
//! ```
//!
//! where tied entries add up their numerators and their denominators. Raising its eigenvalues to the
//! floor gives the best covariance above that floor, so the objective still cannot fall.

use ndarray::{
    Array1, Array2, Array3, Array4, ArrayView2, ArrayViewD, Axis, CowArray, Ix1, Ix2, Ix3, indices,
    s,
};

use super::covariances::{Covariances, raise_to_floor, unresolved_columns};
use super::densities::diagonal::Diagonal;
use super::densities::full::{Full, triangle};
use super::densities::mixture::Mixture;
use super::interface::{
    Boxed, Domain, Emission, Kind, Observations, SEPARATION, Sampler, Spike, Values, as_slice,
    random_direction, row_by_row, typed,
};
use super::probabilities::{self, RowTables};
use super::rules::{LEAST_WEIGHT, Rules, Tie};
use crate::distributions::fit::moments;
use crate::hmm::recursions::likelihoods::Likelihoods;
use crate::memory::{collect, push, zeros, zeros_array};
use crate::random::Generator;
use crate::{Context, Result, ensure};

pub const DIAGONAL: Kind = Kind {
    name: "diagonal",
    domains: &[Domain::Probabilities, Domain::Locations, Domain::Variances],
    build: |mut arrays| build(Covariances::Diagonal(typed(arrays.pop())?), arrays),
};

pub const FULL: Kind = Kind {
    name: "full",
    domains: &[Domain::Probabilities, Domain::Locations, Domain::Covariances],
    build: |mut arrays| build(Covariances::Full(typed(arrays.pop())?), arrays),
};

/// A variance below this share of the squares that it was computed from is rounding error.
const ROUNDING_ERROR: f64 = 1e-14;

struct Gaussian<'a> {
    /// States × components.
    weights: CowArray<'a, f64, Ix2>,
    /// States × components × columns.
    means: CowArray<'a, f64, Ix3>,
    covariances: Covariances<'a>,
}

fn build<'a>(covariances: Covariances<'a>, mut others: Vec<Values<'a>>) -> Result<Boxed<'a>> {
    let own = Gaussian { means: typed(others.pop())?, weights: typed(others.pop())?, covariances };
    let (states, components, n) = own.means.dim();
    let rows = if own.covariances.is_full() { n } else { 1 };
    ensure!(
        own.weights.dim() == (states, components)
            && own.covariances.matrices().dim() == (states, components, rows, n),
        "the shapes of the model's parameters do not fit together"
    );
    Ok(Box::new(own))
}

impl Gaussian<'_> {
    /// Moves each component of each of `states` by that state's multiple of one random direction,
    /// in standard deviations. Then multiplies the covariances of the first state by `widening`.
    fn shift(
        &mut self,
        states: &[(usize, f64)],
        widening: f64,
        generator: &mut Generator,
    ) -> Result<()> {
        let (first, mut direction) = (states[0].0, zeros(self.columns())?);
        for component in 0..self.components() {
            random_direction(generator, 1.0, &mut direction);
            self.covariances.root(first, component)?.multiply(&mut direction);
            for &(state, distance) in states {
                self.means
                    .slice_mut(s![state, component, ..])
                    .scaled_add(distance, &ndarray::aview1(&direction));
            }
        }
        self.covariances
            .matrices_mut()
            .index_axis_mut(Axis(0), first)
            .mapv_inplace(|entry| entry * widening);
        Ok(())
    }
}

impl Emission for Gaussian<'_> {
    fn kind(&self) -> &'static Kind {
        if self.covariances.is_full() { &FULL } else { &DIAGONAL }
    }

    fn arrays(&self) -> Vec<ArrayViewD<'_, f64>> {
        let covariances = match &self.covariances {
            Covariances::Diagonal(variances) => variances.view().into_dyn(),
            Covariances::Full(matrices) => matrices.view().into_dyn(),
        };
        vec![self.weights.view().into_dyn(), self.means.view().into_dyn(), covariances]
    }

    fn columns(&self) -> usize {
        self.means.len_of(Axis(2))
    }

    fn components(&self) -> usize {
        self.weights.ncols()
    }

    fn likelihoods<'d>(
        &'d self,
        context: &Context,
        data: &'d Observations,
    ) -> Result<Box<dyn Likelihoods + 'd>> {
        let component = |m: usize| -> Result<Box<dyn Likelihoods + 'd>> {
            let (data, means) = (&data.table, self.means.index_axis(Axis(1), m));
            Ok(match &self.covariances {
                Covariances::Diagonal(all) => {
                    Box::new(Diagonal::new(data, means, all.index_axis(Axis(1), m))?)
                }
                Covariances::Full(all) => {
                    Box::new(Full::new(context, data, means, all.index_axis(Axis(1), m))?)
                }
            })
        };
        if self.components() == 1 {
            return component(0);
        }
        let components = (0..self.components()).map(component).collect::<Result<_>>()?;
        Ok(Box::new(Mixture::new(components, self.weights.view())?))
    }

    fn update(
        &mut self,
        context: &Context,
        totals: ArrayView2<f64>,
        rules: &Rules,
    ) -> Result<Vec<Spike>> {
        let (_, components, columns) = self.means.dim();
        let statistics =
            Statistics { totals, components, columns, is_full: self.covariances.is_full() };
        if rules.learns('w') && components > 1 {
            let counts = totals.slice(s![.., ..;statistics.per_component()]);
            probabilities::estimate(self.weights.view_mut(), counts, rules.probabilities, 0.0)?;
        }
        let shifts = update_means(self, statistics, rules)?;
        if !rules.learns('c') {
            return Ok(Vec::new());
        }
        let pooled = pool_scatter(self, statistics, &shifts, rules)?;
        update_covariances(context, self, statistics, &pooled, rules)
    }

    fn sampler(&self, context: &Context, path: &[i64], _: u64) -> Result<Sampler<'_>> {
        let (tables, count) = (RowTables::new(self.weights.view(), path)?, self.components());
        let (mut roots, means) = (Vec::new(), as_slice(&self.means));
        for (state, component) in indices(self.weights.dim()) {
            context.check()?;
            push(&mut roots, self.covariances.root(state, component)?)?;
        }
        Ok(Sampler::Reals(row_by_row(move |generator, state, row| {
            let own = state * count + if count > 1 { tables.draw(state, generator) } else { 0 };
            row.fill_with(|| generator.normal());
            roots[own].multiply(row);
            means[own * row.len()..].iter().zip(row).for_each(|(mean, x)| *x += mean);
        })))
    }

    fn separate(&mut self, twins: [usize; 2], generator: &mut Generator) -> Result<()> {
        probabilities::separate(self.weights.view_mut(), twins, generator);
        // Unequal spreads let the twins part in variance, if their rows share a mean.
        self.shift(&[(twins[0], SEPARATION), (twins[1], -SEPARATION)], 0.7, generator)
    }

    fn displace(&mut self, state: usize, generator: &mut Generator) -> Result<()> {
        self.shift(&[(state, 1.0)], 3.0, generator)
    }

    fn spread(&self, entry: usize) -> f64 {
        let n = self.columns();
        match &self.covariances {
            Covariances::Diagonal(variances) => as_slice(variances)[entry].sqrt(),
            Covariances::Full(matrices) => as_slice(matrices)[entry * n + entry % n].sqrt(),
        }
    }
}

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
            let sum = statistics.sum((state, m), d) + pulls[at] * (priors[at] - *mean);
            let moved = *mean + moments::mean(sum, weight);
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
        let scatter = moments::scatter(
            statistics.product(own, i, j),
            [i, j].map(|d| statistics.sum(own, d)),
            statistics.weight(own, i),
            [i, j].map(shift),
        );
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
                (*value, rows) = (moments::mean(scatter, weight), rows.min(weight));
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
