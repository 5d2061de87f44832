//! The sums `Σ h x xᵀ` that make up a Hessian, one in all or one for each pair of outputs (a group).
//!
//! Most terms hardly count, so each is kept with a probability in proportion to its `h`.

use super::columns::Columns;
use super::data::{NO_SLOT, Pass};
use super::hessian::Plan;
use super::loss::Workspace;
use super::objective::{Objective, Point};
use super::outer::{BATCH, add_outer_products};
use super::vector::add_to;
use crate::data::{Dense, Matrix};
use crate::memory::Buffer;
use crate::simd::Real;
use crate::{Result, dispatch};

/// Pairs `(k, l)` with `l < k` are numbered in the order of `k`, then `l`.
pub fn n_groups(n_outputs: usize, coupled: bool) -> usize {
    if coupled { (n_outputs * (n_outputs - 1) / 2).max(1) } else { 1 }
}

/// For each group, the lower triangle of the sum, over scaled rows with the intercept's 1 appended.
pub struct Grams {
    reader: Reader,
    pub sums: Buffer<f64>,
    /// The weight of the rows that were looked at.
    pub weight: f64,
}

/// What turns a row of the data into the solver's coordinates.
struct Reader {
    /// The side of each matrix: the width in whole vectors.
    side: usize,
    /// The shift included.
    centres: Vec<f64>,
    scales: Vec<f64>,
    slots: Vec<u32>,
    intercept: f64,
    /// Sparse rows are centred only after the sum, by these scaled centres. Empty if dense.
    late_centres: Vec<f64>,
}

/// One block's share of the work.
struct Partial {
    workspace: Workspace,
    sampler: Sampler,
    sums: Buffer<f64>,
    /// Each group's rows and `h`, not yet in the sums.
    pending: Vec<Vec<(usize, f64)>>,
    batch: Buffer<f64>,
}

impl Grams {
    pub fn sample(objective: &Objective, point: &Point, plan: Plan) -> Result<Self> {
        // A pair's term counts towards the curvature of both its outputs.
        let repeats = if plan.coupled && objective.n_outputs() > 1 { 2.0 } else { 1.0 };
        let weight = point.weight * objective.stride as f64 / plan.pass.stride as f64;
        let threshold = point.curvatures.iter().sum::<f64>() * weight / repeats / plan.budget;
        let Some(remote) = objective.data.remote else {
            return Self::sum(objective, &point.theta, threshold, plan.coupled, plan.pass);
        };
        let mut sums = remote.grams(objective, &point.theta, threshold, plan)?;
        let weight = sums.pop().unwrap_or_default();
        Ok(Self { reader: Reader::new(objective), sums: Buffer::from_slice(&sums)?, weight })
    }

    /// Over the rows that are here. Terms below `threshold` are sampled.
    pub fn sum(
        objective: &Objective,
        theta: &[f64],
        threshold: f64,
        coupled: bool,
        pass: Pass,
    ) -> Result<Self> {
        let (data, outputs) = (&objective.data, objective.n_outputs());
        let (reader, model) = (Reader::new(objective), objective.model_for_pass(theta)?);
        let n_groups = n_groups(outputs, coupled);
        let new = || {
            Ok(Partial {
                workspace: Workspace::new(data, outputs)?,
                sampler: Sampler::new(threshold),
                sums: Buffer::zeros_2d(n_groups, reader.side * reader.side)?,
                pending: vec![Vec::new(); n_groups],
                batch: Buffer::zeros_2d(BATCH, reader.side)?,
            })
        };
        let mut total = data.fold(
            objective.context,
            pass,
            new,
            |partial, run| {
                partial.workspace.score(data, &run, &model);
                partial.workspace.apply(objective.loss, objective.target, run.rows.start);
                let Partial { workspace, sampler, sums, pending, batch } = partial;
                for (i, row) in run.rows.enumerate() {
                    sampler.terms_of_row(workspace, i, coupled, |group, size| {
                        pending[group].push((row, size));
                        if pending[group].len() == BATCH {
                            reader.add(objective, group, &mut pending[group], batch, sums);
                        }
                    });
                }
                Ok(())
            },
            |total, mut part| {
                part.flush(objective, &reader);
                total.workspace.merge(&part.workspace);
                add_to(&mut total.sums, &part.sums);
            },
        )?;
        total.flush(objective, &reader);
        Ok(Self { reader, weight: total.workspace.totals().weight, sums: total.sums })
    }

    /// A group's whole, centred matrix, per unit of weight.
    pub fn mean(&self, group: usize) -> Vec<f64> {
        let Reader { side, late_centres, scales, .. } = &self.reader;
        let (sums, last) = (&self.sums[group * side * side..], scales.len());
        let per_weight = if self.weight > 0.0 { 1.0 / self.weight } else { 0.0 };
        let (width, ones) = (last + 1, &sums[last * side..]);
        let mut mean = vec![0.0; width * width];
        for j in 0..width {
            for l in 0..=j {
                let mut sum = sums[j * side + l];
                if let (Some(a), Some(b)) = (late_centres.get(j), late_centres.get(l)) {
                    sum -= a * (ones[l] - b * ones[last]) + b * ones[j];
                }
                mean[j * width + l] = sum * per_weight;
                mean[l * width + j] = sum * per_weight;
            }
        }
        mean
    }
}

impl Partial {
    fn flush(&mut self, objective: &Objective, reader: &Reader) {
        for (group, terms) in self.pending.iter_mut().enumerate() {
            if !terms.is_empty() {
                reader.add(objective, group, terms, &mut self.batch, &mut self.sums);
            }
        }
    }
}

impl Reader {
    fn new(objective: &Objective) -> Self {
        let (data, Columns { indices, centres, scales, .. }) = (objective.data, objective.columns);
        let shift = |index: usize| data.shift.get(index).unwrap_or(&0.0);
        let (mut slots, mut late_centres) = (Vec::new(), Vec::new());
        if data.x.is_sparse() {
            slots = data.slots(indices);
            late_centres = centres.iter().zip(scales).map(|(c, s)| c * s).chain([0.0]).collect();
        }
        Self {
            side: objective.width().next_multiple_of(8),
            centres: centres.iter().zip(indices).map(|(centre, &j)| centre + shift(j)).collect(),
            scales: scales.clone(),
            slots,
            intercept: f64::from(objective.fit_intercept),
            late_centres,
        }
    }

    /// Moves a group's terms into its sums.
    fn add(
        &self,
        objective: &Objective,
        group: usize,
        terms: &mut Vec<(usize, f64)>,
        batch: &mut [f64],
        sums: &mut [f64],
    ) {
        let sums = &mut sums[group * self.side * self.side..][..self.side * self.side];
        let batch = &mut batch[..terms.len() * self.side];
        match objective.data.x {
            Matrix::DenseF32(x) => self.gather(objective, x, terms, batch),
            Matrix::DenseF64(x) => self.gather(objective, x, terms, batch),
            _ => self.add_sparse(objective, terms, sums),
        }
        if !objective.data.x.is_sparse() {
            add_outer_products(batch, self.side, sums);
        }
        terms.clear();
    }

    /// Writes each term's `√h x`.
    fn gather<T: Real>(
        &self,
        objective: &Objective,
        x: Dense<T>,
        terms: &[(usize, f64)],
        batch: &mut [f64],
    ) {
        dispatch!(_ => for (&(row, size), out) in terms.iter().zip(batch.chunks_mut(self.side)) {
            let (values, root) = (x.row_slice(row), size.sqrt());
            out[self.scales.len()] = root * self.intercept;
            let targets = out.iter_mut().zip(&self.centres).zip(&self.scales);
            if self.scales.len() == values.len() {
                for (((out, centre), scale), value) in targets.zip(values) {
                    *out = (value.as_f64() - centre) * scale * root;
                }
            } else {
                for (((out, centre), scale), &column) in targets.zip(&objective.columns.indices) {
                    *out = (values[column].as_f64() - centre) * scale * root;
                }
            }
        });
    }

    fn add_sparse(&self, objective: &Objective, terms: &[(usize, f64)], sums: &mut [f64]) {
        let mut entries = Vec::new();
        for &(row, size) in terms {
            entries.clear();
            objective.data.for_each_entry(row, |column, value| {
                if self.slots[column] != NO_SLOT {
                    let slot = self.slots[column] as usize;
                    entries.push((slot, value * self.scales[slot]));
                }
            });
            entries.sort_unstable_by_key(|&(slot, _)| slot);
            entries.push((self.scales.len(), self.intercept));
            // The columns increase, so this fills the lower triangle.
            for (position, &(j, value)) in entries.iter().enumerate() {
                let (sums, factor) = (&mut sums[j * self.side..][..self.side], size * value);
                for &(l, other) in &entries[..=position] {
                    sums[l] += factor * other;
                }
            }
        }
    }
}

/// Systematic sampling: a term is kept each time the probabilities add up to another 1.
pub struct Sampler {
    /// Terms of at least this size are all kept, and smaller ones are raised to it.
    threshold: f64,
    owed: f64,
}

impl Sampler {
    pub fn new(threshold: f64) -> Self {
        Self { threshold, owed: threshold / 2.0 }
    }

    /// Calls `keep(group, h)` for the kept terms of row `i` of the workspace.
    #[inline(always)]
    fn terms_of_row(
        &mut self,
        workspace: &Workspace,
        i: usize,
        coupled: bool,
        mut keep: impl FnMut(usize, f64),
    ) {
        let factor = workspace.factors[i];
        let shares = || workspace.shares[i..].iter().step_by(workspace.stride);
        if workspace.shares.len() == workspace.stride {
            self.take(factor).into_iter().for_each(|size| keep(0, size));
        } else if coupled {
            let mut earlier = 0.0;
            for (k, share) in shares().enumerate() {
                if !self.skips(factor * share * earlier) {
                    for (l, other) in shares().take(k).enumerate() {
                        if let Some(size) = self.take(factor * share * other) {
                            keep(k * (k - 1) / 2 + l, size);
                        }
                    }
                }
                earlier += share;
            }
        } else {
            let total: f64 = shares().sum();
            let size = factor * shares().map(|share| share * (total - share)).sum::<f64>();
            self.take(size).into_iter().for_each(|size| keep(0, size));
        }
    }

    /// Whether terms of this total size hold none to keep; if so, they are passed.
    #[inline(always)]
    fn skips(&mut self, total: f64) -> bool {
        let skips = total <= 0.0 || self.owed + total < self.threshold;
        self.owed += if skips { total } else { 0.0 };
        skips
    }

    /// The size that a term stands for, if it is kept.
    #[inline(always)]
    pub fn take(&mut self, size: f64) -> Option<f64> {
        if size > 0.0 && size >= self.threshold {
            return Some(size);
        }
        (!self.skips(size)).then(|| {
            self.owed += size - self.threshold;
            self.threshold
        })
    }
}
