//! Choosing a flow for the draws of warm-up.
//!
//! Several are fitted, from plain to elaborate, and compete with the one in use. The target's
//! density is known at every draw, so each is judged by its log-weights `ln π − ln q`: their mean is
//! the Kullback–Leibler divergence up to a constant, and their variance is 0 for a perfect fit.

use super::flow::FlowParts;
use super::latent::Student;
use super::shapes::{Bend, Quantiles, Warp};
use crate::linalg::cholesky;
use crate::mcmc::chain::dot;
use crate::mcmc::space::all_finite;
use crate::mcmc::window::{Window, second_moments, subtract_mean};
use crate::{Context, Result};

/// The draws of the latest windows.
pub struct Sample {
    d: usize,
    rows: Vec<f64>,
    log_targets: Vec<f64>,
    /// Under 1 for draws far out, so that the covariance of a heavy tail settles.
    weights: Vec<f64>,
    quantiles: Vec<Quantiles>,
    /// Roughly how many independent draws these are worth, for the slowest parameter.
    pub effective: f64,
}

impl Sample {
    pub fn new(windows: &[Window]) -> Self {
        let d = windows[0].dimension;
        let visits = || windows.iter().flat_map(Window::visits);
        let mut rows = Vec::new();
        visits().for_each(|visit| rows.extend_from_slice(visit.free));
        let mut weights = Vec::new();
        for window in windows {
            let radii: Vec<f64> = window.visits().map(|v| dot(v.extra, v.extra)).collect();
            let typical = median(&mut radii.clone()) * (1.0 + 6.0 / d as f64);
            weights.extend(radii.iter().map(|radius| (typical / radius).min(1.0)));
        }
        let quantiles = Quantiles::of_columns(&rows, d);
        let effective = effective_size(windows, &quantiles);
        let log_targets = visits().map(|visit| visit.log_target).collect();
        Self { d, rows, log_targets, weights, quantiles, effective }
    }

    /// The weighted mean and covariance of `rows`, which are ours, transformed.
    fn moments(&self, mut rows: Vec<f64>) -> (Vec<f64>, Vec<f64>) {
        let mean = subtract_mean(&mut rows, self.d, |index| self.weights[index]);
        for (row, weight) in rows.chunks_mut(self.d).zip(&self.weights) {
            let root = weight.sqrt();
            row.iter_mut().for_each(|value| *value *= root);
        }
        (mean, second_moments(&rows, self.d, self.weights.iter().sum()))
    }

    /// Evenly spaced rows out of `rows`, enough to judge a flow on.
    fn jury<T: Copy>(&self, rows: &[T], width: usize) -> Vec<T> {
        let stride = self.weights.len().div_ceil(250 + 15 * self.d);
        rows.chunks(width).step_by(stride).flatten().copied().collect()
    }
}

/// From the autocorrelation at lag 1, with the tails clipped.
fn effective_size(windows: &[Window], quantiles: &[Quantiles]) -> f64 {
    let d = quantiles.len();
    let (mut sums, mut count) = (vec![[0.0; 3]; d], 0.0);
    let clipped = |value: f64, Quantiles(q): &Quantiles| value.max(q[0]).min(q[4]) - q[2];
    for window in windows {
        let pairs = window.visits().zip(window.visits().skip(1)).enumerate();
        for (_, (before, after)) in pairs.filter(|(index, _)| (index + 1) % window.per_chain > 0) {
            for i in 0..d {
                let [old, new] = [before, after].map(|v| clipped(v.free[i], &quantiles[i]));
                let [sum, squares, jumps] = &mut sums[i];
                (*sum, *squares) = (*sum + new, *squares + new * new);
                *jumps += (new - old).powi(2);
            }
            count += 1.0;
        }
    }
    let size = |[sum, squares, jumps]: [f64; 3]| {
        let decay = (jumps / (2.0 * (squares - sum * sum / count))).clamp(0.0, 1.0);
        (count * decay / (2.0 - decay)).max(0.0)
    };
    sums.into_iter().map(size).fold(f64::INFINITY, f64::min)
}

fn median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1
}

/// `(1 − share) a + share b`
pub fn blend(a: &[f64], b: &[f64], share: f64) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| (1.0 - share) * a + share * b).collect()
}

/// The Cholesky factor of a covariance, if it has one.
pub fn factor_of(covariance: &[f64], d: usize) -> Option<Vec<f64>> {
    let mut factor = covariance.to_vec();
    factor.iter_mut().step_by(d + 1).for_each(|variance| *variance *= 1.0 + 1e-14);
    (all_finite(&factor) && cholesky(&mut factor, d)).then_some(factor)
}

/// The lightest tails that a flow may have. They cost a normal target under 10% of its proposals.
pub fn most_degrees(d: usize) -> f64 {
    12.0 + 6.0 * d as f64
}

/// The draws as one choice of bends and warps leaves them.
struct Base {
    warps: Vec<Warp>,
    bends: Vec<Bend>,
    rows: Vec<f64>,
    log_targets: Vec<f64>,
}

impl Base {
    fn undo(&mut self, d: usize, layer: impl Fn(&mut [f64]) -> f64) {
        for (row, log_target) in self.rows.chunks_mut(d).zip(&mut self.log_targets) {
            *log_target += layer(row);
        }
    }

    fn then_warped(&self, d: usize, warps: Vec<Warp>) -> Self {
        let (rows, log_targets) = (self.rows.clone(), self.log_targets.clone());
        let mut base = Self { warps: Vec::new(), bends: self.bends.clone(), rows, log_targets };
        base.undo(d, |row| warps.iter().map(|warp| warp.undo(row)).sum());
        Self { warps, ..base }
    }
}

/// Improves a flow, window by window.
pub struct Fitter {
    /// The best covariance so far of the untransformed draws.
    covariance: Vec<f64>,
}

impl Fitter {
    /// From a flow without warps or bends.
    pub fn new(flow: &FlowParts) -> Self {
        let d = flow.centre.len();
        let rows = || flow.factor.chunks(d);
        Self { covariance: rows().flat_map(|a| rows().map(move |b| dot(a, b))).collect() }
    }

    /// A flow that suits `sample` better than `current`, if there is one.
    pub fn refit(
        &mut self,
        context: &Context,
        sample: &Sample,
        current: &FlowParts,
    ) -> Result<Option<FlowParts>> {
        context.check()?;
        let (d, effective) = (sample.d, sample.effective);
        if effective < 2.0 * d as f64 + 5.0 {
            return Ok(self.nudge(sample, current));
        }
        let mut latents = sample.jury(&sample.rows, d);
        let log_volumes = current.invert(&mut latents);
        let mut log_targets = sample.jury(&sample.log_targets, 1);
        log_targets.iter_mut().zip(log_volumes).for_each(|(log, volume)| *log += volume);
        let mut best = judge(current.clone(), &latents, &log_targets);

        let mut best_plain_score = f64::INFINITY;
        let earlier = self.covariance.clone();
        for Base { warps, bends, rows, log_targets } in bases(context, sample)? {
            context.check()?;
            let (jury, log_targets) = (sample.jury(&rows, d), sample.jury(&log_targets, 1));
            let (centre, full) = sample.moments(rows);
            let on_diagonal =
                |(index, &entry): (usize, &f64)| f64::from(index % (d + 1) == 0) * entry;
            let diagonal: Vec<f64> = full.iter().enumerate().map(on_diagonal).collect();
            // Each with the number of parameters that it takes from this sample.
            let (few, all) = (d as f64, (d * (d + 1) / 2) as f64);
            let mut covariances = vec![(blend(&diagonal, &full, 0.5), (few + all) / 2.0)];
            let is_plain = warps.is_empty() && bends.is_empty();
            if is_plain {
                let log_ratio = (0..d).map(|i| (full[i * (d + 1)] / earlier[i * (d + 1)]).ln());
                let ratio = (log_ratio.sum::<f64>() / d as f64).exp();
                let earlier: Vec<f64> = earlier.iter().map(|entry| entry * ratio).collect();
                covariances = vec![(blend(&earlier, &full, 0.4), 0.4 * all), (earlier, 0.0)];
            }
            covariances.extend([(diagonal, few), (full, all)]);
            for (covariance, parameters) in covariances {
                context.check()?;
                let Some(factor) = factor_of(&covariance, d) else { continue };
                let (warps, bends) = (warps.clone(), bends.clone());
                let parameters = parameters + (d + 2 * warps.len() + 3 * bends.len()) as f64;
                let flow = FlowParts { degrees: 1.0, centre: centre.clone(), factor, warps, bends };
                let mut latents = jury.clone();
                flow.whiten(&mut latents);
                let (score, flow) = judge(flow, &latents, &log_targets);
                // A fit flatters itself on its own draws by about this much.
                let score = score + parameters / (2.0 * effective);
                if is_plain && score < best_plain_score {
                    (best_plain_score, self.covariance) = (score, covariance);
                }
                if score < best.0 {
                    best = (score, flow);
                }
            }
        }
        Ok(best.0.is_finite().then_some(best.1))
    }

    /// With too few effective draws to judge by, moves a plain flow a little towards them. That
    /// widens it quickly along any direction in which the chains are spreading.
    fn nudge(&mut self, sample: &Sample, current: &FlowParts) -> Option<FlowParts> {
        (current.warps.is_empty() && current.bends.is_empty()).then_some(())?;
        let (mean, covariance) = sample.moments(sample.rows.clone());
        let share = (sample.effective / (sample.effective + 2.0 * sample.d as f64)).max(0.2);
        let covariance = blend(&self.covariance, &covariance, share);
        let factor = factor_of(&covariance, sample.d)?;
        self.covariance = covariance;
        Some(FlowParts::linear(blend(&current.centre, &mean, 0.5), factor, current.degrees))
    }
}

/// The sample as it is, and with whichever bends and warps it calls for.
fn bases(context: &Context, sample: &Sample) -> Result<Vec<Base>> {
    let (d, effective) = (sample.d, sample.effective);
    let plain = || Base {
        warps: Vec::new(),
        bends: Vec::new(),
        rows: sample.rows.clone(),
        log_targets: sample.log_targets.clone(),
    };
    let mut bases = Vec::new();
    let mut add = |base: Base, quantiles: &[Quantiles]| {
        let warps: Vec<_> = (0..d).filter_map(|i| Warp::fit(i, quantiles[i], effective)).collect();
        bases.extend((!warps.is_empty()).then(|| base.then_warped(d, warps)));
        bases.push(base);
    };
    add(plain(), &sample.quantiles);
    context.check()?;
    let bends = Bend::fit_all(&sample.rows, &sample.quantiles, effective);
    if !bends.is_empty() {
        let (mut bent, mut quantiles) = (plain(), sample.quantiles.clone());
        bent.undo(d, |row| bends.iter().rev().map(|bend| bend.undo(row)).sum());
        for bend in &bends {
            quantiles[bend.child] = Quantiles::of_column(&bent.rows, d, bend.child);
        }
        add(Base { bends, ..bent }, &quantiles);
    }
    Ok(bases)
}

/// Gives `flow` the scale and degrees of freedom that suit `latents` best. Returns its score, lower
/// being better. `log_targets` include the log-volumes.
fn judge(mut flow: FlowParts, latents: &[f64], log_targets: &[f64]) -> (f64, FlowParts) {
    let d = flow.centre.len();
    let radii: Vec<f64> = latents.chunks(d).map(|z| dot(z, z)).collect();
    let typical = median(&mut radii.clone());
    let (dimension, count) = (d as f64, radii.len() as f64);
    // Wilson and Hilferty's median of χ²/k.
    let middle = |k: f64| (1.0 - 2.0 / (9.0 * k)).powi(3);
    let (mut best_score, mut best_square) = (f64::INFINITY, 1.0);
    let mut degrees = most_degrees(d);
    while degrees >= 1.0 {
        let square = typical * middle(degrees) / (dimension * middle(dimension));
        let law = Student::new(d, degrees, square);
        let log_weight = |i: usize| log_targets[i] - law.log_density(radii[i]);
        let origin = log_weight(0);
        let deviations = (0..radii.len()).map(|i| log_weight(i) - origin);
        let (sum, squares) = deviations.fold((0.0, 0.0), |(s, q), w| (s + w, q + w * w));
        let variance = squares / count - (sum / count).powi(2);
        let score = origin + sum / count + variance / 2.0;
        if score >= best_score || !score.is_finite() {
            break;
        }
        (best_score, best_square, flow.degrees) = (score, square, degrees);
        degrees /= 1.7;
    }
    let score = best_score + flow.log_scale();
    flow.factor.iter_mut().for_each(|entry| *entry *= best_square.sqrt());
    (if score.is_finite() { score } else { f64::INFINITY }, flow)
}
