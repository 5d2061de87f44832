//! Whether the convex hulls of two classes meet.
//!
//! Let `aᵢ` be `yᵢ (xᵢ, 1)` scaled to length 1, so that no row dwarfs another, and then a last 1.
//! With `e = (0, …, 0, 1)`, minimise the length of `r = e − Σ λᵢ aᵢ` over
//! `λ ≥ 0`. Either `r` vanishes, and a point lies in the convex hulls of both classes (Gordan's
//! theorem), or `r` is proportional to `(−w, −b, 1)` for a separating hyperplane.

use super::mixture::Mixture;
use super::{Example, Problem, Verdict, product};
use crate::data::{Row, Rows};
use crate::memory::filled;
use crate::perceptron::scaling;
use crate::{Context, Result, dispatch, with_rows};

/// The search keeps two square matrices of this side.
const MOST_COLUMNS: usize = 1024;

/// A residual bounds the margin, and one this thin is lost in rounding.
const NEGLIGIBLE_RESIDUAL: f64 = 1e-12;

/// The rows in the mixture have a margin of their own length, and the others need this much.
const LEAST_MARGIN: f64 = 0.25;

const MOST_STEPS_PER_COLUMN: usize = 64;

/// The first sample has this many rows per column, and each further one grows by the factor.
const FIRST_ROWS_PER_COLUMN: usize = 8;
const SAMPLE_GROWTH: usize = 4;

/// The worst rows are one in so many, up to so many per column, and get so many rounds.
const ROWS_PER_WORST: usize = 8;
const MOST_WORST_PER_COLUMN: usize = 4;
const ROUNDS: usize = 4;

/// About how many nanoseconds [`decide`] takes, unless the columns are too many. It slows as its
/// matrices outgrow the caches.
pub fn cost(n_cols: usize) -> Option<usize> {
    (n_cols <= MOST_COLUMNS).then(|| n_cols.pow(3) * (n_cols + 200) / 1000)
}

/// A hyperplane is scaled so that its margins are about what one step of the rule, at the given rate,
/// adds to its own row's score. The verdict is unknown only if rounding gets in the way.
pub fn decide(context: &Context, problem: Problem, rate: f64) -> Result<Verdict> {
    let (examples, len) = (problem.examples, problem.x.n_cols() + 2);
    let mut search = Search {
        problem,
        scratch: Vec::new(),
        mixture: Mixture::new(len)?,
        point: vec![0.0; len],
        weights: vec![0.0; len - 1],
        shortest: f64::INFINITY,
        steps_left: MOST_STEPS_PER_COLUMN * len,
        verdict: None,
    };
    // A small sample mostly shows an overlap, and otherwise gives a larger one a good start.
    let (mut wanted, mut is_whole) = (FIRST_ROWS_PER_COLUMN * len, examples.is_empty());
    while !is_whole && search.verdict.is_none() {
        let stride = (examples.len() / wanted).max(1);
        let sample: Vec<_> = examples.iter().copied().step_by(stride).collect();
        while search.verdict.is_none() && search.improve(context, &sample)? {}
        (wanted, is_whole) = (wanted * SAMPLE_GROWTH, stride == 1);
    }
    if let Some(verdict) = search.verdict {
        return Ok(verdict);
    }
    let mut weights = search.mixture.hyperplane().to_vec();
    weights.iter_mut().for_each(|weight| *weight *= rate * search.shortest.min(1e100));
    let intercept = weights.pop().unwrap_or(0.0);
    Ok(Verdict::Separable(weights, intercept))
}

struct Search<'a> {
    problem: Problem<'a>,
    scratch: Vec<f64>,
    mixture: Mixture,
    point: Vec<f64>,
    /// The mixture's hyperplane on the original columns, and then its intercept.
    weights: Vec<f64>,
    /// The least length among the rows that were added.
    shortest: f64,
    steps_left: usize,
    verdict: Option<Verdict>,
}

impl Search<'_> {
    /// Returns whether any of the examples fell short of the margin. If so it works on the worst few
    /// in the same way, so that most steps look at a handful of rows.
    fn improve(&mut self, context: &Context, examples: &[Example]) -> Result<bool> {
        let mut margins = self.margins(context, examples)?;
        let n_worst =
            (examples.len() / ROWS_PER_WORST).clamp(1, MOST_WORST_PER_COLUMN * self.point.len());
        margins.select_nth_unstable_by(n_worst - 1, |a, b| a.0.total_cmp(&b.0));
        margins.truncate(n_worst);
        if margins.iter().all(|(margin, _)| *margin >= LEAST_MARGIN) {
            return Ok(false);
        }
        if let [(_, worst)] = margins[..] {
            self.add(worst);
            return Ok(true);
        }
        let worst: Vec<_> = margins.into_iter().map(|(_, example)| example).collect();
        for _ in 0..ROUNDS {
            if self.verdict.is_some() || !self.improve(context, &worst)? {
                break;
            }
        }
        Ok(true)
    }

    fn margins(&self, context: &Context, examples: &[Example]) -> Result<Vec<(f64, Example)>> {
        const CHUNK: usize = 1024;
        let (weights, intercept) =
            (&self.weights[..self.problem.x.n_cols()], self.weights[self.problem.x.n_cols()]);
        let mut margins = filled((0.0, (0, false)), examples.len())?;
        let chunks = examples.chunks(CHUNK).zip(margins.chunks_mut(CHUNK));
        context.for_each(chunks, examples.len() * (2 + weights.len() / 16), |(examples, out)| {
            with_rows!(self.problem.x, x => dispatch!(simd => for (&example, out) in examples.iter().zip(out) {
                let score = product(simd, x.row(example.0 as usize), weights) + intercept;
                *out = (if example.1 { score } else { -score }, example);
            }));
            Ok(())
        })?;
        // With an intercept no row is shorter than 1, and the plain margin is test enough.
        if !self.problem.fit_intercept {
            let mut scratch = Vec::new();
            for (margin, (row, _)) in &mut margins {
                *margin /= length(self.problem.row(*row, &mut scratch), false);
            }
        }
        Ok(margins)
    }

    fn add(&mut self, (row, positive): Example) {
        let (n_cols, sign) = (self.problem.x.n_cols(), if positive { 1.0 } else { -1.0 });
        let (point, Problem { scales, fit_intercept, .. }) = (&mut self.point, self.problem);
        point.fill(0.0);
        let values = self.problem.row(row, &mut self.scratch);
        let length = length(values, fit_intercept);
        values.add_scaled_to(sign / length, point);
        (point[n_cols], point[n_cols + 1]) = (sign * f64::from(fit_intercept) / length, 1.0);
        self.shortest = self.shortest.min(length);
        self.steps_left -= 1;
        match dispatch!(simd => self.mixture.add(simd, point)) {
            Some(residual) if residual < NEGLIGIBLE_RESIDUAL => {
                self.verdict = Some(Verdict::Overlapping);
            }
            Some(residual) if residual.is_finite() && self.steps_left > 0 => {
                self.weights.copy_from_slice(self.mixture.hyperplane());
                if let (Some(scales), [weights @ .., intercept]) = (scales, &mut self.weights[..]) {
                    scaling::restore(scales, weights, intercept);
                }
            }
            _ => self.verdict = Some(Verdict::Unknown),
        }
    }
}

/// Of the row with its intercept's 1; or 1 in place of 0.
fn length(row: Row<f64>, fit_intercept: bool) -> f64 {
    let mut square = f64::from(fit_intercept);
    row.for_each(|_, value| square += value * value);
    if square > 0.0 { square.sqrt() } else { 1.0 }
}
