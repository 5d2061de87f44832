//! Solves one problem: in single precision as far as that can be trusted, then in double.

use super::descent::Descent;
use super::variables::{Variables, pick, positions_where};
use crate::kernels::{Gram, Source, add_product, padded};
use crate::memory::Buffer;
use crate::simd::Real;
use crate::{Context, Result, ensure};

/// Multipliers whose sum times the kernel's magnitude passes this are beyond double precision.
const RESOLUTION: f64 = 1e14;

/// Without `max_steps`, the solver gives up after reading this many kernel values (about a minute),
/// plus an allowance per variable.
const MOST_WORK: (f64, f64) = (2e11, 2e7);

/// Fresh starts in double precision that may fail to improve anything before the solver gives up.
const MOST_SETBACKS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The largest gap that counts as optimal.
    pub tol: f64,
    pub shrinking: bool,
    pub cache_bytes: usize,
    pub max_steps: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Optimal,
    StepLimit,
    WorkLimit,
    /// Rounding, or a kernel that is not symmetric, undoes the progress.
    Rounding,
    /// There are no bounds, and the objective grows past anything that can be resolved.
    Unbounded,
}

#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub status: Status,
    pub steps: u64,
    pub gap: f64,
}

/// Room for kernel rows. Its pages cost as much as cheap rows do, so it serves many problems.
#[derive(Default)]
pub(super) struct Memory(Buffer<f64>);

impl Memory {
    /// However small `cache_bytes` is, there is room for a modest block.
    const LEAST_BYTES: usize = 1 << 20;

    /// Room for the whole matrix of `len` points, or as much as the settings allow.
    fn rows<T: Real>(&mut self, len: usize, settings: &Settings) -> Result<&mut [T]> {
        let whole = len.saturating_mul(padded::<T>(len)).saturating_mul(size_of::<T>());
        let words = whole.min(settings.cache_bytes.max(Self::LEAST_BYTES)) / size_of::<f64>();
        if self.0.len() < words {
            self.0 = Buffer::default();
            self.0 = Buffer::zeros(words)?;
        }
        Ok(bytemuck::cast_slice_mut(&mut self.0[..words]))
    }
}

pub(super) struct Progress {
    pub steps: u64,
    pub work: f64,
    most_work: f64,
    /// The `Σ|β|` that shows an unbounded problem to have no solution.
    limit: f64,
}

impl Progress {
    pub fn verdict(&self, settings: &Settings, variables: &Variables) -> Option<Status> {
        match settings.max_steps {
            _ if self.limit.is_finite() && variables.mass() >= self.limit => {
                Some(Status::Unbounded)
            }
            Some(most) => (self.steps >= most).then_some(Status::StepLimit),
            None => (self.work > self.most_work).then_some(Status::WorkLimit),
        }
    }
}

/// Moves the multipliers to `start`, if there is one, and on to the optimum.
///
/// Infinite bounds stand for a hard margin. While the objective is not negative, `Σ|β|` is at most
/// twice what it is at the optimum; so a sum too large to resolve proves that the optimum's is too.
pub(super) fn solve(
    (context, source): (&Context, &Source),
    (settings, memory): (&Settings, &mut Memory),
    variables: &mut Variables,
    mut start: Option<&[f64]>,
) -> Result<Report> {
    let (len, tol) = (variables.len(), settings.tol);
    ensure!(tol > 0.0, "tol must be positive, got {tol}");
    let most_work = MOST_WORK.0 + MOST_WORK.1 * len as f64;
    let mut progress = Progress { steps: 0, work: 0.0, most_work, limit: f64::INFINITY };
    let widest =
        variables.upper.iter().zip(&variables.lower).map(|(u, l)| u - l).fold(0.0, f64::max);
    let scale = variables.targets.iter().fold(1.0, |scale: f64, target| scale.max(target.abs()));
    ensure!(scale < 1e100, "y is too large: rescale it");
    if widest.is_infinite() {
        let limit = RESOLUTION * scale / source.double(context)?.magnitude().max(1e-100);
        variables.upper.iter_mut().for_each(|upper| *upper = upper.min(limit));
        variables.lower.iter_mut().for_each(|lower| *lower = lower.max(-limit));
        progress.limit = limit;
    }

    // How wrong each residual may be.
    let mut doubts = vec![0.0; len];
    let mut halt = None;
    let may_be_single = widest < 1e8 && scale < 1e8;
    // Fewer points than columns can be fitted exactly, so their multipliers stay far below the bounds.
    let most_rounding = if source.n_cols() >= Some(len) { 2.0 } else { 0.02 } * scale;
    if let Some(gram) = may_be_single.then(|| source.single(context)).transpose()?.flatten()
        && variables.points.iter().all(|&point| widest * gram.rounding(point) < most_rounding)
    {
        let mut descent =
            Descent::new(context, gram, settings, memory.rows(len, settings)?, &mut progress);
        descent.run(variables, start.take())?;
        doubts.fill(descent.noise());
        halt = descent.halt.filter(|&status| status != Status::Rounding);
    }

    let (mut setbacks, mut noise, mut best) = (0, 0.0, (f64::NEG_INFINITY, f64::INFINITY));
    loop {
        let slopes = variables.slopes();
        // The far residuals need only stay far, but they also serve as held-out predictions.
        let is_near = |i: usize| slopes.distance(i).min(0.25 * scale) < 3.0 * doubts[i];
        let doubtful = positions_where(len, |i| doubts[i] > tol / 8.0 && is_near(i));
        if !doubtful.is_empty() {
            recompute(context, source.double(context)?, variables, &doubtful)?;
            doubtful.iter().for_each(|&position| doubts[position as usize] = 0.0);
            continue;
        }
        let (gap, objective) = (slopes.gap(), variables.objective());
        ensure!(objective.is_finite(), "the solution overflows: lower C, or rescale the data");
        let least_gain = (1e-6 * objective.abs()).max(variables.objective_noise(noise));
        if gap > best.1 / 2.0 && objective <= best.0 + least_gain {
            setbacks += 1;
        }
        best = (objective.max(best.0), gap.min(best.1));
        let status = match halt {
            Some(Status::Unbounded) => halt,
            _ if gap <= tol && start.is_none() => Some(Status::Optimal),
            None if setbacks >= MOST_SETBACKS => Some(Status::Rounding),
            halt => halt,
        };
        if let Some(status) = status {
            return Ok(Report { status, steps: progress.steps, gap });
        }
        let gram = source.double(context)?;
        let mut descent =
            Descent::new(context, gram, settings, memory.rows(len, settings)?, &mut progress);
        if start.is_some() {
            best = (f64::NEG_INFINITY, f64::INFINITY);
        }
        descent.run(variables, start.take())?;
        noise = descent.noise();
        doubts.iter_mut().for_each(|doubt| *doubt += noise);
        halt = descent.halt.filter(|&status| status != Status::Rounding);
    }
}

/// Computes some residuals afresh.
fn recompute(
    context: &Context,
    gram: &dyn Gram<f64>,
    variables: &mut Variables,
    positions: &[u32],
) -> Result<()> {
    let (points, beta) = variables.support();
    let mut sums = vec![0.0; positions.len()];
    add_product(context, gram, &pick(&variables.points, positions), (&points, &beta), &mut sums)?;
    for (&position, sum) in positions.iter().zip(sums) {
        variables.residuals[position as usize] = variables.targets[position as usize] - sum;
    }
    Ok(())
}
