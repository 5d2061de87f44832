//! Choosing a flow for the draws of warm-up.
//!
//! Several are fitted, from plain to elaborate, and compete with the one in use. The target's
//! density is known at every draw, so each is judged by its log-weights `ln π − ln q`: their mean is
//! the Kullback–Leibler divergence up to a constant, and their variance is 0 for a perfect fit.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::flow::FlowParts;
use super::latent::Student;
use crate::data;
use crate::linalg::Cholesky;
use crate::linalg::vector::dot;
use crate::mcmc::space::all_finite;
use crate::mcmc::window::Window;
use crate::memory::{collect, copied, copied_array, reserve, zeros_array};
use crate::transport::covariance::{centre, factor_of, second_moments};
use crate::transport::{Bend, Quantiles, Warp};
use crate::{Context, Result};

/// The draws of the latest windows.
pub struct Sample {
    rows: Array2<f64>,
    log_targets: Vec<f64>,
    /// Under 1 for draws far out, so that the covariance of a heavy tail settles.
    weights: Vec<f64>,
    quantiles: Vec<Quantiles>,
    /// Roughly how many independent draws these are worth, for the slowest parameter.
    pub effective: f64,
}

impl Sample {
    pub fn new(context: &Context, windows: &[Window]) -> Result<Self> {
        let d = windows[0].dimension;
        let visits = || windows.iter().flat_map(Window::visits);
        let log_targets = collect(visits().map(|visit| visit.log_target))?;
        let mut rows = zeros_array((log_targets.len(), d))?;
        values_mut(&mut rows)
            .chunks_mut(d)
            .zip(visits())
            .for_each(|(row, v)| row.copy_from_slice(v.free));
        let mut weights = Vec::new();
        for window in windows {
            let radii = collect(window.visits().map(|v| dot(v.extra, v.extra)))?;
            let typical = median(&radii)? * (1.0 + 6.0 / d as f64);
            reserve(&mut weights, radii.len())?;
            weights.extend(radii.iter().map(|radius| (typical / radius).min(1.0)));
        }
        let quantiles = context.map(0..d, 12 * rows.len(), |i| Quantiles::of(rows.column(i)))?;
        let effective = effective_size(windows, &quantiles);
        Ok(Self { rows, log_targets, weights, quantiles, effective })
    }

    pub fn len(&self) -> usize {
        self.rows.nrows()
    }

    /// The weighted mean and covariance of `rows`, which are ours, transformed.
    fn moments(
        &self,
        context: &Context,
        mut rows: Array2<f64>,
    ) -> Result<(Array1<f64>, Array2<f64>)> {
        let statistics = centre(context, rows.view_mut(), Some(&self.weights))?;
        for (mut row, weight) in rows.outer_iter_mut().zip(&self.weights) {
            row *= weight.sqrt();
        }
        Ok((statistics.means, second_moments(rows.view(), statistics.weight)?))
    }

    /// The stride that leaves enough rows to score a flow on.
    fn stride(&self) -> usize {
        self.len().div_ceil(250 + 15 * self.rows.ncols())
    }
}

fn values_mut(rows: &mut Array2<f64>) -> &mut [f64] {
    rows.as_slice_mut().expect("C order")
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

fn median(values: &[f64]) -> Result<f64> {
    Ok(data::median(&mut copied(values)?))
}

/// `(1 − share) a + share b`
fn blend(a: &Array2<f64>, b: &Array2<f64>, share: f64) -> Result<Array2<f64>> {
    let mut blend = copied_array(a.view())? * (1.0 - share);
    blend.scaled_add(share, b);
    Ok(blend)
}

/// The lightest tails that a flow may have. They cost a normal target under 10% of its proposals.
pub fn most_degrees(d: usize) -> f64 {
    12.0 + 6.0 * d as f64
}

/// The draws as one choice of bends and warps leaves them.
struct Base {
    warps: Vec<Warp>,
    bends: Vec<Bend>,
    rows: Array2<f64>,
    log_targets: Vec<f64>,
}

impl Base {
    /// A copy with a further `layer` undone in each row, which returns its log-slope.
    fn undoing(&self, context: &Context, layer: impl Fn(&mut [f64]) -> f64 + Sync) -> Result<Self> {
        let (mut rows, d) = (copied_array(self.rows.view())?, self.rows.ncols());
        let mut log_targets = copied(&self.log_targets)?;
        let blocks = values_mut(&mut rows).chunks_mut(128 * d).zip(log_targets.chunks_mut(128));
        context.for_each(blocks, 10 * self.rows.len(), |(rows, logs)| {
            rows.chunks_mut(d).zip(logs).for_each(|(row, log)| *log += layer(row));
            Ok(())
        })?;
        Ok(Self { warps: self.warps.clone(), bends: self.bends.clone(), rows, log_targets })
    }
}

/// Improves a flow, window by window.
pub struct Fitter {
    /// The best covariance so far of the untransformed draws.
    covariance: Array2<f64>,
}

impl Fitter {
    /// From a flow without warps or bends.
    pub fn new(flow: &FlowParts) -> Result<Self> {
        Ok(Self { covariance: second_moments(flow.factor.lower().t(), 1.0)? })
    }

    /// A flow that suits `sample` better than `current`, if there is one.
    pub fn refit(
        &mut self,
        context: &Context,
        sample: &Sample,
        current: &FlowParts,
    ) -> Result<Option<FlowParts>> {
        context.check()?;
        let (d, effective, stride) = (sample.rows.ncols(), sample.effective, sample.stride());
        if effective < 2.0 * d as f64 + 5.0 {
            return self.nudge(context, sample, current);
        }
        let thinned = |rows: &Array2<f64>| copied_array(rows.slice(s![..;stride, ..]));
        let mut latents = thinned(&sample.rows)?;
        let logs = sample.log_targets.iter().step_by(stride).zip(current.invert(&mut latents)?);
        let log_targets = collect(logs.map(|(log, log_volume)| log + log_volume))?;
        let mut best = fit_latent_law(current.try_clone()?, latents.view(), &log_targets)?;

        let mut best_plain_score = f64::INFINITY;
        for Base { warps, bends, rows, log_targets } in bases(context, sample)? {
            context.check()?;
            let some_rows = thinned(&rows)?;
            let log_targets = collect(log_targets.into_iter().step_by(stride))?;
            let (centre, full) = sample.moments(context, rows)?;
            let is_plain = warps.is_empty() && bends.is_empty();
            let candidates = self.candidates(full, is_plain)?;
            let nanos = candidates.len() * some_rows.nrows() * (60 + d * d / 10);
            let fits = context.map(candidates.iter(), nanos, |(covariance, parameters)| {
                let Some(factor) = factor_of(covariance.view())? else { return Ok(None) };
                let (warps, bends) = (warps.clone(), bends.clone());
                let parameters = parameters + (d + 2 * warps.len() + 3 * bends.len()) as f64;
                let flow = FlowParts { degrees: 1.0, centre: centre.clone(), factor, warps, bends };
                let mut latents = copied_array(some_rows.view())?;
                flow.whiten(latents.view_mut());
                let (score, flow) = fit_latent_law(flow, latents.view(), &log_targets)?;
                // A fit flatters itself on its own draws by about this much.
                Ok(Some((score + parameters / (2.0 * effective), flow)))
            })?;
            for ((covariance, _), fit) in candidates.into_iter().zip(fits) {
                let Some((score, flow)) = fit else { continue };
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

    /// Covariances between the sample's `full` one and its diagonal, or for plain draws the best so
    /// far. Each comes with the number of parameters that it takes from this sample.
    fn candidates(&self, full: Array2<f64>, is_plain: bool) -> Result<Vec<(Array2<f64>, f64)>> {
        let d = full.nrows();
        let (few, all) = (d as f64, (d * (d + 1) / 2) as f64);
        let mut diagonal = zeros_array((d, d))?;
        diagonal.diag_mut().assign(&full.diag());
        let mut candidates = if is_plain {
            let log_ratio = (&full.diag() / &self.covariance.diag()).ln().sum() / few;
            let earlier = copied_array(self.covariance.view())? * log_ratio.exp();
            vec![(blend(&earlier, &full, 0.4)?, 0.4 * all), (earlier, 0.0)]
        } else {
            vec![(blend(&diagonal, &full, 0.5)?, (few + all) / 2.0)]
        };
        candidates.extend([(diagonal, few), (full, all)]);
        Ok(candidates)
    }

    /// With too few effective draws to judge by, moves a plain flow a little towards them. That
    /// widens it quickly along any direction in which the chains are spreading.
    fn nudge(
        &mut self,
        context: &Context,
        sample: &Sample,
        current: &FlowParts,
    ) -> Result<Option<FlowParts>> {
        if !(current.warps.is_empty() && current.bends.is_empty()) {
            return Ok(None);
        }
        let (mean, covariance) = sample.moments(context, copied_array(sample.rows.view())?)?;
        let share = (sample.effective / (sample.effective + 2.0 * mean.len() as f64)).max(0.2);
        let covariance = blend(&self.covariance, &covariance, share)?;
        let Some(factor) = factor_of(covariance.view())? else { return Ok(None) };
        self.covariance = covariance;
        Ok(Some(FlowParts::linear(mean / 2.0 + &current.centre / 2.0, factor, current.degrees)))
    }
}

/// The sample as it is, and with whichever bends and warps it calls for.
fn bases(context: &Context, sample: &Sample) -> Result<Vec<Base>> {
    let (d, effective) = (sample.rows.ncols(), sample.effective);
    let (rows, log_targets) = (copied_array(sample.rows.view())?, copied(&sample.log_targets)?);
    let bends = Bend::fit_all(rows.as_slice().expect("C order"), &sample.quantiles, effective)?;
    let plain = Base { warps: Vec::new(), bends: Vec::new(), rows, log_targets };
    let mut unwarped = vec![(plain, sample.quantiles.clone())];
    if !bends.is_empty() {
        let (plain, quantiles) = &unwarped[0];
        let bent =
            plain.undoing(context, |row| bends.iter().rev().map(|bend| bend.undo(row)).sum())?;
        let mut quantiles = quantiles.clone();
        for bend in &bends {
            quantiles[bend.child] = Quantiles::of(bent.rows.column(bend.child))?;
        }
        unwarped.push((Base { bends, ..bent }, quantiles));
    }
    let mut bases = Vec::new();
    for (base, quantiles) in unwarped {
        context.check()?;
        let warps: Vec<_> = (0..d).filter_map(|i| Warp::fit(i, quantiles[i], effective)).collect();
        if !warps.is_empty() {
            let warped =
                base.undoing(context, |row| warps.iter().map(|warp| warp.undo(row)).sum())?;
            bases.push(Base { warps, ..warped });
        }
        bases.push(base);
    }
    bases.retain_mut(|base| all_finite(values_mut(&mut base.rows)));
    Ok(bases)
}

/// Gives `flow` the scale and degrees of freedom that suit `latents` best. Returns its score, lower
/// being better. `log_targets` include the log-volumes.
fn fit_latent_law(
    mut flow: FlowParts,
    latents: ArrayView2<f64>,
    log_targets: &[f64],
) -> Result<(f64, FlowParts)> {
    let d = flow.centre.len();
    let radii = collect(latents.axis_iter(Axis(0)).map(|z| z.dot(&z)))?;
    let typical = median(&radii)?;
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
    flow.factor = Cholesky::from_lower(flow.factor.into_lower() * best_square.sqrt());
    Ok((if score.is_finite() { score } else { f64::INFINITY }, flow))
}
