//! The proximal Newton step for one output on sparse rows, without a matrix.
//!
//! The Hessian is `Zᵀ Z`, where `Z` holds the rows that have curvature, each times the root of it,
//! and only the columns in use or eager to be. That is a small part of the data. Coordinate descent
//! runs over those columns, with the intercept at its best throughout, and Anderson's extrapolation
//! every few sweeps.

use super::data::{NO_SLOT, stored};
use super::grams::Sampler;
use super::hessian::Hessian;
use super::loss::Workspace;
use super::objective::{Objective, Point};
use super::smooth::{FIRST_WORKING_SET, working_set};
use super::vector::{add_scaled, difference, dot, sum_by};
use crate::data::{Row, Rows};
use crate::simd::Real;
use crate::{Result, with_rows};

/// Rows with less than this share of the mean curvature are sampled.
const FAINT: f64 = 0.3;

/// The share of a column's even curvature that keeps its step finite where its rows have none.
const LEAST_CURVATURE: f64 = 1e-3;

/// The quadratic says nothing of a longer change of a row's score by one column.
const LONGEST_STEP: f64 = 1.0;

const SWEEPS_PER_ROUND: usize = 5;
const MOST_ROUNDS: usize = 16;

/// A sweep that gains this share of what the first did ends the search.
const NEGLIGIBLE: f64 = 5e-3;

/// `Z`, column by column, and the rest of the quadratic.
struct Quadratic {
    offsets: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f64>,
    /// The intercept's column.
    roots: Vec<f64>,
    /// Its square.
    curvature: f64,
    terms: Vec<Terms>,
}

/// Of one column, with its mean taken out. The mean weighs rows by their curvature.
struct Terms {
    mean: f64,
    gradient: f64,
    /// The diagonal of the Hessian.
    square: f64,
    /// The part of that which is not from `Z`.
    own: f64,
    lasso: f64,
    start: f64,
}

#[derive(Clone)]
struct State {
    theta: Vec<f64>,
    /// `Z δ`, without centring.
    image: Vec<f64>,
    /// Its product with the intercept's column; 0 without an intercept.
    drift: f64,
}

/// Also returns whether there was time enough to find it.
pub fn direction(objective: &Objective, point: &Point) -> Result<(Vec<f64>, bool)> {
    let (kept, _) = working_set(objective, point, 2 * FIRST_WORKING_SET);
    let quadratic = Quadratic::new(objective, point, &kept)?;
    let theta = quadratic.terms.iter().map(|terms| terms.start).collect();
    let mut state = State { theta, image: vec![0.0; quadratic.roots.len()], drift: 0.0 };
    let (first_gain, mut is_done) = (quadratic.sweep(&mut state), false);
    for _ in 0..MOST_ROUNDS {
        objective.context.check()?;
        let mut history = vec![state.clone()];
        while !is_done && history.len() < SWEEPS_PER_ROUND {
            is_done = quadratic.sweep(&mut state) <= NEGLIGIBLE * first_gain;
            history.push(state.clone());
        }
        if is_done {
            break;
        }
        let leap = quadratic.extrapolate(objective, &history)?;
        if quadratic.value(&leap) < quadratic.value(&state) {
            state = leap;
        }
        // This also restores the exact zeros.
        is_done = quadratic.sweep(&mut state) <= NEGLIGIBLE * first_gain;
    }

    let (mut step, last) = (vec![0.0; point.theta.len()], objective.columns.len());
    let mut intercept = -point.gradient[last] / quadratic.curvature;
    for ((&j, theta), terms) in kept.iter().zip(state.theta).zip(&quadratic.terms) {
        step[j] = theta - terms.start;
        intercept -=
            step[j] * (terms.mean - objective.columns.centres[j] * objective.columns.scales[j]);
    }
    step[last] = if objective.fit_intercept { intercept } else { 0.0 };
    Ok((step, is_done))
}

/// `Z` for a block of rows, before it is sorted by column.
#[derive(Default)]
struct Entries {
    roots: Vec<f64>,
    /// The position among the kept columns, the row among `roots`, and the unscaled value.
    entries: Vec<(u32, u32, f64)>,
    /// The entries after so many are room.
    len: usize,
}

fn read(objective: &Objective, point: &Point, kept: &[usize]) -> Result<Vec<Entries>> {
    let (data, model) = (&objective.data, objective.model_for_pass(&point.theta)?);
    let slots = data.slots(&kept.iter().map(|&j| objective.columns.indices[j]).collect::<Vec<_>>());
    let threshold = FAINT * point.curvatures[0] * point.weight / data.n_rows() as f64;
    let (_, _, blocks) = data.fold(
        objective.context,
        objective.pass(),
        || Ok((Workspace::new(data, 1)?, Sampler::new(threshold), vec![Entries::default()])),
        |(workspace, sampler, blocks), run| {
            workspace.score(data, &run, &model);
            workspace.apply(objective.loss, objective.target, run.rows.start);
            let Entries { roots, entries, len } = &mut blocks[0];
            with_rows!(run.x, x => for (row, &factor) in run.within.clone().zip(&workspace.factors) {
                let Some(size) = sampler.take(factor) else { continue };
                let (row, number, root) = (x.row(row), roots.len() as u32, (size / point.weight).sqrt());
                roots.push(root);
                if entries.len() < *len + stored(row).len() {
                    entries.resize(*len + stored(row).len() + 1024, (0, 0, 0.0));
                }
                // Each entry is written, and the next overwrites it if its column is not kept.
                let (entries, mut end) = (&mut entries[..], *len);
                row.for_each(|column, value| {
                    entries[end] = (slots[column], number, root * value.as_f64());
                    end += usize::from(slots[column] != NO_SLOT);
                });
                *len = end;
            });
            Ok(())
        },
        |total, part| total.2.extend(part.2),
    )?;
    Ok(blocks)
}

impl Quadratic {
    fn new(objective: &Objective, point: &Point, kept: &[usize]) -> Result<Self> {
        let (blocks, columns) = (read(objective, point, kept)?, objective.columns);
        let mut offsets = vec![0; kept.len() + 1];
        for block in &blocks {
            block.entries[..block.len]
                .iter()
                .for_each(|&(slot, ..)| offsets[slot as usize + 1] += 1);
        }
        (0..kept.len()).for_each(|slot| offsets[slot + 1] += offsets[slot]);
        let (mut rows, mut values) = (vec![0; offsets[kept.len()]], vec![0.0; offsets[kept.len()]]);
        let (mut next, mut roots) = (offsets.clone(), Vec::new());
        for block in blocks {
            for &(slot, row, value) in &block.entries[..block.len] {
                let position = &mut next[slot as usize];
                rows[*position] = roots.len() as u32 + row;
                values[*position] = value;
                *position += 1;
            }
            roots.extend(block.roots);
        }
        let even = point.curvatures[0].max(1e-9 * objective.peak_curvature());
        let curvature = dot(&roots, &roots).max(LEAST_CURVATURE * even);
        let mut quadratic = Self { offsets, rows, values, roots, curvature, terms: Vec::new() };
        for (slot, &j) in kept.iter().enumerate() {
            let (range, scale) =
                (quadratic.offsets[slot]..quadratic.offsets[slot + 1], columns.scales[j]);
            let values = &mut quadratic.values[range];
            values.iter_mut().for_each(|value| *value *= scale);
            let square = dot(values, values);
            let sum = if objective.fit_intercept {
                quadratic.product(slot, &quadratic.roots)
            } else {
                0.0
            };
            let mean = sum / curvature;
            let ridge = objective.ridge * scale * scale;
            let square = (square - mean * sum).max(0.0) + ridge;
            let (lasso, typical) =
                (objective.lasso * scale, (columns.variances[j] / columns.densities[j]).sqrt());
            let excess = point.gradient[j].abs() - lasso;
            let least = (LEAST_CURVATURE * even * columns.variances[j])
                .max(excess * typical / LONGEST_STEP);
            quadratic.terms.push(Terms {
                mean,
                gradient: point.gradient[j]
                    - (mean - columns.centres[j] * scale) * point.gradient[columns.len()],
                square: square.max(least),
                own: ridge + (least - square).max(0.0),
                lasso,
                start: point.theta[j],
            });
        }
        Ok(quadratic)
    }

    fn column(&self, slot: usize) -> (&[u32], &[f64]) {
        let range = self.offsets[slot]..self.offsets[slot + 1];
        (&self.rows[range.clone()], &self.values[range])
    }

    fn product(&self, slot: usize, vector: &[f64]) -> f64 {
        let (rows, values) = self.column(slot);
        let ((row_pairs, last), (value_pairs, _)) = (rows.as_chunks(), values.as_chunks());
        let mut sums =
            [last.first().map_or(0.0, |&i| values[values.len() - 1] * vector[i as usize]), 0.0];
        for (&[i, k], &[a, b]) in row_pairs.iter().zip(value_pairs) {
            sums = [sums[1], sums[0] + (a * vector[i as usize] + b * vector[k as usize])];
        }
        sums[0] + sums[1]
    }

    /// Minimises over one entry. Returns a lower bound on twice the gain.
    fn visit(&self, slot: usize, state: &mut State) -> f64 {
        let (terms, theta) = (&self.terms[slot], state.theta[slot]);
        let gradient = terms.gradient + terms.own * (theta - terms.start)
            - terms.mean * state.drift
            + self.product(slot, &state.image);
        let pull = terms.square * theta - gradient;
        state.theta[slot] = (pull.abs() - terms.lasso).max(0.0).copysign(pull) / terms.square;
        let change = state.theta[slot] - theta;
        if change != 0.0 {
            state.drift += change * terms.mean * self.curvature;
            let (columns, values) = self.column(slot);
            Row::Sparse { columns, values }.add_scaled_to(change, &mut state.image);
        }
        terms.square * change * change
    }

    fn sweep(&self, state: &mut State) -> f64 {
        (0..self.terms.len()).map(|slot| self.visit(slot, state)).sum()
    }

    fn value(&self, state: &State) -> f64 {
        let of_entry = |(terms, theta): (&Terms, &f64)| {
            let change = theta - terms.start;
            (terms.gradient + 0.5 * terms.own * change) * change
                + terms.lasso * (theta.abs() - terms.start.abs())
        };
        let square = dot(&state.image, &state.image) - state.drift.powi(2) / self.curvature;
        0.5 * square + self.terms.iter().zip(&state.theta).map(of_entry).sum::<f64>()
    }

    /// The affine combination of the states whose sweeps, so combined, move least.
    fn extrapolate(&self, objective: &Objective, history: &[State]) -> Result<State> {
        let squares: Vec<f64> = self.terms.iter().map(|terms| terms.square).collect();
        let moves: Vec<_> =
            history.windows(2).map(|pair| difference(&pair[1].theta, &pair[0].theta)).collect();
        let pairs = moves.iter().flat_map(|a| moves.iter().map(move |b| (a, b)));
        let values = pairs.map(|(a, b)| sum_by([a, b, &squares], |[a, b, s]| a * b * s)).collect();
        let mut shares = vec![1.0; moves.len()];
        Hessian { order: moves.len(), values }.factor(objective.context)?.solve(&mut shares);
        let total: f64 = shares.iter().sum();
        let mut leap = State {
            theta: vec![0.0; squares.len()],
            image: vec![0.0; self.roots.len()],
            drift: 0.0,
        };
        for (share, state) in shares.iter().zip(&history[1..]) {
            add_scaled(&mut leap.theta, share / total, &state.theta);
            add_scaled(&mut leap.image, share / total, &state.image);
            leap.drift += share / total * state.drift;
        }
        Ok(leap)
    }
}
