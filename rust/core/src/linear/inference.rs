//! Standard errors of an unpenalised logistic regression, with the first class as the reference.
//!
//! With `z` a row and then a 1, `p` its probabilities and `r = p − onehot(y)`, the blocks for the
//! classes `k, l ≥ 1` of the information matrix and of the scores' outer products are
//!
//! ```text
//! Hₖₗ = Σ w pₖ (δₖₗ − pₗ) z zᵀ        Mₖₗ = Σ (w² / repeats) rₖ rₗ z zᵀ
//! ```
//!
//! The estimate's covariance is `H⁻¹`, or the sandwich `H⁻¹ M H⁻¹` (HC0) if it is to be robust.
//! Both are formed for standardised columns, so that offsets and units cost no digits.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::columns::Columns;
use super::passes::{Examples, Gram, Passes, Term};
use crate::linalg::{Cholesky, PivotedCholesky, matrix_product};
use crate::memory::{collect, copied_array, push, try_collect, zeros_array};
use crate::{Context, Result, ensure};

/// A larger variance inflation factor leaves a standard error fewer than four digits.
const LARGEST_INFLATION: f64 = 1e12;

/// Where that happens, a column is redundant if the others leave less of its variance unexplained.
const UNEXPLAINED: f64 = 1e-9;

/// A smaller part in the explanation, in standard units, is rounding.
const LEAST_PART: f64 = 1e-4;

#[derive(Clone, Copy)]
pub enum Covariance<'a> {
    InverseInformation,
    /// `repeats` are how often each row was observed: the weights, without any class weights.
    Sandwich {
        repeats: Option<&'a [f64]>,
    },
}

pub enum Inference {
    /// A row for each class but the first: an entry for each column, then any intercept's.
    Estimates {
        /// Newton's step, which takes the given fit to the maximum.
        step: Array2<f64>,
        standard_errors: Array2<f64>,
    },
    /// For each redundant column, in increasing order, it and those that explain it. A set of one
    /// is a constant column.
    Collinear(Vec<Vec<usize>>),
}

/// `probabilities` has a row per example and a column per class, from a fit near the maximum.
pub fn infer(
    context: &Context,
    examples: Examples,
    probabilities: ArrayView2<f64>,
    fit_intercept: bool,
    covariance: Covariance,
) -> Result<Inference> {
    let (n_rows, n_classes) = probabilities.dim();
    examples.check(n_classes)?;
    let repeats = match covariance {
        Covariance::Sandwich { repeats } => repeats,
        Covariance::InverseInformation => None,
    };
    ensure!(
        n_classes >= 2
            && n_rows == examples.labels.len()
            && repeats.is_none_or(|r| r.len() == n_rows),
        "each row needs its repeats, and the probabilities of 2 classes or more"
    );
    let statistics = Passes::Local(examples).statistics(context)?;
    let columns = Columns::new(&statistics, fit_intercept, 0.0, 0.0)?;
    let is_constant = |column: &usize| columns.indices.binary_search(column).is_err();
    let constant = collect((0..examples.x.n_cols()).filter(is_constant).map(|j| vec![j]))?;
    if !constant.is_empty() {
        return Ok(Inference::Collinear(constant));
    }
    let design = Design { context, examples, columns, fit_intercept, n_classes };
    let (p, width) = (probabilities, design.width());
    let score = |i: usize, k: usize| {
        examples.weight(i) * (p[[i, k]] - f64::from(examples.labels[i] as usize == k))
    };

    let information = design.sum_of_blocks(|i, k, l| {
        examples.weight(i) * p[[i, k]] * (f64::from(k == l) - p[[i, l]])
    })?;
    let Some(inverse) = inverse_if_well_conditioned(&information)? else {
        let first_block = information.slice(s![..width, ..width]);
        return design.collinear_sets(first_block).map(Inference::Collinear);
    };
    let mut gradient = zeros_array(information.nrows())?;
    for k in 1..n_classes {
        let scores = collect((0..n_rows).map(|i| score(i, k)))?;
        let sums = examples.sum_of_rows(context, &design.columns, &scores)?;
        gradient.slice_mut(s![design.block(k)]).assign(&ArrayView1::from(&sums[..width]));
    }
    let step = -inverse.dot(&gradient);
    let covariance = match covariance {
        Covariance::InverseInformation => inverse,
        Covariance::Sandwich { .. } => {
            let meat = design.sum_of_blocks(|i, k, l| match repeats.map_or(1.0, |r| r[i]) {
                0.0 => 0.0,
                repeats => score(i, k) / repeats * score(i, l),
            })?;
            let half = matrix_product(inverse.view(), meat.view())?;
            context.check()?;
            matrix_product(half.view(), inverse.view())?
        }
    };
    design.in_the_datas_units(step.view(), covariance.view())
}

fn inverse_if_well_conditioned(information: &Array2<f64>) -> Result<Option<Array2<f64>>> {
    let factor = Cholesky::new(copied_array(information.view())?)?;
    let is_sound = |inverse: &Array2<f64>| {
        inverse.diag().iter().zip(information.diag()).all(|(a, b)| a * b < LARGEST_INFLATION)
    };
    Ok(factor.map(|factor| factor.inverse()).transpose()?.filter(is_sound))
}

/// The rows `z`. No column is constant.
struct Design<'a> {
    context: &'a Context<'a>,
    examples: Examples<'a>,
    columns: Columns,
    fit_intercept: bool,
    n_classes: usize,
}

impl Design<'_> {
    fn width(&self) -> usize {
        self.columns.len() + usize::from(self.fit_intercept)
    }

    /// Where a class's parameters are among all of them.
    fn block(&self, class: usize) -> std::ops::Range<usize> {
        (class - 1) * self.width()..class * self.width()
    }

    /// The symmetric matrix whose block `k, l` is `Σᵢ factor(i, k, l) zᵢ zᵢᵀ`.
    fn sum_of_blocks(&self, factor: impl Fn(usize, usize, usize) -> f64) -> Result<Array2<f64>> {
        let Self { context, examples, ref columns, fit_intercept, n_classes } = *self;
        let (width, order) = (self.width(), (n_classes - 1) * self.width());
        let mut matrix = zeros_array((order, order))?;
        for (k, l) in (1..n_classes).flat_map(|k| (1..=k).map(move |l| (k, l))) {
            // A Gram matrix takes positive terms only.
            for sign in [1.0, -1.0] {
                let term = |row| Term { row, classes: [0; 2], size: sign * factor(row, k, l) };
                let terms = collect((0..examples.labels.len()).map(term).filter(|t| t.size > 0.0))?;
                if !terms.is_empty() {
                    let gram =
                        Gram::new(examples, columns, fit_intercept, 1)?.of(context, &terms)?;
                    let mut block = matrix.slice_mut(s![self.block(k), self.block(l)]);
                    block.scaled_add(sign, &gram.slice(s![..width, ..width]));
                }
            }
        }
        for j in 0..order {
            (0..j).for_each(|l| matrix[[l, j]] = matrix[[j, l]]);
        }
        Ok(matrix)
    }

    /// From a weighted Gram matrix of the rows.
    fn collinear_sets(&self, gram: ArrayView2<f64>) -> Result<Vec<Vec<usize>>> {
        let mut correlations = copied_array(gram)?;
        for ((j, l), entry) in correlations.indexed_iter_mut() {
            *entry /= gram[[j, j]].sqrt() * gram[[l, l]].sqrt();
        }
        let PivotedCholesky { factor, order, rank } =
            PivotedCholesky::new(self.context, correlations.view(), UNEXPLAINED)?;
        let (independent, redundant) = order.split_at(rank);
        let mut lower = zeros_array((rank, rank))?;
        lower.indexed_iter_mut().for_each(|((j, l), entry)| *entry = factor[[independent[j], l]]);
        let lower = Cholesky::from_lower(lower);
        let set_of = |&column: &usize| {
            // The regression of this column on the independent ones.
            let mut parts = copied_array(factor.slice(s![column, ..rank]))?;
            lower.solve_upper(parts.view_mut());
            let involved =
                independent.iter().zip(&parts).filter(|(_, part)| part.abs() > LEAST_PART);
            let mut set = collect(involved.map(|(&j, _)| j))?;
            push(&mut set, column)?;
            set.retain(|&j| j < self.columns.len());
            set.sort_unstable();
            Ok(set)
        };
        let mut sets = try_collect(redundant.iter().map(set_of))?;
        sets.sort_unstable();
        Ok(sets)
    }

    /// A coefficient is `scale θ`, and the intercept is its own `θ` less `Σ centre scale θ`.
    fn in_the_datas_units(
        &self,
        theta_step: ArrayView1<f64>,
        covariance: ArrayView2<f64>,
    ) -> Result<Inference> {
        let (scales, n) = (&self.columns.scales, self.columns.len());
        let centring = (0..n).map(|j| -self.columns.unshifted_centre(j) * scales[j]);
        let intercept = Array1::from(collect(centring.chain([1.0]))?);
        let shape = (self.n_classes - 1, self.width());
        let (mut step, mut standard_errors) = (zeros_array(shape)?, zeros_array(shape)?);
        for k in 0..shape.0 {
            let own_step = theta_step.slice(s![self.block(k + 1)]);
            let own = covariance.slice(s![self.block(k + 1), self.block(k + 1)]);
            for j in 0..n {
                step[[k, j]] = scales[j] * own_step[j];
                standard_errors[[k, j]] = scales[j] * own[[j, j]].sqrt();
            }
            if self.fit_intercept {
                step[[k, n]] = intercept.dot(&own_step);
                standard_errors[[k, n]] = intercept.dot(&own.dot(&intercept)).sqrt();
            }
        }
        Ok(Inference::Estimates { step, standard_errors })
    }
}
