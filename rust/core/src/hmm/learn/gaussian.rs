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

use super::{LEAST_WEIGHT, Rules, Tie, Totals, normalise_counts};
use crate::hmm::emission::triangle;
use crate::hmm::model::{Kind, Model};
use crate::{Context, Result, linalg};

/// A variance below this share of the squares that it was computed from is rounding error.
const RESOLUTION: f64 = 1e-14;

/// Finds a component's statistics among the totals.
#[derive(Clone, Copy)]
struct Moments<'a> {
    totals: Totals<'a>,
    first: usize,
    state: usize,
    columns: usize,
    full: bool,
}

impl Moments<'_> {
    fn at(self, if_full: usize, if_diagonal: usize) -> f64 {
        self.totals.at(self.first + if self.full { if_full } else { if_diagonal }, self.state)
    }

    fn weight(self, d: usize) -> f64 {
        self.at(0, 3 * d)
    }

    fn sum(self, d: usize) -> f64 {
        self.at(1 + d, 3 * d + 1)
    }

    fn product(self, row: usize, column: usize) -> f64 {
        self.at(1 + self.columns + triangle(row) + column, 3 * row + 2)
    }
}

/// Updates the emission, and returns whether a component has collapsed on a handful of rows.
pub(super) fn maximise(
    context: &Context,
    model: &mut Model,
    totals: Totals,
    rules: &Rules,
) -> Result<bool> {
    let (states, count, n) = (model.states(), model.components(), model.columns()?);
    let full = model.kind == Kind::Full;
    let per_component = totals.values.len() / totals.width / count;
    let moments = |index: usize| {
        let first = index % count * per_component + usize::from(count > 1);
        Moments { totals, first, state: index / count, columns: n, full }
    };
    if rules.letters.contains('w') && count > 1 {
        let weight = |state, m| totals.at(m * per_component, state);
        normalise_counts(model.emission[0].to_mut(), states, weight, rules.probabilities, 0.0);
    }
    let mut shifts = vec![0.0; states * count * n];
    if rules.letters.contains('m') {
        for (at, (mean, shift)) in
            model.emission[1].to_mut().iter_mut().zip(&mut shifts).enumerate()
        {
            let (own, d, pull) = (moments(at / n), at % n, rules.mean_weight.at(at));
            if own.weight(d) + pull > LEAST_WEIGHT {
                let moved = *mean
                    + (own.sum(d) + pull * (rules.mean.at(at) - *mean)) / (own.weight(d) + pull);
                (*shift, *mean) = (moved - *mean, moved);
            }
        }
    }
    if !rules.letters.contains('c') {
        return Ok(false);
    }

    let size = if full { n * n } else { n };
    let representative = |index: usize, entry: usize| match rules.tie {
        Tie::Nothing => index * size + entry,
        Tie::Columns => index * size,
        Tie::Components => index / count * count * size + entry,
        Tie::States => entry,
    };
    // For each covariance entry: its numerator, its denominator, and the size of what cancelled.
    let mut pooled = vec![[0.0; 3]; states * count * size];
    for index in 0..states * count {
        let (own, shift) = (moments(index), &shifts[index * n..][..n]);
        let pull = |at: usize| {
            rules.mean_weight.at(at).sqrt() * (model.emission[1][at] - rules.mean.at(at))
        };
        for entry in 0..size {
            let (i, j) = if full { (entry / n, entry % n) } else { (entry, entry) };
            let (i, j, at) = (i.max(j), i.min(j), index * size + entry);
            let scatter = own.product(i, j) - shift[i] * own.sum(j) - shift[j] * own.sum(i)
                + own.weight(i) * shift[i] * shift[j];
            let prior = rules.scatter.at(at) + pull(index * n + i) * pull(index * n + j);
            let total = &mut pooled[representative(index, entry)];
            total[0] += scatter + prior;
            total[1] += own.weight(i) + rules.scatter_weight.at(at);
            total[2] += own.product(i, j);
        }
    }
    let (mut degenerate, mut floors) = (false, vec![0.0; n]);
    for (index, covariance) in model.emission[2].to_mut().chunks_exact_mut(size).enumerate() {
        let mut least_weight = f64::INFINITY;
        floors.fill(0.0);
        for (entry, value) in covariance.iter_mut().enumerate() {
            let [scatter, weight, squares] = pooled[representative(index, entry)];
            if weight > LEAST_WEIGHT {
                *value = scatter / weight;
                least_weight = least_weight.min(weight);
                if !full || entry % (n + 1) == 0 {
                    floors[entry % n] =
                        rules.floor.at(entry % n).max(RESOLUTION * squares / weight);
                }
            }
        }
        let raised = match full {
            true => least_weight.is_finite() && raise_eigenvalues(context, covariance, &floors)?,
            false => raise_variances(covariance, &floors),
        };
        degenerate |= raised && least_weight < if full { n as f64 + 1.5 } else { 2.5 };
    }
    Ok(degenerate)
}

fn raise_variances(variances: &mut [f64], floors: &[f64]) -> bool {
    let raised = variances.iter().zip(floors).any(|(variance, floor)| variance < floor);
    variances.iter_mut().zip(floors).for_each(|(variance, floor)| *variance = variance.max(*floor));
    raised
}

/// Makes `covariance − diag(floors)` positive semi-definite. Returns whether it had to.
fn raise_eigenvalues(context: &Context, covariance: &mut [f64], floors: &[f64]) -> Result<bool> {
    context.check()?;
    let n = floors.len();
    // The margin keeps the result clear of singular even where the floor is far below the variance.
    let scale = |d: usize| floors[d].max(1e2 * RESOLUTION * covariance[d * (n + 1)]).sqrt();
    let scales: Vec<f64> = (0..n).map(scale).collect();
    let unit = |entry: usize| scales[entry / n] * scales[entry % n];
    let mut excess: Vec<f64> =
        covariance.iter().enumerate().map(|(at, value)| value / unit(at)).collect();
    excess.iter_mut().step_by(n + 1).for_each(|value| *value -= 1.0);
    if linalg::cholesky(&mut excess.clone(), n) {
        return Ok(false);
    }
    let vectors = diagonalise(context, &mut excess, n)?;
    for (vector, value) in vectors.chunks_exact(n).zip(excess.iter().step_by(n + 1)) {
        for (at, entry) in covariance.iter_mut().enumerate().filter(|_| *value < 0.0) {
            *entry -= value * (vector[at / n] * vector[at % n]) * unit(at);
        }
    }
    Ok(true)
}

/// Jacobi's rotations: leaves the eigenvalues on the diagonal, and returns an eigenvector a row.
fn diagonalise(context: &Context, a: &mut [f64], n: usize) -> Result<Vec<f64>> {
    const MOST_SWEEPS: usize = 40;
    let mut vectors = vec![0.0; n * n];
    vectors.iter_mut().step_by(n + 1).for_each(|one| *one = 1.0);
    for _ in 0..MOST_SWEEPS {
        let mut rotated = false;
        for p in 0..n {
            context.check()?;
            for q in p + 1..n {
                let (app, apq, aqq) = (a[p * n + p], a[p * n + q], a[q * n + q]);
                if apq.abs() <= f64::EPSILON * ((app.abs() + 1.0) * (aqq.abs() + 1.0)).sqrt() {
                    continue;
                }
                rotated = true;
                let (sin, cos) = libm::sincos(0.5 * libm::atan(2.0 * apq / (aqq - app)));
                let rotate = |values: &mut [f64], i: usize, j: usize| {
                    let (x, y) = (values[i], values[j]);
                    (values[i], values[j]) = (cos * x - sin * y, sin * x + cos * y);
                };
                (0..n).for_each(|k| rotate(a, p * n + k, q * n + k));
                (0..n).for_each(|k| rotate(a, k * n + p, k * n + q));
                (0..n).for_each(|k| rotate(&mut vectors, p * n + k, q * n + k));
                (a[p * n + q], a[q * n + p]) = (0.0, 0.0);
            }
        }
        if !rotated {
            break;
        }
    }
    Ok(vectors)
}
