//! Whether a hyperplane separates two classes, which the rule can take millions of epochs to show.
//!
//! With `aᵢ = (yᵢ xᵢ, yᵢ, 1)` and `e = (0, …, 0, 1)`, minimise the length of `r = e − Σ λᵢ aᵢ` over
//! `λ ≥ 0`. Either `r` vanishes, and a point lies in the convex hulls of both classes (Gordan's
//! theorem), or `r` is proportional to `(−w, −b, 1)` for the hyperplane of widest margin. Like the
//! rule's weights, these are a sum of rows `yᵢ xᵢ` with multipliers `≥ 0`.

mod mixture;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use mixture::Mixture;

use super::scaling::{self, ColumnScale};
use crate::numeric::buffer::filled;
use crate::numeric::{Matrix, Real, Row, Rows};
use crate::{Context, Result, dispatch, with_rows};

/// The search keeps two square matrices of this side.
pub const MOST_COLUMNS: usize = 1024;

/// A residual bounds the margin, and one this thin is lost in rounding.
const NEGLIGIBLE_RESIDUAL: f64 = 1e-10;

/// The rows in the mixture have the margin 1, and the others need this much.
const LEAST_MARGIN: f64 = 0.25;

const MOST_STEPS_PER_COLUMN: usize = 200;

/// The first sample has this many rows per column, and each further one grows by the factor.
const FIRST_ROWS_PER_COLUMN: usize = 8;
const SAMPLE_GROWTH: usize = 4;

/// The worst rows are one in so many, up to so many per column, and get so many rounds.
const ROWS_PER_WORST: usize = 8;
const MOST_WORST_PER_COLUMN: usize = 4;
const ROUNDS: usize = 4;

pub enum Verdict {
    /// The weights and intercept of a hyperplane, whose margins are near the change that a step of
    /// the rule at rate 1 makes to its own row's score.
    Separable(Vec<f64>, f64),
    Overlapping,
    /// Rounding got in the way.
    Unknown,
}

/// A row's index, and whether it is positive.
pub type Example = (u32, bool);

/// About how long [`decide`] takes, in nanoseconds. It slows as its matrices outgrow the caches.
pub fn cost(n_cols: usize) -> usize {
    n_cols.pow(3) * (n_cols + 200) / 1000
}

/// With `scales` the verdict is on the standardised columns. Sparse rows must be canonical.
pub fn decide(
    context: &Context,
    (x, scales): (Matrix, Option<&[ColumnScale]>),
    examples: &[Example],
    fit_intercept: bool,
) -> Result<Verdict> {
    let len = x.n_cols() + 2;
    let mut search = Search {
        x,
        scales,
        fit_intercept,
        mixture: Mixture::new(len)?,
        point: vec![0.0; len],
        weights: vec![0.0; len - 1],
        longest: 0.0,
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
    weights.iter_mut().for_each(|weight| *weight *= search.longest);
    let intercept = weights.pop().unwrap_or(0.0);
    Ok(Verdict::Separable(weights, intercept))
}

struct Search<'a> {
    x: Matrix<'a>,
    scales: Option<&'a [ColumnScale]>,
    fit_intercept: bool,
    mixture: Mixture,
    point: Vec<f64>,
    /// The mixture's hyperplane on the original columns, and then its intercept.
    weights: Vec<f64>,
    /// The largest squared length among the points that were added.
    longest: f64,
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
            (&self.weights[..self.x.n_cols()], self.weights[self.x.n_cols()]);
        let mut margins = filled((0.0, (0, false)), examples.len())?;
        let chunks = examples.chunks(CHUNK).zip(margins.chunks_mut(CHUNK));
        context.for_each(chunks, examples.len() * (2 + weights.len() / 16), |(examples, out)| {
            with_rows!(self.x, x => dispatch!(simd => for (&example, out) in examples.iter().zip(out) {
                let score = product(simd, x.row(example.0 as usize), weights) + intercept;
                *out = (if example.1 { score } else { -score }, example);
            }));
            Ok(())
        })?;
        Ok(margins)
    }

    fn add(&mut self, (row, positive): Example) {
        let (n_cols, sign) = (self.x.n_cols(), if positive { 1.0 } else { -1.0 });
        let (point, scales) = (&mut self.point, self.scales);
        point.fill(0.0);
        with_rows!(self.x, x => x.row(row as usize).for_each(|column, value| {
            let value = value.as_f64();
            point[column] += sign * scales.map_or(value, |scales| scales[column].apply(value));
        }));
        (point[n_cols], point[n_cols + 1]) = (sign * f64::from(self.fit_intercept), 1.0);
        self.longest = self.longest.max(point.iter().map(|value| value * value).sum());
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

/// `row · weights`, with the same bits whether the row is dense or sparse.
#[inline(always)]
fn product<S: Simd, T: Real>(simd: S, row: Row<T>, weights: &[f64]) -> f64 {
    let (vectors, last) = weights.as_chunks::<8>();
    let (mut sums, mut rest) = (f64x8::splat(simd, 0.0), 0.0);
    if let Row::Dense(values) = row {
        let (whole, tail) = values.as_chunks::<8>();
        for (x, w) in whole.iter().zip(vectors) {
            sums += T::load_f64x8(simd, x) * f64x8::load_array_ref(simd, w);
        }
        tail.iter().zip(last).for_each(|(x, w)| rest += x.as_f64() * w);
    } else {
        let mut lanes = [0.0; 9];
        row.for_each(
            #[inline(always)]
            |column, x| {
                let lane = if column < 8 * vectors.len() { column % 8 } else { 8 };
                lanes[lane] += x.as_f64() * weights[column];
            },
        );
        (sums, rest) = (f64x8::from_slice(simd, &lanes[..8]), lanes[8]);
    }
    sums.reduce_sum() + rest
}
