//! Solves one problem: in single precision as far as that can be trusted, then in double.

use super::decomposition::Decomposition;
use super::settings::{Progress, Report, Settings, Status};
use super::tolerance::Scale;
use super::variables::{Variables, pick, positions_where};
use crate::kernels::{Gram, Source, add_product, padded};
use crate::memory::{Buffer, filled, zeros};
use crate::simd::Real;
use crate::{Context, Result, ensure};

/// Multipliers whose sum times the kernel's magnitude passes this are beyond double precision.
const RESOLUTION: f64 = 1e14;

/// Fresh starts in double precision that may fail to improve anything before the solver gives up.
const MOST_SETBACKS: usize = 5;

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

/// What the problems on one training set share.
#[derive(Clone, Copy)]
pub(super) struct Solver<'a, 'data> {
    pub context: &'a Context<'a>,
    pub source: &'a Source<'data>,
    pub settings: Settings,
    pub scale: Scale,
}

impl Solver<'_, '_> {
    /// Moves the multipliers to `start`, if there is one, and on to the optimum.
    ///
    /// Infinite bounds stand for a hard margin. While the objective is not negative, `Σ|β|` is at most
    /// twice what it is at the optimum; so a sum too large to resolve proves that the optimum's is too.
    pub fn solve(
        &self,
        memory: &mut Memory,
        progress: &mut Progress,
        variables: &mut Variables,
        start: Option<&[f64]>,
    ) -> Result<Report> {
        let mut most_mass = f64::INFINITY;
        if variables.widest().is_infinite() {
            let magnitude = self.source.double(self.context)?.magnitude().max(1e-100);
            most_mass = RESOLUTION * variables.largest_target() / magnitude;
        }
        self.solve_within(memory, progress, variables, start, most_mass)
    }

    /// The same, but it ends as [`Status::Unbounded`] once `Σ|β|` reaches `most_mass`.
    pub fn solve_within(
        &self,
        memory: &mut Memory,
        progress: &mut Progress,
        variables: &mut Variables,
        mut start: Option<&[f64]>,
        most_mass: f64,
    ) -> Result<Report> {
        let Self { context, source, ref settings, scale } = *self;
        let (len, tol) = (variables.len(), settings.tol);
        ensure!(tol > 0.0, "tol must be positive, got {tol}");
        variables.cap_bounds(most_mass);
        progress.most_mass = most_mass;

        // How wrong each residual may be.
        let mut errors = filled(variables.error, len)?;
        let mut halt = None;
        if let Some(gram) = self.single_if_accurate(variables)? {
            let storage = memory.rows(len, settings)?;
            let mut method = Decomposition::new(context, gram, settings, scale, storage, progress);
            method.run(variables, start.take())?;
            errors.fill(method.noise().hypot(variables.error));
            halt = method.halt.filter(|&status| status != Status::Rounding);
        }

        let (mut setbacks, mut noise) = (0, 0.0);
        let (mut best_objective, mut best_gap) = (f64::NEG_INFINITY, f64::INFINITY);
        loop {
            let (slopes, unit) = (variables.slopes()?, scale.unit(variables, tol)?);
            // The far residuals need only stay far, but they also serve as held-out predictions.
            let far = 0.25 * unit / scale.largest_unit;
            let is_near = |i: usize| slopes.distance(i).min(far) < 3.0 * errors[i];
            let inexact = positions_where(len, |i| errors[i] > tol * unit / 8.0 && is_near(i))?;
            if !inexact.is_empty() {
                recompute(context, source.double(context)?, variables, &inexact)?;
                inexact.iter().for_each(|&position| errors[position as usize] = 0.0);
                continue;
            }
            let (gap, objective) = (slopes.gap(), variables.objective());
            ensure!(objective.is_finite(), "the solution overflows: lower C, or rescale the data");
            let least_gain = (1e-6 * objective.abs()).max(variables.objective_noise(noise));
            if gap > best_gap / 2.0 && objective <= best_objective + least_gain {
                setbacks += 1;
            }
            (best_objective, best_gap) = (objective.max(best_objective), gap.min(best_gap));
            let violation = gap / unit;
            let status = match halt {
                Some(Status::Unbounded) => halt,
                _ if violation <= tol && start.is_none() => Some(Status::Optimal),
                None if setbacks >= MOST_SETBACKS => Some(Status::Rounding),
                halt => halt,
            };
            if let Some(status) = status {
                variables.error = errors.iter().copied().fold(0.0, f64::max);
                return Ok(Report { status, steps: progress.steps, violation });
            }
            if start.is_some() {
                (best_objective, best_gap) = (f64::NEG_INFINITY, f64::INFINITY);
            }
            let (gram, storage) = (source.double(context)?, memory.rows(len, settings)?);
            let mut method = Decomposition::new(context, gram, settings, scale, storage, progress);
            method.run(variables, start.take())?;
            noise = method.noise();
            errors.iter_mut().for_each(|error| *error += noise);
            halt = method.halt.filter(|&status| status != Status::Rounding);
        }
    }

    /// The matrix in single precision, unless one multiplier could make its rounding count.
    fn single_if_accurate(&self, variables: &Variables) -> Result<Option<&dyn Gram<f32>>> {
        let (widest, largest_target) = (variables.widest(), variables.largest_target());
        if widest >= 1e8 || largest_target >= 1e8 {
            return Ok(None);
        }
        // Fewer points than columns can be fitted exactly, so their multipliers stay far below the bounds.
        let is_wide = self.source.n_cols() >= Some(variables.len());
        let most_rounding = if is_wide { 2.0 } else { 0.02 } * largest_target;
        Ok(self.source.single(self.context)?.filter(|gram| {
            variables.points.iter().all(|&point| widest * gram.rounding(point) < most_rounding)
        }))
    }
}

/// Computes some residuals afresh.
fn recompute(
    context: &Context,
    gram: &dyn Gram<f64>,
    variables: &mut Variables,
    positions: &[u32],
) -> Result<()> {
    let (points, beta) = variables.support()?;
    let mut sums = zeros(positions.len())?;
    add_product(context, gram, &pick(&variables.points, positions)?, (&points, &beta), &mut sums)?;
    for (&position, sum) in positions.iter().zip(sums) {
        variables.residuals[position as usize] = variables.targets[position as usize] - sum;
    }
    Ok(())
}
