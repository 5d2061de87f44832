//! Whether the convex hulls of two classes meet.
//!
//! Let `aᵢ` be `yᵢ (xᵢ, 1)` scaled to length 1, so that no row dwarfs another, and then a last 1.
//! With `e = (0, …, 0, 1)`, minimise the length of `r = e − Σ λᵢ aᵢ` over
//! `λ ≥ 0`. Either `r` vanishes, and a point lies in the convex hulls of both classes (Gordan's
//! theorem), or `r` is proportional to `(−w, −b, 1)` for a separating hyperplane.

use super::nnls::Nnls;
use super::problem::{Example, Hyperplane, Problem, Verdict};
use crate::memory::{collect, zeros};
use crate::{Context, Result, dispatch};

/// The search keeps two square matrices of this side.
const MOST_COLUMNS: usize = 1024;

/// A residual bounds the margin, and one this thin is lost in rounding.
const NEGLIGIBLE_RESIDUAL: f64 = 1e-12;

/// The rows in use have a margin of their own length, and the others need this much.
const LEAST_MARGIN: f64 = 0.25;

const MOST_STEPS_PER_COLUMN: usize = 64;

/// The first sample has this many rows per column, and each further one grows by the factor.
const FIRST_ROWS_PER_COLUMN: usize = 8;
const SAMPLE_GROWTH: usize = 4;

/// The worst rows are one in so many, up to so many per column, and get so many rounds.
const ROWS_PER_WORST: usize = 8;
const MOST_WORST_PER_COLUMN: usize = 4;
const ROUNDS: usize = 4;

/// About how many nanoseconds [`decide`] takes, unless the columns are too many.
pub fn cost(problem: Problem) -> Option<usize> {
    let n_cols = problem.x.n_cols();
    (n_cols <= MOST_COLUMNS).then(|| n_cols * n_cols * n_cols.min(problem.examples.len()))
}

/// A hyperplane is scaled so that its margins are about what one step of the rule, at the given rate,
/// adds to its own row's score. The verdict is unknown only if rounding gets in the way.
pub fn decide(context: &Context, problem: Problem, rate: f64) -> Result<Verdict> {
    let (examples, len) = (problem.examples, problem.x.n_cols() + 2);
    let mut search = Search {
        problem,
        scratch: Vec::new(),
        nnls: Nnls::new(len)?,
        point: zeros(len)?,
        plane: Hyperplane { weights: zeros(len - 2)?, intercept: 0.0 },
        shortest: f64::INFINITY,
        steps_left: MOST_STEPS_PER_COLUMN * len,
        verdict: None,
    };
    // A small sample mostly shows an overlap, and otherwise gives a larger one a good start.
    let (mut wanted, mut is_whole) = (FIRST_ROWS_PER_COLUMN * len, examples.is_empty());
    while !is_whole && search.verdict.is_none() {
        let stride = (examples.len() / wanted).max(1);
        let sample = collect(examples.iter().copied().step_by(stride))?;
        while search.verdict.is_none() && search.improve(context, &sample)? {}
        (wanted, is_whole) = (wanted * SAMPLE_GROWTH, stride == 1);
    }
    if let Some(verdict) = search.verdict {
        return Ok(verdict);
    }
    let (mut plane, scale) = (search.plane, rate * search.shortest.min(1e100));
    plane.weights.iter_mut().chain([&mut plane.intercept]).for_each(|weight| *weight *= scale);
    Ok(Verdict::Separable(plane))
}

struct Search<'a> {
    problem: Problem<'a>,
    scratch: Vec<f64>,
    nnls: Nnls,
    point: Vec<f64>,
    plane: Hyperplane,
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
            self.add(worst)?;
            return Ok(true);
        }
        let worst = collect(margins.into_iter().map(|(_, example)| example))?;
        for _ in 0..ROUNDS {
            if self.verdict.is_some() || !self.improve(context, &worst)? {
                break;
            }
        }
        Ok(true)
    }

    fn margins(&mut self, context: &Context, examples: &[Example]) -> Result<Vec<(f64, Example)>> {
        let problem = self.problem;
        let mut margins = problem.margins(context, &self.plane, examples)?;
        // With an intercept no row is shorter than 1, and the plain margin is test enough.
        if !problem.fit_intercept {
            for (margin, example) in margins.iter_mut().zip(examples) {
                *margin /=
                    problem.squared_length(problem.row(example.row, &mut self.scratch)?).sqrt();
            }
        }
        collect(margins.into_iter().zip(examples.iter().copied()))
    }

    fn add(&mut self, example: Example) -> Result<()> {
        let (problem, point, n_cols) = (self.problem, &mut self.point, self.problem.x.n_cols());
        let row = problem.row(example.row, &mut self.scratch)?;
        let length = problem.squared_length(row).sqrt();
        let factor = f64::from(example.sign) / length;
        point.fill(0.0);
        row.add_scaled_to(factor, point);
        (point[n_cols], point[n_cols + 1]) = (factor * f64::from(problem.fit_intercept), 1.0);
        self.shortest = self.shortest.min(length);
        self.steps_left -= 1;
        match dispatch!(simd => self.nnls.add(simd, point)) {
            Some(residual) if residual < NEGLIGIBLE_RESIDUAL => {
                self.verdict = Some(Verdict::Overlapping);
            }
            Some(residual) if residual.is_finite() && self.steps_left > 0 => {
                self.plane.weights.copy_from_slice(&self.nnls.hyperplane()[..n_cols]);
                self.plane.intercept = self.nnls.hyperplane()[n_cols];
            }
            _ => self.verdict = Some(Verdict::Unknown),
        }
        Ok(())
    }
}
